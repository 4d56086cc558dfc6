"""The part of a bundle that turns click probabilities into expected purchases or GMV."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from afterclick.features.catalogue import Catalogue
from afterclick.features.encoding.scaling import Scaler
from afterclick.features.native.arrays import read_arrays, under, write_arrays
from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.objective.config import Objective
from afterclick.objective.conversion import Conversion
from afterclick.objective.effects import Effects
from afterclick.objective.worth import Worth, WorthOf


class BoundSalesModel(NamedTuple):
    """A sales model on one catalogue."""

    conversion: Callable[[Features], Array]
    worth: WorthOf

    def worth_of(self, features: Features) -> Array:
        return self.worth(features.items, features.column("price"))


@dataclass(frozen=True, eq=False)
class SalesModel:
    conversion: Conversion
    worth: Worth | None  # None: every purchase counts 1

    @property
    def objective(self) -> Objective:
        return "gmv" if self.worth else "purchases"

    def bind(self, catalogue: Catalogue) -> BoundSalesModel:
        worth = self.worth.bind(catalogue) if self.worth else _one_each
        return BoundSalesModel(self.conversion.bind(catalogue), worth)

    def to_bytes(self) -> bytes:
        conversion, worth = self.conversion, vars(self.worth) if self.worth else {}
        effects = {f"conversion.{column}": each for column, each in conversion.effects.items()}
        effects |= {f"worth.{name}": each for name, each in worth.items() if isinstance(each, Effects)}
        arrays = {"log_prices": conversion.log_prices, "weights": conversion.weights}
        for prefix, scaler in {"dense": conversion.scaler, "request": conversion.request_scaler}.items():
            arrays |= {f"{prefix}.{name}": values for name, values in scaler.boundaries.items()}
        for name, (keys, values) in effects.items():
            arrays |= {f"keys.{name}": keys, f"values.{name}": values}
        numbers = {name: each for name, each in worth.items() if not isinstance(each, Effects)}
        stream = pa.BufferOutputStream()
        write_arrays(stream, arrays, {"intercept": conversion.intercept, "worth": numbers})
        return bytes(stream.getvalue().to_pybytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays, header = read_arrays(content)

        def effects(part: str) -> dict[str, Effects]:
            values = under(arrays, f"values.{part}.")
            return {
                name: Effects(keys, values[name]) for name, keys in under(arrays, f"keys.{part}.").items()
            }

        conversion = Conversion(
            Scaler(under(arrays, "dense.")),
            Scaler(under(arrays, "request.")),
            arrays["log_prices"],
            header["intercept"],
            arrays["weights"],
            effects("conversion"),
        )
        return cls(conversion, Worth(**header["worth"] | effects("worth")) if header["worth"] else None)


def _one_each(rows: Array, prices: Array) -> Array:
    return np.ones(len(rows), np.float32)
