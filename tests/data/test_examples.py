"""The configs in examples/. Most of their files are generated here, in the documented layouts."""

import random
from pathlib import Path

import pytest
import yaml

from afterclick.clock import HOUR
from afterclick.config.load import parse_config
from afterclick.data.prepare import prepare_log
from afterclick.data.starter.draft import draft_config
from tests.support import exports
from tests.support.files import as_csv, as_json_lines, browsing, prepare, write

ROOT = Path(__file__).parents[2]
RAW = ROOT.parent / "shared" / "data" / "raw"


def example(name, folder):
    return prepare(folder, **yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text()))


def test_alimama(tmp_path):
    midnight_6_may_in_beijing = 1_494_000_000
    samples = [
        {
            "user": hour % 5,
            "time_stamp": midnight_6_may_in_beijing + 3600 * hour,
            "adgroup_id": (hour + slot) % 9,
            "pid": "430548_1007",
            "nonclk": int(slot > 0),
            "clk": int(slot == 0),
        }
        for hour in range(8 * 24)
        for slot in range(3)
    ]
    ads = "".join(f"{ad},{ad % 2},7,8,{'NULL' if ad else 95471},170.0\n" for ad in range(9))
    write(tmp_path / "raw_sample.csv", as_csv(samples))
    write(tmp_path / "ad_feature.csv", "adgroup_id,cate_id,campaign_id,customer,brand,price\n" + ads)
    write(
        tmp_path / "user_profile.csv",
        "userid,cms_segid,cms_group_id,final_gender_code,age_level,pvalue_level,shopping_level,occupation,"
        "new_user_class_level \n1,0,5,2,5,,3,0,3\n",
    )

    prepared = example("alimama", tmp_path)

    assert prepared.validation.requests == {"train": 144, "validation": 24, "test": 24}
    assert len(prepared.of("impression", clicked=True, scenario="430548_1007")) == 192
    assert prepared.log.items()["brand"].to_pylist() == ["95471"] + [None] * 8
    assert (
        prepared.log.users().to_pylist()[0].items()
        >= {"pvalue_level": None, "new_user_class_level": "3"}.items()
    )


def test_contentwise(tmp_path):
    chance, interactions, lists = random.Random(0), [], []
    for number in range(50):
        series = chance.sample(range(30), 4)
        lists.append({"recommendation_id": number, "row_position": 0, "recommended_series_list": series})
        interactions += [
            {
                "utc_ts_milliseconds": 1_546_851_600_000 + number * HOUR // 1000 + step,
                "user_id": number % 6,
                "item_id": 1000 + series[1],
                "series_id": series[1],
                "item_type": series[1] % 4,
                "recommendation_id": recommendation,
                "interaction_type": kind,
            }
            for step, (kind, recommendation) in enumerate([(1, number), (3 * (number % 2), number), (0, -1)])
        ]
    write(tmp_path / "interactions/part.0.parquet", interactions)
    write(tmp_path / "impressions-direct-link/part.0.parquet", lists)

    prepared = example("contentwise", tmp_path)

    assert prepared.validation.events == {"impression": 200, "click": 100, "purchase": 25}
    assert (
        len(prepared.of("impression", clicked=True))
        == len(prepared.of("impression", clicked=True, position=1))
        == 50
    )
    assert len(prepared.of("impression", purchased=True)) == 25
    assert prepared.rows[0]["event"] == "impression"


def figures(validation):
    return validation.events, validation.users, validation.orders, validation.value, validation.rejected


TRACKED = ({"impression": 90, "click": 30, "cart": 10, "purchase": 20, "refund": 1}, 5, 10, exports.VALUE, 0)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("ga4", "ga4/events_000.json"),
        ("ga4", "ga4/events_000.parquet"),
        ("segment", "segment-logs/web/1709251200.a1.gz"),
        ("snowplow", "snowplow/part-0.json"),
        ("snowplow", "snowplow/part-0.parquet"),
    ],
)
def test_trackers(tmp_path, name, file):
    rows = [getattr(exports, name)(step) for step in exports.steps()]
    write(tmp_path / file, rows if file.endswith("parquet") else as_json_lines(rows))

    prepared = example(name, tmp_path)

    assert figures(prepared.validation) == TRACKED
    assert (prepared.validation.refunded, prepared.validation.revenue) == (exports.REFUND, 0)
    assert len(prepared.of("impression", clicked=True)) == 30
    assert len(prepared.of("click", customer_id="c1")) == 6
    assert prepared.warnings() == {}
    if name != "segment":
        assert prepared.log.items()["price"].to_pylist() == list(exports.PRICES.values())


@pytest.mark.parametrize("name", ["ga4", "segment"])
def test_init_finds_the_same_in_nested_exports(tmp_path, name):
    path = write(
        tmp_path / "e.jsonl", as_json_lines([getattr(exports, name)(step) for step in exports.steps()])
    )

    config = yaml.safe_load(draft_config(path, tmp_path).text)

    assert figures(prepare(tmp_path, **config).validation) == TRACKED


def test_shopify(tmp_path):
    write(tmp_path / "orders_export_1.csv", as_csv(list(exports.shopify_orders())))
    write(tmp_path / "products_export_1.csv", as_csv(list(exports.shopify_products())))

    prepared = example("shopify", tmp_path)

    assert figures(prepared.validation)[1:] == TRACKED[1:]
    assert prepared.validation.anonymous_share == 0
    assert (
        prepared.log.items().to_pylist()[7].items()
        >= {
            "item_id": "P7",
            "group_id": "thing-3",
            "title": 'Thing "3"',
            "category": "things",
            "brand": "Acme",
            "price": 11.5,
            "available": False,
            "Option1 Value": "P7",
        }.items()
    )


def test_google_merchant(tmp_path):
    write(tmp_path / "events.csv", as_csv(browsing()))
    write(
        tmp_path / "feed.tsv",
        "id\ttitle\tlink\timage link\tavailability\tprice\tsale_price\tproduct_type\titem_group_id\n"
        'i0\t"Oak" stool\t/oak\t/oak.jpg\tbackorder\t20.00 EUR\t15.00 EUR\tHome > Stools\tg\n'
        "i1\tElm stool\t/elm\t/elm.jpg\tout_of_stock\t25.00 EUR\t\tHome > Stools\tg\n",
    )

    items = example("google-merchant", tmp_path).log.items().to_pylist()

    assert [list(item.values()) for item in items[:2]] == [
        ["i0", "Home > Stools", None, 15, True, '"Oak" stool', "g", "/oak.jpg", "/oak"],
        ["i1", "Home > Stools", None, 25, False, "Elm stool", "g", "/elm.jpg", "/elm"],
    ]


@pytest.mark.skipif(not RAW.exists(), reason="the raw data sets are not beside the checkout")
@pytest.mark.parametrize(
    ("name", "source", "events", "items"),
    [
        ("online-retail", "retail", "purchase", 2615),
        ("eshop-clicks", "eshop-clicks.csv.gz", "click", 217),
    ],
)
def test_raw_logs(tmp_path, name, source, events, items):
    (tmp_path / source).symlink_to(RAW / source)
    config = parse_config(yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text()), folder=tmp_path)

    validation = prepare_log(config, None)

    assert (list(validation.events), validation.items, validation.sampled) == ([events], items, True)
