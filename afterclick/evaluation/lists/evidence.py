"""Whether the test's clicks and orders can show that a model's lists are bad."""

import pyarrow as pa
import pyarrow.compute as pc

FEWEST_CASES = 200
_FEWEST_LIST_CLICKS = 30  # fewer say nothing of where a shop's lists come from


def why_inconclusive(
    targets: pa.Table, cases: int, *, sampled: bool, replayed_hit: float | None
) -> str | None:
    """None if they can.

    The log does not say whether a request brought candidates. But if our retrieval made the lists, the
    champion's replayed lists hold most of the items that were clicked in them; `replayed_hit` is that share.
    """
    if cases < FEWEST_CASES:
        return (
            f"{cases:,} clicks and orders that our lists did not cause are too few; it takes {FEWEST_CASES}"
        )

    # A visit's first click comes from no list, wherever the rest come from.
    onward = targets.filter(pc.field("is_order") | pc.field("trigger_id").is_valid())
    if 2 * len(onward.filter(pc.field("is_shown") | pc.field("is_served"))) > len(onward):
        return "most test clicks were on recommendations, so they tell more of what was shown than wanted"

    ours = len(targets.filter(pc.field("is_served")))
    theirs = len(targets.filter(pc.field("is_shown") & ~pc.field("is_served")))
    if sampled and ours + theirs < _FEWEST_LIST_CLICKS:
        return None
    if 2 * ours * (replayed_hit or 0) <= ours + theirs:
        return "the shop seems to choose its own candidates, as the champion would not list what was clicked"
    return None
