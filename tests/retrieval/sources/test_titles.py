import math
import random
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest

from afterclick.features.catalogue import Catalogue
from afterclick.retrieval.text import words as word_index
from tests.support.retrieval import STOCK, Retrieval


def titled(**by_id):
    return Retrieval.of("titles").selling([{"item_id": i, "title": title} for i, title in by_id.items()])


def test_similarity_is_the_greatest_tf_idf_cosine_with_a_trigger():
    chance = random.Random(0)
    words = {f"i{n}": chance.choices("abcdefghijkl", k=chance.randint(0, 5)) for n in range(40)}
    shop = titled(**{item_id: " ".join(own) for item_id, own in words.items()})
    having = Counter(word for own in words.values() for word in set(own))

    def cosine(first, second):
        def weight(some):
            return sum((1 + math.log(len(shop.catalogue) / (1 + having[word]))) ** 2 for word in some)

        first, second = set(words[first]), set(words[second])
        return weight(first & second) / (math.sqrt(weight(first) * weight(second)) or 1)

    for cart in (["i0"], ["i1", "i2", "i3"]):
        expected = {item_id: max(cosine(trigger, item_id) for trigger in cart) for item_id in words}
        found = shop.scores(*cart, candidates=list(words))["titles.similarity"]
        assert found == pytest.approx(expected, abs=1e-5) and any(expected.values())


def test_a_rare_word_says_more_than_a_common_one():
    shop = titled(a="red teapot", b="blue teapot", c="red mug", d="red plate", e="green bowl")
    first, *others = shop.retrieve("a")
    assert (first, sorted(others)) == ("b", ["c", "d"])


def test_case_and_punctuation_do_not_matter_in_any_script():
    shop = titled(a="«ЧАЙНИК», 2-L", b="чайник 2 l", c="mug")
    assert shop.scores("a", candidates=["b", "c"])["titles.similarity"] == pytest.approx({"b": 1, "c": 0})


def test_a_description_counts_for_less_than_a_title_and_its_html_for_nothing():
    rows = [("a", "teapot", "<p class='x'>&nbsp;</p>"), ("b", "teapot x", None), ("c", "y", "<b>Teapot</b>")]
    rows.append(("d", "mug", "<p class='x'>&nbsp;</p>"))
    schema = STOCK.append(pa.field("description", pa.string()))
    table = pa.Table.from_pylist(
        [dict(zip(("item_id", "title", "description"), r, strict=True)) for r in rows], schema
    )

    assert replace(Retrieval.of("titles"), catalogue=Catalogue(table)).retrieve("a") == ["b", "c"]


def test_of_two_like_titles_the_one_of_the_triggers_category_is_nearer():
    kinds = {"a": "garden", "b": "kitchen", "c": "garden"}
    rows = [{"item_id": item_id, "title": "Steel fork", "category": kind} for item_id, kind in kinds.items()]
    assert Retrieval.of("titles").selling(rows).retrieve("a") == ["c", "b"]


def test_a_word_in_very_many_titles_scores_but_retrieves_nothing(monkeypatch):
    monkeypatch.setattr(word_index, "_COMMON", 2)
    shop = titled(a="red teapot", b="red mug", c="red plate")

    assert shop.retrieve("a") == []
    assert shop.scores("a", candidates=["b"])["titles.similarity"]["b"] > 0


@pytest.mark.parametrize("other", [None, "mug"])
@pytest.mark.parametrize("title", [None, "", " ?! "])
def test_items_without_words_are_like_nothing(title, other):
    shop = titled(a=title, b=title, c=other)

    assert shop.retrieve("a") == []
    assert not any(shop.scores("a", candidates=["b", "c", "unknown"])["titles.similarity"].values())
