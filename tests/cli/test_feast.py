import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from feast import FeatureStore
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.clock import to_datetime
from afterclick.components import steps
from afterclick.components.run import KEPT_DATASETS, Run
from afterclick.deployment.state import Outcome
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.feature_repo.apply import export_repository
from afterclick.features.offline.dataset import Dataset
from afterclick.online.forget import forget
from afterclick.storage import Location


def export(settings, *arguments):
    arguments = ["export-feast", *map(str, arguments), "--home", str(settings.home)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def past_clicks(folder, dataset):
    frame = pd.DataFrame({"item_id": ["i1"], "event_timestamp": [to_datetime(dataset.summary.last * 2)]})
    return (
        FeatureStore(str(folder)).get_historical_features(frame, ["item_stats:clicks"]).to_df()["clicks"][0]
    )


def test_a_run_leaves_a_repository_and_an_export_reads_the_same(trained_shop, trained_home, tmp_path):
    left = trained_shop.settings.home / "storage" / "feast"
    online = FeatureStore(str(left)).get_online_features(["item_stats:clicks"], [{"item_id": "i1"}]).to_dict()
    assert past_clicks(left, trained_shop.dataset) == online["clicks"][0] > 0

    export(trained_home, tmp_path / "repo")
    export(trained_home, tmp_path / "repo", "--run", trained_shop.run.name)
    shutil.rmtree(trained_home.home / "storage")
    assert past_clicks(tmp_path / "repo", trained_shop.dataset) == online["clicks"][0]


def test_an_export_leaves_out_whoever_was_forgotten_since_the_run(trained_shop, trained_home, tmp_path):
    def exported():
        export(trained_home, tmp_path / "repo")
        return [pd.read_parquet(tmp_path / "repo/sources" / view) for view in ("user_clicks", "user_events")]

    before = exported()
    forget(trained_home, user := before[0]["user_id"][0])

    for rows, after in zip(before, exported(), strict=True):
        assert len(after) < len(rows)
        pd.testing.assert_frame_equal(after, rows[rows["user_id"] != user].reset_index(drop=True))


def test_the_live_features_outlast_later_runs_that_deploy_nothing(trained_shop, trained_home, tmp_path):
    for _ in range(KEPT_DATASETS + 1):
        run = Run.new(trained_home)
        for record in ("plan", "version"):
            run.write(record, trained_shop.run.read(record))
        skipped = {trained_shop.version: Outcome(status="skipped", reason="")}
        steps._finish(run, open_deployments(trained_home), skipped)
    export(trained_home, tmp_path / "repo")
    assert past_clicks(tmp_path / "repo", trained_shop.dataset) > 0


def test_features_in_s3_are_copied_here(trained_shop, trained_home, s3_url, tmp_path):
    folder = trained_home.home / "storage" / "runs" / trained_shop.run.name / "dataset"
    for file in [folder / "dataset.json", *folder.glob("sources/*/*")]:
        (Location(s3_url) / str(file.relative_to(folder))).write_bytes(file.read_bytes())
    settings = replace(trained_home, storage_url=s3_url)
    export_repository(settings, Dataset.open(Location(s3_url)), tmp_path / "repo", lambda user_id: False)
    assert past_clicks(tmp_path / "repo", trained_shop.dataset) > 0


def test_a_folder_with_other_files_and_an_unknown_run_are_refused(trained_shop, trained_home, tmp_path):
    with pytest.raises(InputError, match="holds other files"):
        export(trained_home, trained_home.home)
    with pytest.raises(InputError, match=f"No features of run typo are kept.*{trained_shop.run.name}"):
        export(trained_home, tmp_path / "repo", "--run", "typo")


def test_the_manuals_example_runs(trained_shop, monkeypatch, tmp_path):
    (tmp_path / ".afterclick").symlink_to(trained_shop.settings.home)
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "feast.md").read_text()
    *statements, last = page.partition("```python\n")[2].partition("```")[0].splitlines()
    exec("\n".join(statements), names := {})
    assert eval(last, names)["impressions"][0] > 0
