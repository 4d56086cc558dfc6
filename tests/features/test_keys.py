import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from afterclick.features.keys import NO_KEY, column_keys, key_of, keys_of


@given(st.lists(st.text()))
def test_every_way_to_hash_an_id_agrees(ids):
    expected = [key_of(name) for name in ids]
    assert keys_of(ids).tolist() == column_keys(pa.array(ids, pa.string())).tolist() == expected


def test_keys_are_part_of_the_stored_format():
    assert (key_of("007"), key_of(""), key_of(None)) == (21424769650173633, NO_KEY, NO_KEY)
