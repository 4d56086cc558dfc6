from afterclick.features.keys import key_of
from afterclick.features.offline.build import build_dataset
from afterclick.features.spec import FeatureSpec
from afterclick.models.config import ModelConfig
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.fit import fit
from tests.data.assemble.test_outliers import DAY, page, shoppers
from tests.support.files import prepare


def test_the_refit_learns_new_items_from_shoppers_and_nothing_from_a_bot(tmp_path):
    new = [row for n in range(30) for row in page(14 * DAY + n, f"u{n}", ["new", "i1"], ["new"])]
    bot = [row for n in range(3000) for row in page(14 * DAY + n / 100, "bot", ["junk"], ["junk"])]
    log = prepare(tmp_path, shoppers() + new + bot).log
    dataset = build_dataset(log, FeatureSpec(), Location(str(tmp_path / "dataset")))

    bundle = fit(dataset, ModelConfig(name="wdl"), TrainConfig(epochs=1, min_count=20), refit=True)

    def known(ranker):
        return {item for item in ("new", "junk") if key_of(item) in ranker.encoder.items["item_id"].keys}

    assert (known(bundle.judged.ranker), known(bundle.ranker)) == (set(), {"new"})
    scores = bundle.ranker.bind(dataset.catalogue()).score(dataset.shards("train")[0].features()).click
    assert scores.mean() < 0.2  # shoppers click 8% of what they see, and the bot all of it
