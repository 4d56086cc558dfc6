"""The sizes and codes on which the encoder and the models agree."""

from dataclasses import dataclass

# Every vocabulary reserves these. UNKNOWN also stands for a missing attribute, and matches nothing.
PADDING, UNKNOWN = 0, 1

# An item's first two fields. The attribute is the one that `features.attribute` names.
ID, ATTRIBUTE = 0, 1

# A relation code is transition·16² + complementary·16 + popularity, each a bucket of its count.
RELATION_BUCKETS = 16

AGE_BUCKETS = 32  # a click's age in seconds, as min(31, 1 + floor(log2(1 + age))); 0 is padding


@dataclass(frozen=True, kw_only=True)
class InputSizes:
    """A field of size 0 shares the embeddings of the field after it, as the tags of one list do."""

    item_fields: tuple[int, ...]  # vocabulary size of each of an item's F ≥ 2 fields
    user_fields: tuple[int, ...]  # the same for the U ≥ 1 user and context fields
    history: int  # L; a batch may leave off leading positions that are padding in all its requests
    request_counts: int  # Q
    counts: int  # C
