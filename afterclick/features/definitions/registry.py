"""Declaring a dense feature, and joining all that are declared into one function for the kernel."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from afterclick.features.columns import Columns, column_name
from afterclick.features.native.compiled import inlined

Formula = TypeVar("Formula", bound=Callable[..., float])


class Feature(NamedTuple):
    name: str
    version: int
    meaning: str
    formula: Callable[..., float]

    @property
    def column(self) -> str:
        return column_name(self.name, self.version)


class FeatureSet:
    """The columns of one matrix. Each has a formula, so none can be left unfilled."""

    def __init__(self, *arguments: str) -> None:
        self.features: list[Feature] = []
        self._arguments = ", ".join(arguments)

    @property
    def columns(self) -> Columns:
        return tuple(feature.column for feature in self.features)

    def declare(self, *, version: int, name: str = "", meaning: str = "") -> Callable[[Formula], Formula]:
        """A decorator. The function's name and docstring are the feature's, unless others are given.

        Stored models read each version that was ever released. So to change a formula, keep it, and declare
        a new function with the same `name` and the next version.
        """

        def add(formula: Formula) -> Formula:
            about = meaning or inspect.getdoc(formula) or ""
            feature = Feature(name or formula.__name__, version, " ".join(about.split()), inlined(formula))
            if feature.column in self.columns or not feature.meaning:
                raise ValueError(f"The feature {feature.column} needs a name of its own, and a docstring.")
            self.features.append(feature)
            return formula

        return add

    def row_filler(self) -> Callable[..., None]:
        """A kernel's helper, which takes the formulas' arguments and then the row to fill.

        It is written out as source, since Numba cannot loop over different functions.
        """
        names: dict[str, Any] = {f"formula_{i}": feature.formula for i, feature in enumerate(self.features)}
        lines = [f"    row[{i}] = {name}({self._arguments})" for i, name in enumerate(names)]
        names["__name__"] = __name__
        exec("\n".join([f"def fill_row({self._arguments}, row):", *lines]), names)
        filler: Callable[..., None] = inlined(names["fill_row"])
        return filler


REQUEST_FEATURES = FeatureSet("request")
CANDIDATE_FEATURES = FeatureSet("request", "candidate")

request_feature, candidate_feature = REQUEST_FEATURES.declare, CANDIDATE_FEATURES.declare
