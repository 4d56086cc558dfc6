"""Ids as 63-bit hashes, which any process can compute without sharing a dictionary."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from afterclick.features.native.compiled import Array, frozen

NO_KEY = 0  # a missing id or attribute
ANY = 1  # counts over all ids

_NO_HASH = bytes(8)
_HASH = np.dtype(">u8")


def keys_of(ids: Sequence[str]) -> Array:
    """The empty string stands for a missing id."""
    return keys_of_encoded(map(str.encode, ids))


def keys_of_encoded(ids: Iterable[bytes]) -> Array:
    hashes = b"".join([xxh3_64_digest(name) if name else _NO_HASH for name in ids])
    return frozen((np.frombuffer(hashes, _HASH) >> 1).view(np.int64))


def key_of(name: str | None) -> int:
    return xxh3_64_intdigest(name.encode()) >> 1 if name else NO_KEY


def column_keys(column: pa.Array | pa.ChunkedArray) -> Array:
    """The keys of an Arrow column, hashing each distinct value once."""
    encoded = pa.chunked_array(column).cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return frozen(keys_of(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()])
