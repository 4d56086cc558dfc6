"""With a real model, which AFTERCLICK_TEST_TEXT_MODEL names and which is downloaded if it is no folder."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from afterclick.errors import InputError
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.retriever import Retriever
from afterclick.retrieval.text import embeddings
from afterclick.retrieval.text.sentence_model import SentenceModel
from afterclick.training.device import CPU
from tests.support.retrieval import Retrieval, catalogue_of, examples_of

MODEL = os.environ.get("AFTERCLICK_TEST_TEXT_MODEL")
pytestmark = pytest.mark.skipif(not MODEL, reason="AFTERCLICK_TEST_TEXT_MODEL names no model")

# No two titles share a word.
TITLES = {
    "flask": "Insulated drinking flask",
    "collar": "Puppy collar",
    "sofa": "Leather sofa",
    "couch": "Corner couch",
    "laptop": "Gaming laptop",
    "novel": "Crime novel",
    "untitled": None,
}
NEW = {"bottle": "Steel Water Bottle", "leash": "Dog Leash"}


def products(titles):
    return [{"item_id": item_id, "title": title} for item_id, title in titles.items()]


def trained(model, titles=TITLES):
    catalogue = catalogue_of(products(titles))
    untrained = Retriever.untrained(RetrievalConfig(sources=("titles",), text_model=model), catalogue)
    return Retrieval(untrained.learning(replace(examples_of(), catalogue=catalogue), 0, CPU), catalogue)


@pytest.fixture(scope="module")
def shop():
    return trained(MODEL)


def test_titles_of_like_meaning_find_each_other_without_a_word_in_common(shop):
    similarities = shop.scores("sofa", candidates=list(TITLES))["titles.similarity"]

    assert shop.retrieve("sofa", count=1) == ["couch"]
    assert similarities["sofa"] == pytest.approx(1, abs=0.01) and similarities["untitled"] == 0
    assert shop.retrieve("untitled") == shop.retrieve() == []


def test_a_bundle_embeds_new_items_after_its_models_folder_has_gone(shop, tmp_path):
    for name, content in shop.retriever.weights["titles"].items():
        if name.startswith("file:"):
            assert not name.endswith((".bin", ".pt", ".pkl")), "a bundle holds no pickle"
            (path := tmp_path / "model" / name.removeprefix("file:")).parent.mkdir(
                parents=True, exist_ok=True
            )
            content.tofile(path)
    stored = trained(str(tmp_path / "model")).retriever.to_bytes()
    shutil.rmtree(tmp_path / "model")

    grown = Retrieval(Retriever.from_bytes(stored)).selling(products(TITLES | NEW))

    assert [grown.retrieve(trigger)[0] for trigger in NEW] == ["flask", "collar"]
    assert [grown.retrieve(trigger)[0] for trigger in ("flask", "collar")] == list(NEW)


def test_only_texts_that_training_never_saw_are_embedded_and_each_once(shop, monkeypatch):
    asked = []
    monkeypatch.setattr(SentenceModel, "embed", lambda _, texts: asked.extend(texts) or np.ones((1, 384)))
    vectors = embeddings.Embeddings(shop.retriever.weights["titles"])

    before = vectors.of(catalogue_of(products(TITLES)))
    assert asked == []
    for _ in range(2):
        after = vectors.of(catalogue_of(products(TITLES | {"new": "Teapot", "twin": "Teapot"})))

    assert asked == ["Teapot"] and (after[: len(before)] == before).all()


def test_a_small_update_reads_only_its_rows_and_gives_the_same_vectors(shop, monkeypatch):
    titles = TITLES | {f"copy{n}": "Crime novel" for n in range(60)}
    grown = catalogue_of(products(titles | {"sofa": None, "couch": "Teapot", "leash": "Dog Leash"}))
    vectors, read, texts = embeddings.Embeddings(shop.retriever.weights["titles"]), [], embeddings._texts
    vectors.index(catalogue_of(products(titles)).only("title"))
    monkeypatch.setattr(embeddings, "_texts", lambda some: read.append(len(some.table)) or texts(some))

    index = vectors.index(grown.only("title"))

    assert read == [3]
    assert (index._vectors == vectors.of(grown)).all()


def test_a_folder_without_a_model_and_a_catalogue_without_text_are_named(tmp_path):
    with pytest.raises(InputError, match="text_model: cannot load"):
        trained(str(tmp_path))
    with pytest.raises(InputError, match="no item has a title"):
        trained(MODEL, {"a": None, "b": " "})
