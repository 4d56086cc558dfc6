"""How an export's rows become events."""

from collections.abc import Sequence

from afterclick.clock import MINUTE
from afterclick.config.root import Config
from afterclick.data.columns import EVENT_COLUMNS
from afterclick.data.read.accounts import RowAccounts
from afterclick.data.read.columns import with_extras
from afterclick.data.read.lists import add_impressions, likely_separator, spread
from afterclick.data.read.reader import TableReader
from afterclick.data.read.values import event_name, kind_of
from afterclick.data.schema import ASSEMBLED_EVENTS, REFUNDS
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

SAME_CLICK_WINDOW = MINUTE
# Without an order_id, one user's purchases at one instant are an order.
ORDER = "coalesce('#' || order_id, concat(user_id, '@', epoch_us(timestamp)))"

_EVENTS = [column for column in EVENT_COLUMNS.values() if column.reaches != "reader"]
_PARTS = [column for column in EVENT_COLUMNS.values() if column.reaches == "reader"]
_OF_A_REQUEST = ("timestamp", "user_id", "customer_id", "personalise", "request_id", "trigger_id", "scenario")


def context_columns(config: Config) -> list[str]:
    """The config's own columns of the events."""
    ours = ("scenario", *(column.name for column in _EVENTS if column.reaches == "log"))
    names = [name for name in dict.fromkeys(config.features.context_columns) if name not in ours]
    for name in names:
        if name.lower() in (*(c.name for c in _EVENTS), *ASSEMBLED_EVENTS.names) or name.startswith("_"):
            raise InputError(f"features.context_columns cannot hold {name!r}: afterclick uses that name.")
    return names


def read_events(space: Workspace, config: Config, accounts: RowAccounts) -> None:
    """Fill `events`."""
    data, context = config.data, context_columns(config)
    parts = [column for column in _PARTS if column.name not in map(str.lower, context)]
    # A category must be what the server will be sent, so no word in it stands for a missing one.
    columns = with_extras([*_EVENTS, *parts], context, config.features.types("context"), verbatim=True)
    reader = TableReader(space, "events", columns, data, accounts)
    others = {"item_id": data.items, "user_id": data.users}
    reader.stage(
        data.events, context, [name for name, table in others.items() if table and name not in table.columns]
    )
    parse_events(reader, context)

    if data.list_separator is None and (found := likely_separator(space, "SELECT item_id AS id FROM events")):
        raise InputError(
            f"Item ids such as {found[1][:80]!r} look like lists of other ids. "
            f'Set data.list_separator to "{found[0]}" to make one event of each, or to "" if they are ids.'
        )
    if "click" in data.event_names:
        reader.account.ignore("second names of one click", _drop_second_names(space))
    add_values(reader)
    if "personalise" in _given_parts(reader):
        space.run("UPDATE events SET user_id = NULL, customer_id = NULL WHERE NOT personalise")
    for column in parts:
        space.run(f"ALTER TABLE events DROP {column.text}")


def parse_events(reader: TableReader, context: Sequence[str] = (), carry: Sequence[str] = ()) -> None:
    """Turn the staged rows into `events`. Where the config names clicks, `_name` tells their names apart."""
    for column in _EVENTS:
        if column.required:
            reader.add(column)
    names, given = reader.reading.event_names, _given_parts(reader)
    kind = kind_of("event", reader.reading)
    if "ignore" in names:
        reader.ignore(event_name("event"), f"{kind} = 'ignore'")
    spread(reader)
    reader.drop_placeholders()
    if "time_of_day" in given:
        _join_date_and_time(reader)
    reader.fill_within("order_id", ("timestamp", "user_id", "customer_id"))
    if "impressions" in given:
        add_impressions(reader, keep=(*_OF_A_REQUEST, *context))
    name = f"CASE WHEN {kind} = 'click' THEN hash({event_name('event')}) END AS _name"
    reader.finish(
        using=[f"coalesce({kind} = 'refund', false) AS _refund"],
        rules=_rules(reader),
        carry=[*carry, name] if "click" in names else carry,
    )


def _given_parts(reader: TableReader) -> list[str]:
    return [column.name for column in _PARTS if reader.present.get(column.name) is column]


def set_refunds_apart(space: Workspace) -> None:
    """Move them from `events` to `refunds`."""
    space.run(f"""
        CREATE TABLE refunds AS SELECT {", ".join(REFUNDS.names)} FROM events WHERE event = 'refund';
        DELETE FROM events WHERE event = 'refund'""")


def _join_date_and_time(reader: TableReader) -> None:
    date, files = (
        reader.present["timestamp"],
        [n for n, f in enumerate(reader.files) if "time_of_day" in f.headers],
    )
    day = f"regexp_replace(coalesce(timestamp, {date.twin}::DATE::VARCHAR), '[T ]0?0:00(:00(\\.0+)?)?$', '')"
    # As a number, 09:14:36 is 91436.
    clock = r"""CASE WHEN time_of_day ~ '\d{5,6}'
        THEN regexp_replace(lpad(time_of_day, 6, '0'), '(..)(..)(..)', '\1:\2:\3') ELSE time_of_day END"""
    reader.space.run(
        f"UPDATE staged SET timestamp = {day} || ' ' || {clock}, {date.twin} = NULL WHERE _file IN {files}"
    )


def _rules(reader: TableReader) -> dict[str, str]:
    """A refund may be written as a negative amount. What a row gave for a whole list is split among it."""
    rules = {}
    for column in reader.present.values():
        if column.kind == "amount":
            whole = column.name in ("value", "revenue")
            shares = f"if(_shared_{column.name}, _parts, 1)" if whole else "1"
            rules[column.name] = f"if(_refund, abs($value), $value) / {shares}"
    if "event_id" in reader.present:
        rules["event_id"] = "CASE WHEN _place > 1 THEN $value || '#' || _place ELSE $value END"
    return rules


def _drop_second_names(space: Workspace) -> int:
    """Trackers report one click twice, as GA4's select_item and then view_item.

    In a burst of one user's clicks on one item, the nth of each name are one. The one with a request stays.
    """
    dropped = 0
    if space.value("SELECT min(_name) <> max(_name) FROM events"):
        dropped = space.value(f"""
            DELETE FROM events WHERE rowid IN (
                WITH clicks AS (
                    SELECT rowid AS row, user_id, item_id, request_id, timestamp, _name,
                        hash(events) AS content,
                        epoch_us(timestamp) - epoch_us(lag(timestamp) OVER visit) AS pause
                    FROM events WHERE _name IS NOT NULL AND user_id IS NOT NULL
                    WINDOW visit AS (PARTITION BY user_id, item_id ORDER BY timestamp, _name)
                ), bursts AS (
                    SELECT *, count(*) FILTER (pause > {SAME_CLICK_WINDOW}) OVER (
                        PARTITION BY user_id, item_id ORDER BY timestamp) AS burst
                    FROM clicks
                ), turns AS (
                    SELECT *, row_number() OVER (
                        PARTITION BY user_id, item_id, burst, _name ORDER BY timestamp, content) AS turn
                    FROM bursts
                )
                SELECT row FROM turns
                WINDOW pair AS (
                    PARTITION BY user_id, item_id, burst, turn
                    ORDER BY request_id IS NULL, timestamp, content)
                QUALIFY row_number() OVER pair > 1
                    AND (request_id IS NULL OR request_id = first(request_id) OVER pair))""")
    space.run("ALTER TABLE events DROP _name")
    return dropped


def add_values(reader: TableReader, order: str = ORDER) -> None:
    """A line without a value has its price times its quantity, or else an even share of its order's total."""
    space, given = reader.space, _given_parts(reader)
    if "unit_price" in given:
        quantity = "coalesce(quantity, 1)" if "quantity" in given else "1"
        space.run(f"""
            UPDATE events SET value = unit_price * {quantity}
            WHERE value IS NULL AND event IN ('purchase', 'refund') AND isfinite(unit_price * {quantity})""")
    if "order_total" in given:
        # Lines that were sent twice will be dropped, so they take no share.
        space.run(f"""
            UPDATE events SET value = share FROM (
                SELECT event, {order} AS basket, max(order_total)
                    / count(DISTINCT coalesce(event_id || '/' || item_id, rowid::VARCHAR)) AS share
                FROM events WHERE event IN ('purchase', 'refund') GROUP BY 1, 2 HAVING count(value) = 0
            ) AS orders WHERE events.event = orders.event AND {order} = basket""")
