"""What every test shares."""

import os

from hypothesis import settings

from afterclick.runtime import keep_local

pytest_plugins = ["tests.support.backends", "tests.support.browser", "tests.support.trained"]

# A test must never reach the stores of whoever runs it, nor anything beyond this machine.
for name in list(os.environ):
    if name.startswith(("AFTERCLICK_", "RAY_ADDRESS")) and not name.startswith("AFTERCLICK_TEST_"):
        del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
keep_local()

settings.register_profile("afterclick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("afterclick")
