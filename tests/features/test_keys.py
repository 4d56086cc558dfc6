import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from afterclick.features.compiled import frozen
from afterclick.features.keys import NO_KEY, column_keys, key_of, keys_of, look_up


@given(st.lists(st.text()))
def test_every_way_to_hash_an_id_agrees(ids):
    expected = [key_of(name) for name in ids]
    assert keys_of(ids).tolist() == column_keys(pa.array(ids, pa.string())).tolist() == expected


def test_keys_are_part_of_the_stored_format():
    assert (key_of("007"), key_of(""), key_of(None)) == (21424769650173633, NO_KEY, NO_KEY)


@settings(deadline=None)
@given(st.sets(st.integers(1, 2**63 - 1)), st.lists(st.integers(1, 2**63 - 1)))
def test_look_up_finds_keys_however_they_are_spread(stored, others):
    places = {key: place for place, key in enumerate(sorted(stored))}
    asked = [*places, *others]
    found = look_up(frozen(sorted(stored)), frozen(np.arange(len(stored))), frozen([*asked, NO_KEY]), -2, -1)
    assert found.tolist() == [*(places.get(key, -1) for key in asked), -2]
