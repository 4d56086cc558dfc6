import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import frozen
from afterclick.features.native.search import look_up


@settings(deadline=None)
@given(st.sets(st.integers(1, 2**63 - 1)), st.lists(st.integers(1, 2**63 - 1)))
def test_look_up_finds_keys_however_they_are_spread(stored, others):
    places = {key: place for place, key in enumerate(sorted(stored))}
    asked = [*places, *others]
    found = look_up(frozen(sorted(stored)), frozen(np.arange(len(stored))), frozen([*asked, NO_KEY]), -2, -1)
    assert found.tolist() == [*(places.get(key, -1) for key in asked), -2]
