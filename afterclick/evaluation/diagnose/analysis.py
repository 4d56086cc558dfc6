"""The DPSA paper's TRDI analysis: does one mix of relevant and diverse items suit every user?"""

from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.clock import DAY
from afterclick.data.log import Log
from afterclick.errors import InputError
from afterclick.evaluation.diagnose.ratios import CommonRatio, RatioHistogram, Spread, Tallies
from afterclick.experiments.outliers import TRAFFIC, find_bots
from afterclick.features.offline.requests import take_apart
from afterclick.features.spec import FeatureSpec

MIN_USERS = 20  # in a group, before anything is concluded about it


@dataclass(frozen=True, kw_only=True)
class Group:
    """What the chosen users did under all triggers, or under those of one category."""

    category: str | None
    users: int
    relevant_ctr: float
    diverse_ctr: float
    ratio: float | None
    observed: RatioHistogram
    shuffled: RatioHistogram
    spread: Spread | None  # between its users; None where there is too little to tell


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    found: bool | None  # None where there is too little to tell
    conclusion: str
    days: int
    min_impressions: int
    users_seen: int
    users_set_aside: int  # as crawlers or click bots
    overall: Group | None
    categories: list[Group]  # those with enough users, largest first
    between_categories: Spread | None


def diagnose(log: Log, spec: FeatureSpec, *, days: int = 14, min_impressions: int = 100) -> Diagnosis:
    """Over the last `days`, for users with `min_impressions` each of relevant and of diverse items."""
    everyone, by_category = _tally(log, spec, log.summary.last - days * DAY, min_impressions)
    users_seen, all_tallies = len(everyone), _tallies(everyone)
    bots = find_bots({name: getattr(all_tallies, name) for name in TRAFFIC})
    by_user = everyone.filter(everyone["enough"].to_numpy() & ~bots)
    # Users are chosen once, on their totals. Those who click relevant items get more triggers of the same
    # category, so a threshold within each category would pick them out and raise its ratio.
    by_category = by_category.filter(pc.is_in(by_category["user_id"], by_user["user_id"].combine_chunks()))
    random = np.random.default_rng(0)
    overall = _describe(None, _tallies(by_user), random)[0] if len(by_user) else None

    names, cells = by_category["category"].to_numpy(), _tallies(by_category)
    sizes = sorted(zip(*np.unique(names, return_counts=True), strict=True), key=lambda pair: -pair[1])
    groups = ((name, cells.where(names == name)) for name, _ in sizes)
    described = [
        _describe(name, group, random) for name, group in groups if group.saw_both.sum() >= MIN_USERS
    ]
    ratios = [ratio for _, ratio in described if ratio]
    between = None
    if len(ratios) > 1:
        between = Spread.of(
            np.array([r.log_odds for r in ratios]), 1 / np.array([r.variance for r in ratios])
        )
    return Diagnosis(
        found=overall.spread.found if overall and overall.spread else None,
        conclusion=_conclude(overall, between, users_seen, min_impressions) + _about_bots(int(bots.sum())),
        days=days,
        min_impressions=min_impressions,
        users_seen=users_seen,
        users_set_aside=int(bots.sum()),
        overall=overall,
        categories=[group for group, _ in described],
        between_categories=between,
    )


def _tally(log: Log, spec: FeatureSpec, since: int, least: int) -> tuple[pa.Table, pa.Table]:
    """The tallies of every user, and by trigger category of those who have enough impressions."""
    items = log.items().select(["item_id", spec.attribute]).rename_columns(["item_id", "category"])
    if items["category"].null_count == len(items):
        raise InputError(f"TRDI needs each item's {spec.attribute}: give a catalogue in data.items.")
    if "impression" not in log.summary.events:
        raise InputError("TRDI compares the click rates of real impressions, and this log has none.")
    tables = []
    for partition in log.partitions():
        requests, candidates, *_ = take_apart(partition.read_parquet(), spec)
        with duckdb.connect() as db:
            for name, table in {"items": items, "requests": requests, "candidates": candidates}.items():
                db.register(name, table)
            db.execute(f"""
                CREATE TABLE tallies AS
                SELECT user_id, triggers.category::VARCHAR AS category,
                    count(*) FILTER (items.category = triggers.category) AS relevant,
                    count(*) FILTER (items.category = triggers.category AND clicked) AS relevant_clicks,
                    count(*) - relevant AS diverse,
                    count(*) FILTER (clicked) - relevant_clicks AS diverse_clicks
                FROM candidates JOIN requests USING (request) JOIN items USING (item_id)
                JOIN items AS triggers ON triggers.item_id = trigger_id
                WHERE time > {since} AND NOT is_sampled AND user_id IS NOT NULL
                    AND items.category IS NOT NULL AND triggers.category IS NOT NULL
                GROUP BY GROUPING SETS ((user_id), (user_id, triggers.category))""")
            wanted = db.sql(f"""
                SELECT *, max(least(relevant, diverse)) OVER (PARTITION BY user_id) >= {least} AS enough
                FROM tallies QUALIFY enough OR category IS NULL ORDER BY user_id, category""")
            tables.append(wanted.to_arrow_table())
    tallies = pa.concat_tables(tables)
    return tallies.filter(tallies["category"].is_null()), tallies.filter(tallies["category"].is_valid())


def _tallies(table: pa.Table) -> Tallies:
    return Tallies(*(table[name].to_numpy() for name in Tallies._fields))


def _describe(
    category: str | None, tallies: Tallies, random: np.random.Generator
) -> tuple[Group, CommonRatio | None]:
    users = len(tallies.relevant)
    common = CommonRatio.of(tallies) if users >= MIN_USERS else None
    relevant_ctr = float(tallies.relevant_clicks.sum() / tallies.relevant.sum())
    diverse_ctr = float(tallies.diverse_clicks.sum() / tallies.diverse.sum())
    group = Group(
        category=category,
        users=users,
        relevant_ctr=relevant_ctr,
        diverse_ctr=diverse_ctr,
        ratio=relevant_ctr / diverse_ctr if diverse_ctr else None,
        observed=RatioHistogram.of(tallies),
        shuffled=RatioHistogram.of(tallies.shuffled(random)),
        spread=common.spread if common else None,
    )
    return group, common


def _about_bots(bots: int) -> str:
    return f" Set aside as crawlers or click bots: {bots:,}." if bots else ""


def _conclude(overall: Group | None, between: Spread | None, users_seen: int, least: int) -> str:
    if overall is None or overall.users < MIN_USERS:
        return (
            f"Too little to tell: {overall.users if overall else 0} of {users_seen:,} users saw {least} "
            f"relevant and {least} diverse items, and {MIN_USERS} are needed. "
            "Lower --min-impressions or raise --days."
        )
    if overall.spread is None or overall.ratio is None:
        return "Too little to tell: these users did not click both relevant and diverse items."
    if overall.spread.found:
        sentences = [
            "TRDI is present: users differ in how much they prefer items from the trigger's category, "
            f"by a factor of {overall.spread.factor:.2f} either way beyond chance. One mix cannot suit them "
            "all, which is what DPSA is for."
        ]
    else:
        sentences = [
            "No TRDI found: users do not clearly differ in how much they prefer items from the trigger's "
            "category, so DPSA has little to learn here."
        ]
    sentences.append(
        f"Among these users, those items are clicked {overall.ratio:.2f} times as often as the others."
    )
    if between and between.found:
        sentences.append(
            f"The preference differs between trigger categories, by a factor of {between.factor:.2f}."
        )
    elif between:
        sentences.append("The preference is much the same in every trigger category.")
    return " ".join(sentences)
