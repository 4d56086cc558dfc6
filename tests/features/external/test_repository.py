from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from feast.types import Array, Bool, Float32, Float64, Int64, String

from afterclick.clock import DAY, HOUR, to_datetime
from afterclick.components.steps import unusable_features
from afterclick.config.load import parse_config
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.features.external import repository
from afterclick.features.external.repository import Repository
from afterclick.features.keys import key_of
from afterclick.features.spec import UnusableFeatureError
from tests.support.logs import START, build, random_events, requests_of
from tests.support.studies import record
from tests.support.team_repo import TeamRepo

USERS = {"spend": Float64, "tier": String, "member": Bool}
ITEMS = {"stock": Int64, "badge": String}
NAMES = {"users": [f"people:{name}" for name in USERS], "items": [f"goods:{name}" for name in ITEMS]}


def spec_of(team, **names):
    content = {"data": {"events": "x"}, "features": {"feast": {"repo": team.folder.name, **names}}}
    return parse_config(content, folder=team.folder.parent).features.spec()


def changing(key, ids, instants, **makers):
    rows = [(each, instant) for each in ids for instant in instants]
    columns = {name: list(map(make, range(len(rows)))) for name, make in makers.items()}
    return pd.DataFrame({key: [r[0] for r in rows], "at": [to_datetime(r[1]) for r in rows], **columns})


def latest(rows, key, instant, ttl=None):
    """The slow, literal join."""
    now = to_datetime(instant)
    earlier = [r for r in rows.itertuples() if r[1] == key and r.at <= now and not (ttl and r.at + ttl < now)]
    return max(earlier, key=lambda row: row.at, default=None)


@pytest.mark.parametrize("offline", ["duckdb", "dask"])
def test_training_gets_each_value_as_of_its_request_and_none_from_later(offline, tmp_path, monkeypatch):
    monkeypatch.setattr(repository, "ROWS_PER_JOIN", 200)
    team, ttl = TeamRepo(tmp_path / "team", offline=offline), timedelta(hours=9)
    instants = range(START + DAY // 2 + 1, START + 5 * DAY, 17 * HOUR)
    people = changing(
        "customer",
        ["u0", "u1", "u2"],
        instants,
        spend=lambda n: n / 3,
        tier="t{}".format,
        member=lambda n: n % 2 > 0,
    )
    goods = changing("sku", [f"i{n}" for n in range(9)], instants, stock=int, badge="b{}".format)
    team.define("people", people, USERS)
    team.define("goods", goods, ITEMS, ttl=ttl)

    seen = set()
    for request in requests_of(build(tmp_path, random_events(3), spec=spec_of(team, **NAMES))).values():
        features, instant = request.features, request.features.time[0]
        user = latest(people, request.user_id, instant)
        items = [latest(goods, item_id, instant, ttl) for item_id in request.item_ids]
        for name in ("spend", "member"):
            expected = np.float32(getattr(user, name, np.nan))
            np.testing.assert_array_equal(features.column(f"people:{name}"), [expected])
        assert features.context[0, -1] == key_of(user and user.tier)
        np.testing.assert_array_equal(
            features.column("goods:stock"), [getattr(i, "stock", np.nan) for i in items]
        )
        assert features.item_categories[:, 0].tolist() == [key_of(item and item.badge) for item in items]
        seen.add((user is None, items[0] is None))
    assert len(seen) == 4


@pytest.mark.parametrize("online", ["sqlite", "redis"])
def test_both_stores_agree_on_integer_keys_gaps_and_expiry(online, tmp_path, request):
    team = TeamRepo(
        tmp_path / "team", redis_url=request.getfixturevalue("redis_url") if online == "redis" else None
    )
    rows = pd.DataFrame(
        {
            "number": [7, 8, 9],
            "at": [to_datetime(instant) for instant in (START, START, START - 2 * DAY)],
            "score": [0.1, None, 3.0],
            "tier": ["é", None, "old"],
        }
    )
    team.define("people", rows, {"number": Int64, "score": Float32, "tier": String}, ttl=timedelta(days=1))
    team.put_online("people", rows)
    source = Repository(spec_of(team, users=["people:score", "people:tier"]))

    ids, now = ["x", "7", "007", "8", "9", "10", "", "9" * 19, "7"], START + HOUR
    for values in (
        source.online("user", ids, now),
        source.historical("user", pa.chunked_array([ids]), np.full(len(ids), now)),
    ):
        np.testing.assert_array_equal(
            values.numbers[:, 0], np.float32([0.1 if i == "7" else np.nan for i in ids])
        )
        assert values.categories[:, 0].tolist() == [key_of("é" if i == "7" else None) for i in ids]
    assert np.isnan(source.online("user", ["x"], now).numbers).all()


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    team = TeamRepo(tmp_path_factory.mktemp("repo") / "team")
    rows = changing("customer", ["someone else"], [START], spend=float, tags=lambda n: ["a"])
    team.define("people", rows, {"spend": Float64, "tags": Array(String)})
    team.define("archive", rows, {"spend": Float64}, online=False)
    return team


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["peple:spend"], "no view peple. Its views are archive, people"),
        (["people:spent"], "people has only"),
        (["people:tags"], "takes only numbers, booleans and strings"),
        (["archive:spend"], "online=False"),
        (["spend"], "as view:feature"),
        (["people:spend"] * 2, "named twice"),
        ([], "name some features"),
    ],
)
def test_a_feature_that_cannot_be_used_is_refused_by_name(team, names, message):
    with pytest.raises(InputError, match=message):
        spec_of(team, users=names)


def test_a_repository_that_has_moved_or_changed_a_type_is_refused(team, tmp_path):
    spec = spec_of(team, users=["people:spend"])
    with pytest.raises(UnusableFeatureError, match=r"no feature_store\.yaml"):
        Repository(replace(spec, feast_repo=str(tmp_path)))
    with pytest.raises(UnusableFeatureError, match="between a number and a string"):
        Repository(replace(spec, feast_features=(spec.feast_features[0]._replace(is_category=True),)))


def test_a_run_finds_the_live_versions_whose_view_was_deleted(local_settings, tmp_path):
    team = TeamRepo(tmp_path / "team")
    team.define("people", changing("customer", ["u1"], [START], spend=float), {"spend": Float64})
    deployments = open_deployments(local_settings)
    deployments.promote(record(deployments, "recipe"))
    state = deployments.state()
    state.versions["v1"] = state.versions["v1"].model_copy(
        update={"spec": spec_of(team, users=["people:spend"])}
    )
    assert unusable_features(state) == {}

    team.store.delete_feature_view("people")
    assert "has no view people" in unusable_features(state)["v1"]


def test_a_model_that_reads_no_numbers_is_refused_them(team):
    features = {"feast": {"repo": str(team.folder), "users": ["people:spend"]}}
    config = parse_config({"data": {"events": "x"}, "features": features, "model": {"counts": False}})
    with pytest.raises(InputError, match=r"model\.counts false .* ignore people:spend"):
        config.feature_spec()


def test_a_feature_that_matches_no_request_stops_the_run(team, tmp_path):
    with pytest.raises(InputError, match="no value of people:spend for any training request"):
        build(tmp_path, random_events(3), spec=spec_of(team, users=["people:spend"]))
