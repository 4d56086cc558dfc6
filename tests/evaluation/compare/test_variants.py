import pytest

from afterclick.evaluation.compare.variants import list_variants


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "afterclick.yaml"
    path.write_text("data: {events: events.parquet}\nmodel: {width: 16}")
    return path


def test_by_default_the_configs_model_meets_the_references(config):
    assert [variant.name for variant in list_variants(config)] == ["duin+dpsa", "popularity", "lightgbm"]


def test_ablations_keep_the_rest_of_their_model(config):
    variants = list_variants(config, models=["din", "duin+dpsa"], ablations=True, baselines=False)
    labels = ["din", "duin+dpsa", *(f"duin+dpsa{v}" for v in ("-eiem", "-liem", "-iumm", "-ssl", "+sii"))]
    assert [e.name for e in variants] == [e.config.model.label for e in variants] == labels
    assert {e.config.model.width for e in variants} == {16}


def test_sweeps_combine_and_take_any_key(config):
    sweeps = ["model.head_layers=[8],[8, 4]", "features.refresh=5m,1h", "model.ssl=false", "model.alpha=1e-5"]
    variants = list_variants(config, models=["duin"], sweeps=sweeps, baselines=False)
    settings = [(e.config.model.head_layers, e.config.features.refresh.seconds) for e in variants]
    assert settings == [((8,), 300), ((8,), 3600), ((8, 4), 300), ((8, 4), 3600)]
    assert {(e.config.model.ssl, e.config.model.alpha) for e in variants} == {(False, 1e-5)}
    assert len({e.name for e in variants}) == 4
