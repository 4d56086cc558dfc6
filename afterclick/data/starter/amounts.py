"""Choose what gives the value of a purchase. A wrong choice would only show in the sum."""

from afterclick.data.quoting import literals
from afterclick.data.read.names import endings, plain_name
from afterclick.data.read.usual_names import COLUMNS, LINE_VALUES
from afterclick.data.read.values import event_name
from afterclick.data.starter.columns import Choices, cell_of, same_field
from afterclick.data.starter.kinds import Meaning
from afterclick.data.starter.sample import Choice, Sample


def choose_amounts(sample: Sample, chosen: Choices, kinds: dict[str, Meaning]) -> Choices:
    def rows_of(*wanted: str) -> str:
        if not kinds:  # a log of one kind, which the user names
            return str((sample.data.event or ("click" if "clicked" in chosen else "purchase")) in wanted)
        names = literals(["", *(name for name, meaning in kinds.items() if meaning.kind in wanted)])
        return f"{event_name(cell_of(sample, chosen, 'event'))} IN {names}"

    bought, browsed = rows_of("purchase"), rows_of("impression", "click")
    amounts = [h for h in sample.named(COLUMNS["value"]) if sample.count(f"{bought} AND {_paid(sample, h)}")]
    found: Choices = {}
    if not {"value", "unit_price", "order_total"} & set(chosen):
        found = _value(sample, chosen, amounts, bought, browsed)
    paid = [
        header
        for ours in ("value", "order_total")
        for header in (found | chosen).get(ours, Choice(())).headers
    ]
    for header in (header for header in amounts if endings(header)[-1] == "revenue"):
        # A log that has both of our names means them as we do.
        is_ours = header not in paid and "value" in map(plain_name, paid)
        if header in paid or not (is_ours or sample.count(f"{browsed} AND {_paid(sample, header)}")):
            found["revenue"] = Choice((), f"ours is what an advertiser pays, and {header} is on purchases")
    return found


def _paid(sample: Sample, header: str) -> str:
    return f"regexp_matches({sample.cell(header)}, '[1-9]')"


def _value(sample: Sample, chosen: Choices, amounts: list[str], bought: str, browsed: str) -> Choices:
    totals = [header for header in amounts if _is_a_total(sample, chosen, header, bought)]
    lines = [header for header in amounts if header not in totals]
    prices, quantities = (
        [h for h in sample.named(COLUMNS[ours]) if sample.count(f"{bought} AND {sample.cell(h)} IS NOT NULL")]
        for ours in ("unit_price", "quantity")
    )
    found: Choices = {}
    if any(endings(header)[-1] == "value" for header in totals):
        found["value"] = Choice((), "the log's value is a whole order's")
    beside = f"{totals[0]} is a whole order's, but this is each line's" if totals else ""
    if clear := [header for header in lines if endings(header)[-1] in LINE_VALUES]:
        return {"value": Choice((clear[0],), beside)}
    for header in lines:
        cell = sample.cell(header)
        rivals = [h for h in lines if sample.count(f"{bought} AND {sample.cell(h)} <> {cell}")]
        whole = sample.share(f"{cell} ~ '\\d\\d?'", f"{bought} AND {cell} IS NOT NULL") == 1
        may_count = plain_name(header) == "amount" and whole and bool(prices) and not quantities
        if rivals or may_count or sample.count(f"{browsed} AND {_paid(sample, header)}"):
            question = (
                f"Is {' or '.join([header, *rivals])} what was paid for each line? Write null if none is."
            )
            return {"value": Choice((header, *rivals), question, is_question=True)}
        return {"value": Choice((header,), beside or "only purchases have it, so it is what was paid")}
    if prices and (quantities or not totals):
        found["unit_price"] = Choice(same_field(prices), "no column has each line's value")
        return found | ({"quantity": Choice(same_field(quantities))} if quantities else {})
    if totals:
        found["order_total"] = Choice((totals[0],), "it is the same for a whole order, whose lines share it")
    return found


def _is_a_total(sample: Sample, chosen: Choices, header: str, bought: str) -> bool:
    """Each order of several items has one value of it, and orders differ."""
    order, user, time, item = (
        cell_of(sample, chosen, c) for c in ("order_id", "user_id", "timestamp", "item_id")
    )
    cell = sample.cell(header)
    return bool(
        sample.space.value(f"""
            SELECT avg((amounts = 1)::INTEGER) > 0.95 AND count(DISTINCT amount) > 1 FROM (
                SELECT count(DISTINCT {cell}) + count(*) FILTER (prefix({cell}, '[')) AS amounts,
                    min({cell}) AS amount
                FROM sample WHERE {bought} GROUP BY coalesce({order}, {user} || '@' || {time}, rowid::VARCHAR)
                HAVING (count(DISTINCT {item}) > 1 OR bool_or(prefix({item}, '['))) AND amounts > 0)""")
    )
