import pytest

from afterclick.evaluation.lineup import line_up


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "afterclick.yaml"
    path.write_text("data: {events: events.parquet}\nmodel: {width: 16}")
    return path


def test_by_default_the_configs_model_meets_the_references(config):
    assert [entrant.name for entrant in line_up(config)] == ["duin+dpsa", "popularity", "lightgbm"]


def test_ablations_keep_the_rest_of_their_model(config):
    entrants = line_up(config, models=["din", "duin+dpsa"], ablations=True, references=False)
    labels = ["din", "duin+dpsa", *(f"duin+dpsa{v}" for v in ("-eiem", "-liem", "-iumm", "-ssl", "+sii"))]
    assert [e.name for e in entrants] == [e.config.model.label for e in entrants] == labels
    assert {e.config.model.width for e in entrants} == {16}


def test_sweeps_combine_and_take_any_key(config):
    sweeps = ["model.head_layers=[8],[8, 4]", "features.refresh=5m,1h", "model.ssl=false", "model.alpha=1e-5"]
    entrants = line_up(config, models=["duin"], sweeps=sweeps, references=False)
    settings = [(e.config.model.head_layers, e.config.features.refresh.seconds) for e in entrants]
    assert settings == [((8,), 300), ((8,), 3600), ((8, 4), 300), ((8, 4), 3600)]
    assert {(e.config.model.ssl, e.config.model.alpha) for e in entrants} == {(False, 1e-5)}
    assert len({e.name for e in entrants}) == 4
