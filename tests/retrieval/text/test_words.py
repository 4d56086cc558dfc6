from types import SimpleNamespace

import numpy as np

from afterclick.features.spec import MOST_TRIGGERS
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.text import words
from afterclick.retrieval.text.words import LABELS, TEXTS, WordIndex, word_index
from tests.support.retrieval import PRODUCTS, catalogue_of


def text_of(products):
    return catalogue_of(products).only(*TEXTS, *LABELS)


def asked(index, catalogue, trigger_id):
    """Each row's cosine as retrieval finds it, and as the ranker reads it."""
    triggers, rows = np.zeros((1, MOST_TRIGGERS), np.int32), np.arange(len(catalogue))
    triggers[0, 0] = catalogue.rows([trigger_id])[0]
    seeds, found = Seeds(triggers, triggers[:, :0], triggers[:, :0]), np.zeros(len(rows))
    (nearest,), (cosines,) = index.nearest(seeds, rows > 1, len(rows))
    found[nearest] = cosines
    return found, index.similarities(seeds, SimpleNamespace(items=rows, offsets=[0, len(rows)]))


def test_an_updated_index_is_close_to_a_new_one(monkeypatch):
    monkeypatch.setattr(words, "_LARGE", 10)
    monkeypatch.setattr("afterclick.features.item_tables._FEW", 0.1)
    monkeypatch.setattr(words, "_whole_indexes", set())
    first = word_index(text_of(PRODUCTS))
    retitled = {"item_id": "tent0", "title": "steel lamp"}
    added = [{"item_id": "new", "title": "steel kettle", "category": "kettle"}, {"item_id": "bare"}]
    catalogue = text_of([retitled, *PRODUCTS[1:], *added])
    updated, fresh = word_index(catalogue), WordIndex(catalogue)
    assert words._whole_indexes == {first}
    for trigger_id in ("new", "tent0", "tent1", "kettle3", "bare"):
        ours, expected = (np.array(asked(index, catalogue, trigger_id)) for index in (updated, fresh))
        np.testing.assert_allclose(ours, expected, atol=0.03)
        assert ((ours > 0) == (expected > 0)).all()
    only_bare = text_of([*PRODUCTS, {"item_id": "bare"}])
    assert not np.any(asked(word_index(only_bare), only_bare, "bare"))
    assert first.updated(text_of(PRODUCTS[::-1])) is None
    assert first.updated(text_of([product | {"title": "same"} for product in PRODUCTS])) is None
