"""Choose the log's column for each of ours."""

from afterclick.data.read.lists import likely_separator
from afterclick.data.read.names import endings, plain_name
from afterclick.data.read.usual_names import ACCOUNTS, COLUMNS, VISITORS
from afterclick.data.starter.sample import Choice, Sample

_BY_NAME = ("event", "trigger_id", "event_id", "order_id", "position", "scenario", "clicked")
_CLOCK = r"\d\d?:\d\d.*"
_DATE = r"(\d{8}|\d+[-./]\d+[-./]\d+|\d+[- ]\pL+[- ]\d+)([T ]0?0:00(:00)?)?"

Choices = dict[str, Choice]


def choose_columns(sample: Sample) -> Choices:
    """All but the amounts, which depend on what the events are. What the config already maps stays."""
    given = {ours: Choice(theirs or (), "as you set it") for ours, theirs in sample.mapping.items()}
    chosen = _time(sample) | _user(sample) | _item(sample)
    for ours in (*_BY_NAME, "category", "brand", "price"):
        chosen |= _by_name(sample, ours)
    for header in sample.named(COLUMNS["impressions"])[:1]:
        if sample.count(f"regexp_matches({sample.cell(header)}, '\\||^\\[')"):
            chosen["impressions"] = Choice((header,), "it lists items, so each becomes an impression")
    chosen |= given
    if "request_id" not in given:
        chosen = _request(sample, chosen) | chosen
    if "timestamp" in given and "time_of_day" not in given and chosen.get("time_of_day"):
        date = sample.cell(*given["timestamp"].headers)
        if not _mostly(sample, date, _DATE):
            del chosen["time_of_day"]
    return chosen


def cell_of(sample: Sample, chosen: Choices, ours: str) -> str:
    choice = chosen.get(ours)
    return sample.cell(*(choice.headers if choice else ()))


def list_separator(sample: Sample, chosen: Choices) -> tuple[str, str] | None:
    return likely_separator(sample.space, f"SELECT {cell_of(sample, chosen, 'item_id')} AS id FROM sample")


def same_field(headers: list[str]) -> tuple[str, ...]:
    """The first header. Segment has a nested field both by itself and in a list, so those count too."""
    first = headers[0]
    return tuple(
        h
        for h in headers
        if h == first or ("." in first and "." in h and endings(h)[-1] == endings(first)[-1])
    )


def _by_name(sample: Sample, ours: str) -> Choices:
    headers = sample.named(COLUMNS[ours])
    # A nested type or category is as likely to be a page's or a list's.
    if ours in ("event", "category", "brand", "price", "clicked"):
        headers = [header for header in headers if endings(header)[0] in COLUMNS[ours]]
    if not headers:
        return {}
    is_segment = ours == "event" and headers[0] == "event" and "type" in headers
    if is_segment and sample.count(_only(sample, "type", "event")):
        return {ours: Choice(("event", "type"), "rows without an event have a type")}
    return {ours: Choice(same_field(headers))}


def _mostly(sample: Sample, cell: str, pattern: str) -> bool:
    return sample.share(f"regexp_full_match({cell}, '{pattern}')", f"{cell} IS NOT NULL") > 0.9


def _time(sample: Sample) -> Choices:
    times = sample.named(COLUMNS["timestamp"])
    dates = [header for header in times if _mostly(sample, sample.cell(header), _DATE)]
    pattern = _CLOCK + (r"|\d{1,6}" if dates else "")
    clocks = [h for h in sample.named(COLUMNS["time_of_day"]) if _mostly(sample, sample.cell(h), pattern)]
    if whole := [header for header in times if header not in (*dates, *clocks)]:
        return {"timestamp": Choice((whole[0],))}
    if not dates:
        return {"timestamp": Choice((), "Which column holds the time?", is_question=True)}
    chosen = {"timestamp": Choice((dates[0],), "it holds only a date")}
    return chosen | ({"time_of_day": Choice((clocks[0],), "it holds the rest of the time")} if clocks else {})


def _user(sample: Sample) -> Choices:
    """The visitor is the user, because an account is known only after a login."""
    headers = sample.named(COLUMNS["user_id"])
    visitor, account = (next(iter(sample.named(names)), None) for names in (VISITORS, ACCOUNTS))
    if not headers:
        return {
            "user_id": Choice(
                (), "Which column names the visitor? Write null if none does.", is_question=True
            )
        }
    if visitor is None and account is not None:
        others = [
            h for h in headers if h != account and sample.share(_only(sample, h, account), "true") > 0.2
        ]
        if others:
            question = f"{account} is often empty where {others[0]} is not. Which one names the visitor?"
            return {"user_id": Choice((account, others[0]), question, is_question=True)}
    if visitor is None or account is None:
        return {"user_id": Choice((visitor or account or headers[0],))}
    lone_visitors, lone_accounts = (
        sample.count(_only(sample, *p)) for p in ((visitor, account), (account, visitor))
    )
    customer = {"customer_id": Choice((account,), "the account, where it is known")}
    if lone_visitors > lone_accounts:
        reason = f"{account} is empty in {lone_visitors:,} rows that have {visitor}, as it is before a login"
        return {"user_id": Choice((visitor, account) if lone_accounts else (visitor,), reason)} | customer
    if lone_accounts:
        return {
            "user_id": Choice(
                (account, visitor) if lone_visitors else (account,), f"{visitor} is empty more often"
            )
        }
    a, b = sample.cell(visitor), sample.cell(account)
    if sample.space.value(f"""
        SELECT count(DISTINCT ({a}, {b})) = least(count(DISTINCT {a}), count(DISTINCT {b}))
        FROM sample WHERE {a} IS NOT NULL"""):
        return {"user_id": Choice((visitor,), f"it and {account} name the same people")} | customer
    question = (
        f"Both {visitor} and {account} are always filled. Which one will you send as user_id when serving?"
    )
    return {"user_id": Choice((visitor, account), question, is_question=True)}


def _only(sample: Sample, filled: str, empty: str) -> str:
    return f"{sample.cell(filled)} IS NOT NULL AND {sample.cell(empty)} IS NULL"


def _item(sample: Sample) -> Choices:
    headers = sample.named(COLUMNS["item_id"])
    if not headers:
        return {"item_id": Choice((), "Which column names the item?", is_question=True)}
    first, cell = same_field(headers), sample.cell(*same_field(headers))
    reason = ""
    for other in (header for header in headers if header not in first):
        if not sample.count(f"{sample.cell(other)} IS NOT NULL AND {cell} IS NULL"):
            reason = f"{other} may name the item too; use the ids that your catalogue has"
        elif not sample.count(f"{sample.cell(other)} IS NOT NULL AND {cell} IS NOT NULL"):
            first, reason = (*first, other), "each row has only one of them"
        elif sample.share(f"{cell} IS NULL", f"{sample.cell(other)} IS NOT NULL") > 0.01:
            question = f"{first[0]} is empty in rows that have {other}. Which one names the item?"
            return {"item_id": Choice((first[0], other), question, is_question=True)}
    return {"item_id": Choice(first, reason)}


def _request(sample: Sample, chosen: Choices) -> Choices:
    """A list's id names one showing of it, or the widget that shows it to everyone."""
    user, time, item, event = (
        cell_of(sample, chosen, ours) for ours in ("user_id", "timestamp", "item_id", "event")
    )
    found: Choices = {}
    for header in sample.named(COLUMNS["request_id"]):
        cell = sample.cell(header)
        ids, users, shared, reshown = sample.space.row(f"""
            SELECT count(*), (SELECT count(DISTINCT {user}) FROM sample), count(*) FILTER (users > 1),
                (SELECT coalesce(avg((times > 1)::INTEGER), 0) FROM (
                    SELECT count(DISTINCT {time}) AS times FROM sample WHERE {cell} IS NOT NULL
                    GROUP BY {cell}, {user}, {item}, {event}))
            FROM (
                SELECT count(DISTINCT {user}) AS users FROM sample WHERE {cell} IS NOT NULL
                GROUP BY {cell})""")
        is_list = "list" in plain_name(header)
        if 2 * shared > ids and 2 * ids <= users and (is_list or reshown > 0.02):
            reason = (
                f"{users:,} users share {ids:,} values of {header}, so it names a widget and not a request"
            )
            found |= {"request_id": Choice((), reason)} if plain_name(header) == "requestid" else {}
            found.setdefault("scenario", Choice((header,), reason))
        elif not is_list or (10 * shared <= ids and reshown <= 0.02):
            reason = (
                f"each {header} belongs to one user, so it names one showing of a list" if is_list else ""
            )
            return found | {"request_id": Choice((header,), reason)}
        else:
            question = f"Does {header} name one showing of a list? Write null if it names a widget or a page."
            return found | {"request_id": Choice((header,), question, is_question=True)}
    return found
