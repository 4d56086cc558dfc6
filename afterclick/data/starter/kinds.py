"""Choose our kind for each of the log's event names."""

from dataclasses import dataclass

from afterclick.config.data import QUESTION
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.data.quoting import literal
from afterclick.data.read.names import plain_name
from afterclick.data.read.usual_names import KINDS, PAGE_VIEWS, VIEWS
from afterclick.data.read.values import event_name
from afterclick.data.starter.columns import Choices, cell_of
from afterclick.data.starter.sample import Sample

MAX_EVENT_NAMES = 200


@dataclass(frozen=True)
class Meaning:
    kind: str  # or "ignore", or QUESTION
    reason: str = ""


def choose_kinds(sample: Sample, chosen: Choices) -> dict[str, Meaning]:
    """For each name in the log, commonest first. What the config already says stays."""
    name, item = event_name(cell_of(sample, chosen, "event")), cell_of(sample, chosen, "item_id")
    with_items: dict[str, int] = dict(
        sample.space.rows(f"""
            SELECT {name} AS name, count({item}) FROM sample WHERE name IS NOT NULL
            GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MAX_EVENT_NAMES}""")
    )
    given: dict[str, str] = {
        n.strip().lower(): kind for kind, names in sample.data.event_names.items() for n in names
    }
    meanings: dict[str, Meaning] = {}
    for text, items in with_items.items():
        kind = given.get(text) or next((k for k, names in KINDS.items() if plain_name(text) in names), None)
        if kind is None and not items and any(with_items.values()):
            meanings[text] = Meaning("ignore", f"{text} never has an item")
        elif kind is None and plain_name(text) in PAGE_VIEWS:
            meanings[text] = Meaning("click", f"{text} opens an item's page")
        elif kind is not None or plain_name(text) not in VIEWS:
            meanings[text] = Meaning(kind or given.get("*", QUESTION))
    for text in (text for text in with_items if text not in meanings):
        meanings[text] = _view(sample, chosen, text, {meaning.kind for meaning in meanings.values()})
    clicks = [text for text, meaning in meanings.items() if meaning.kind == "click"]
    if len(clicks) > 1:
        meanings[clicks[-1]] = Meaning("click", "where two of these tell of one click, it counts once")
    return {text: meanings[text] for text in with_items}


def is_plain(text: str, meaning: Meaning) -> bool:
    """Our own name for a kind needs no line in the config."""
    return text == meaning.kind and text in EVENT_KINDS and not meaning.reason


def _view(sample: Sample, chosen: Choices, text: str, others: set[str]) -> Meaning:
    """A view is of an item's page, which is a click, or of a list, which is an impression."""
    if "impression" in others or "impressions" in chosen:
        return Meaning("click", f"the log has impressions too, so {text} opens an item's page")
    user, time, request, item, event = (
        cell_of(sample, chosen, ours) for ours in ("user_id", "timestamp", "request_id", "item_id", "event")
    )
    in_lists = sample.space.value(f"""
        SELECT sum(items) FILTER (items > 1) / sum(items) FROM (
            SELECT sum(if(prefix(item, '['), 2, 1)) AS items FROM (
                SELECT DISTINCT {user} AS visitor, coalesce({request}, {time}) AS list, {item} AS item
                FROM sample WHERE {event_name(event)} = {literal(text)})
            GROUP BY visitor, list)""")
    if (in_lists or 0) > 0.8 and ("click" in others or "clicked" in chosen):
        return Meaning("impression", f"the log has clicks too, and each {text} comes in a list of items")
    if (in_lists or 0) < 0.2 and "click" not in others and "clicked" not in chosen:
        return Meaning("click", f"the log has no other clicks, and each {text} is of one item")
    return Meaning(
        QUESTION, f"{text} is an impression if the item was only shown, and a click if it was opened"
    )
