PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# `make test MARKERS=` runs the long system tests too.
MARKERS ?= not system

.PHONY: install demo test rehearsal lint format bench constraints

# Kernels compile on first use. Doing it now spares the first run or test the wait.
install: $(INSTALLED)
	$(BIN)/python -m afterclick.inference.precompile

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/afterclick demo

test: install
	$(BIN)/pytest -m '$(MARKERS)'

rehearsal: install
	$(BIN)/pytest -s tests/thirty_nights.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# The peer's own dependencies are not needed for its DIN.
bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps torch-rechub
	$(BIN)/python -m benchmarks $(ARGS)

# A local tag such as +cpu names a build that only some package indexes have.
constraints:
	echo '# The exact versions that are tested. To renew them: make constraints' > constraints.txt
	$(BIN)/pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools \
		| sed -E 's/\+[a-z0-9.]+$$//' >> constraints.txt
