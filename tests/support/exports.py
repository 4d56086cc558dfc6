"""One invented shop's visits, in the layout that each tool documents for its export."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from tests.support.files import START, Row

VISITS = 30
PRICES = {f"P{number}": 4.5 + number for number in range(8)}


class Step(NamedTuple):
    kind: str
    time: datetime
    visitor: str
    account: str | None
    items: dict[str, int]  # with their quantities
    order: str | None

    @property
    def total(self) -> float:
        return sum(PRICES[item] * quantity for item, quantity in self.items.items())


def steps() -> Iterator[Step]:
    """Each visit sees three items and opens one. Every third buys two, and the first order is refunded."""
    for visit in range(VISITS):
        first, second, third = (f"P{(visit + offset) % 8}" for offset in (0, 3, 5))
        actions = [("page", {}), ("list", dict.fromkeys((first, second, third), 1))]
        actions += [("select", {first: 1}), ("detail", {first: 1})]
        actions += [("cart", {first: 2}), ("order", {first: 2, second: 1})] * (visit % 3 == 0)
        actions += [("refund", {})] * (visit == 0)
        for number, (kind, items) in enumerate(actions):
            time = START + timedelta(hours=visit, seconds=5 * number)
            order = f"T{visit}" if kind in ("order", "refund") else None
            yield Step(kind, time, f"v{visit % 5}", "c1" if visit % 5 == 1 else None, items, order)


VALUE = sum(step.total for step in steps() if step.kind == "order")
REFUND = 3.25


def _name(step: Step, names: str) -> str:
    return dict(
        zip(("page", "list", "select", "detail", "cart", "order", "refund"), names.split(","), strict=True)
    )[step.kind]


def ga4(step: Step) -> Row:
    bought = step.kind == "order"
    return {
        "event_date": f"{step.time:%Y%m%d}",
        "event_timestamp": str(int(step.time.timestamp() * 1e6)),
        "event_name": _name(
            step, "page_view,view_item_list,select_item,view_item,add_to_cart,purchase,refund"
        ),
        "event_params": [{"key": "ga_session_id", "value": {"string_value": None, "int_value": "17"}}],
        "user_id": step.account,
        "user_pseudo_id": step.visitor,
        "device": {"category": "mobile"},
        "ecommerce": {
            "transaction_id": step.order or "(not set)",
            "purchase_revenue": step.total if bought else None,
            "refund_value": REFUND if step.kind == "refund" else None,
        },
        "items": [
            {
                "item_id": item,
                "item_name": f"Thing {item}",
                "item_brand": "(not set)",
                "item_category": "things",
                "price": PRICES[item],
                "quantity": str(quantity),
                "item_revenue": PRICES[item] * quantity if bought else None,
                "item_list_name": "Related" if step.kind in ("list", "select") else "(not set)",
                "item_list_index": str(place) if step.kind == "list" else "(not set)",
            }
            for place, (item, quantity) in enumerate(step.items.items(), 1)
        ],
    }


def segment(step: Step) -> Row:
    call: Row = {"messageId": f"m{step.time:%d%H%M%S}", "anonymousId": step.visitor, "userId": step.account}
    call |= {"timestamp": f"{step.time:%FT%T}.000Z", "context": {"page": {"url": "https://shop.example/"}}}
    if step.kind == "page":
        return call | {"type": "page", "properties": {"title": "Home"}}
    products = [
        {
            "product_id": item,
            "sku": f"S-{item}",
            "price": PRICES[item],
            "quantity": quantity,
            "position": place,
        }
        for place, (item, quantity) in enumerate(step.items.items(), 1)
    ]
    properties: dict[str, Any] = {
        "list": {"list_id": "related", "products": products},
        "order": {
            "order_id": step.order,
            "revenue": step.total,
            "total": step.total + 3,
            "products": products,
        },
        "refund": {"order_id": step.order, "total": REFUND},
    }
    names = ",Product List Viewed,Product Clicked,Product Viewed,Product Added,Order Completed,Order Refunded"
    own = properties.get(step.kind) or products[0] | {"value": step.total}
    return call | {"type": "track", "event": _name(step, names), "properties": own}


def snowplow(step: Step) -> Row:
    vendor = "com_snowplowanalytics_snowplow_ecommerce"
    row: Row = {"event_id": f"e{step.time:%d%H%M%S}", "derived_tstamp": f"{step.time:%F %T}.000"}
    row |= {"domain_userid": step.visitor, "user_id": step.account}
    if step.kind == "page":
        return row | {"event": "page_view", "event_name": "page_view"}
    action = _name(step, ",list_view,list_click,product_view,add_to_cart,transaction,refund")
    row |= {"event": "unstruct", "event_name": "snowplow_ecommerce_action"}
    row[f"unstruct_event_{vendor}_snowplow_ecommerce_action_1"] = {"type": action, "name": None}
    row[f"contexts_{vendor}_product_1"] = [
        {"id": item, "category": "things", "price": PRICES[item], "quantity": quantity, "currency": "EUR"}
        for item, quantity in step.items.items()
    ]
    if step.kind == "order":
        row[f"contexts_{vendor}_transaction_1"] = [{"transaction_id": step.order, "revenue": step.total}]
    if step.kind == "refund":
        row[f"contexts_{vendor}_refund_1"] = [{"transaction_id": step.order, "refund_amount": REFUND}]
    return row


def shopify_orders() -> Iterator[Row]:
    for step in (step for step in steps() if step.kind == "order"):
        head = {"Email": f"{step.visitor}@shop.example", "Total": step.total + 3, "Financial Status": "paid"}
        head["Created at"] = f"{step.time:%F %T} +0000"
        for item, quantity in step.items.items():
            line = {"Lineitem quantity": quantity, "Lineitem price": PRICES[item], "Lineitem sku": item}
            yield {"Name": f"#{step.order}", **head, **line}
            head = {}


def shopify_products() -> Iterator[Row]:
    """Each has two variants and a third image. The last is a draft."""
    for number in range(4):
        head = {
            "Title": f'Thing "{number}"',
            "Body (HTML)": "<p>Soft, warm.</p>\n<p>Blue.</p>",
            "Vendor": "Acme",
        }
        head |= {"Type": "things", "Published": "true", "Status": "draft" if number == 3 else "active"}
        for item in (f"P{2 * number}", f"P{2 * number + 1}"):
            variant = {"Option1 Value": item, "Variant SKU": item, "Variant Price": PRICES[item]}
            yield {
                "Handle": f"thing-{number}",
                **head,
                **variant,
                "Image Src": f"https://shop.example/{item}.jpg",
            }
            head = {}
        yield {"Handle": f"thing-{number}", "Image Src": "https://shop.example/more.jpg"}
