"""The names of dense columns. A bundle asks for its inputs by these, so their order does not matter."""

from collections.abc import Sequence

from afterclick.errors import AfterclickError

Columns = tuple[str, ...]

# Data sets and encoders of format 1 do not say which columns they hold: it is these, in this order.
FORMAT_1_COLUMNS: Columns = (
    *(
        f"{name}_{span}"
        for name in ("impression_share", "click_share", "click_rate")
        for span in ("latest", "30m", "3h", "1d", "ever")
    ),
    *"""
    impressions item_age item_idle conversion_rate price attribute_click_rate brand_click_rate is_trigger
    same_attribute same_brand price_to_trigger pair_impressions pair_click_rate attribute_pair_click_rate
    links transition transition_lift adjacent reversed complementary popularity last_transition
    history_transition history_reversed history_lift history_popularity times_clicked click_age clicks_since
    times_shown shown_age lists_since times_converted attribute_clicks attribute_recent_clicks attribute_shown
    own_attribute_rate brand_clicks brand_shown price_to_history""".split(),  # noqa: SIM905
)
FORMAT_1_REQUEST_COLUMNS: Columns = tuple(
    """
    has_trigger trigger_links trigger_shown_age shown_since_trigger user_clicks user_impressions
    user_conversions user_click_rate rate_last_5 rate_last_25 last_click_age last_shown_age last_list_size
    clicks_30m clicks_1d shown_30m shown_1d same_attribute_share hour_of_day crowd_impressions
    crowd_click_rate""".split()  # noqa: SIM905
)


def column_name(feature: str, version: int) -> str:
    return feature if version == 1 else f"{feature}@{version}"


def is_external(column: str) -> bool:
    """Whether it is a team's own number, from Feast or from a column. Only their names have a colon."""
    return ":" in column


def newest(columns: Sequence[str]) -> Columns:
    """Only the highest version of each feature, which is what a new model learns from."""
    versions: dict[str, int] = {}
    for column in columns:
        feature, _, version = column.partition("@")
        versions[feature] = max(int(version or 1), versions.get(feature, 1))
    return tuple(column_name(*each) for each in versions.items())


def positions(wanted: Sequence[str], among: Sequence[str]) -> list[int]:
    if missing := [column for column in wanted if column not in among]:
        raise AfterclickError(
            f"The model needs features that these do not include: {', '.join(missing)}. Upgrade afterclick "
            "if the model comes from a newer one, or else prepare the data set again."
        )
    return [among.index(column) for column in wanted]
