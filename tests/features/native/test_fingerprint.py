import sys
from types import ModuleType
from typing import NamedTuple

import numba
import pytest

from afterclick.features.native.fingerprint import fingerprint

HELPERS = """
from enum import Enum
from typing import NamedTuple
import numpy as np
from afterclick.features.native.compiled import compiled, inlined, nested

BASE = 2
SCALE = 3 * BASE
WINDOWS = (1, 30)
TABLE = np.arange(5000)
RECORD = np.dtype([("clicks", "f4"), ("views", "f4")])
UNREAD = 1

class Pair(NamedTuple):
    low: int
    high: int

class Kind(Enum):
    CLICK = 1

def adding(amount):
    return nested(lambda x: x + amount)

STEPS = (adding(10), adding(20))

@inlined
def scaled(x, shift=4):
    return np.floor(x * SCALE) + shift + Pair(0, 1).low + Kind.CLICK.value + STEPS[1](x)

@compiled
def other_kernel(x):
    return x - 7 if x < 0 else other_kernel(x - 1)

@nested
def uncalled(x):
    return x + 8
"""
KERNEL = """
import helpers
from helpers import RECORD, TABLE, UNREAD, other_kernel, scaled, uncalled

def kernel(x):
    inner = lambda: TABLE[x]
    return scaled(x) + other_kernel(x) + helpers.WINDOWS[1] + inner() + RECORD.itemsize
"""


@pytest.fixture
def fingerprint_with(monkeypatch):
    def load(helpers: str) -> str:
        for name, source in {"helpers": helpers, "kernels": KERNEL}.items():
            monkeypatch.setitem(sys.modules, name, ModuleType(name))
            exec(source, vars(sys.modules[name]))
        return fingerprint(sys.modules["kernels"].kernel)

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x * SCALE", "x / SCALE"),
        ("np.floor", "np.ceil"),
        ("BASE = 2", "BASE = 5"),
        ("BASE = 2", "BASE = 2.0"),
        ("(1, 30)", "(1, 60)"),
        ("np.arange(5000)", "np.where(np.arange(5000) == 2500, 0, np.arange(5000))"),
        ('"views", "f4"', '"views", "f8"'),
        ("low: int\n    high: int", "high: int\n    low: int"),
        ("CLICK = 1", "CLICK = 2"),
        ("adding(20)", "adding(30)"),
        ("shift=4", "shift=5"),
        ("@inlined", "@nested"),
        ("x - 7", "x - 9"),
    ],
)
def test_a_change_to_what_a_kernel_reaches_in_another_module_changes_it(fingerprint_with, old, new):
    assert fingerprint_with(HELPERS.replace(old, new)) != fingerprint_with(HELPERS)


@pytest.mark.parametrize(
    ("old", "new"), [("UNREAD = 1", "UNREAD = 2"), ("x + 8", "x + 9"), ("BASE = 2", "# A comment\nBASE = 2")]
)
def test_any_other_change_does_not(fingerprint_with, old, new):
    assert old in HELPERS
    assert fingerprint_with(HELPERS.replace(old, new)) == fingerprint_with(HELPERS)


def test_the_order_of_fields_inside_an_argument_counts():
    def argument(*fields):
        pair = NamedTuple("Pair", [(field, int) for field in fields])
        return numba.typeof((0.5, pair(1, 2)))

    assert fingerprint(argument("low", "high")) == fingerprint(argument("low", "high"))
    assert fingerprint(argument("low", "high")) != fingerprint(argument("high", "low"))


def test_a_value_that_cannot_be_described_is_refused():
    class Opaque:
        size = 1

    opaque = Opaque()
    with pytest.raises(TypeError, match="cannot tell when that changes"):
        fingerprint(lambda: opaque.size)
