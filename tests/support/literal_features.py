"""Every dense feature again, as a slow and literal reading of a list of events."""

import math
from collections import Counter
from functools import cache

from afterclick.clock import DAY, HOUR, MINUTE, SECOND
from tests.support.logs import CATALOGUE, SPEC, counted, known_at

NAN = math.nan
ITEMS = {row["item_id"]: row for row in CATALOGUE}
WINDOWS = {"latest": SPEC.refresh, "30m": 30 * MINUTE, "3h": 3 * HOUR, "1d": DAY, "ever": math.inf}


def fact(item, name):
    return ITEMS[item][name] if item else None


def ratio(top, bottom):
    return NAN if top is None or bottom is None else top / bottom


def smoothed(events, prior):
    """The click rate of these events, after a prior that is worth two clicks."""
    shown = sum(e["event"] == "impression" for e in events)
    return (sum(e["is_attributed"] for e in events) + 2) / (shown + 2 / prior)


def of_kind(events, *kinds):
    return [e for e in events if e["event"] in kinds]


class Log:
    def __init__(self, events):
        self.events = events
        self.trigger_of = cache(self._trigger_of)
        self.counted = [e | {"trigger": self.trigger_of(e.get("request_id"))} for e in counted(events)]

    def own(self, user, kind, now):
        known = [e for e in of_kind(self.events, kind) if user and e["user_id"] == user and known_at(e) < now]
        return sorted(known, key=lambda e: (known_at(e), e["timestamp"], e["item_id"]))

    def latest(self, user, kind, now):
        kept = 128 if kind in ("impression", "click") else 16
        return sorted(self.own(user, kind, now)[-kept:], key=lambda e: e["timestamp"])

    def _trigger_of(self, request_id):
        if request_id is None:
            return None
        shown = next(e for e in of_kind(self.events, "impression") if e["request_id"] == request_id)
        clicks = self.latest(shown["user_id"], "click", shown["timestamp"])
        is_recent = clicks and shown["timestamp"] - clicks[-1]["timestamp"] <= SPEC.trigger_window
        return shown["trigger_id"] or (clicks[-1]["item_id"] if is_recent else None)

    def links(self, until):
        """Each as its first item, its second and their distance. A click is linked when it is counted."""
        by_user, links = {}, []
        for click in of_kind(self.counted, "click"):
            if click["user_id"] and click["counted_at"] < until:
                own = by_user.setdefault(click["user_id"], [])
                place = sum(e["timestamp"] <= click["timestamp"] for e in own)
                own.insert(place, click)
                for other in range(max(0, place - 4), min(len(own), place + 5)):
                    if other != place:
                        first, second = sorted([place, other])
                        links.append((own[first]["item_id"], own[second]["item_id"], second - first))
        return links


class Request:
    def __init__(self, log, request_id, user, now):
        self.log, self.user, self.now, self.trigger = log, user, now, log.trigger_of(request_id)
        self.as_of = (now - SPEC.refresh // 10) // SPEC.refresh * SPEC.refresh
        self.held = [e for e in log.counted if e["counted_at"] < self.as_of and not e.get("is_return")]
        attributed = sum(e["is_attributed"] for e in self.held)
        self.shop_rate = (attributed + 1) / (len(of_kind(self.held, "impression")) + 10)
        self.links = log.links(self.as_of)

        self.shown, clicks = log.latest(user, "impression", now), log.latest(user, "click", now)
        self.racing = 0
        while clicks and clicks[-1]["item_id"] == self.trigger:
            clicks, self.racing = clicks[:-1], self.racing + 1
        self.clicks = clicks[-100:]

    def within(self, window):
        return [e for e in self.held if e["counted_at"] >= self.as_of - window]

    def age(self, events):
        return (self.now - events[-1]["timestamp"]) / SECOND if events else NAN

    def features(self):
        now, shown, clicks = self.now, self.shown, self.clicks
        ever = Counter(
            {k: len(self.log.own(self.user, k, now)) for k in ("impression", "click", "cart", "purchase")}
        )
        all_clicks = ever["click"] - self.racing + bool(self.trigger)
        trigger_shown = [e for e in shown if e["item_id"] == self.trigger]

        def since(events, instant):
            return sum(e["timestamp"] >= instant for e in events)

        def recent_rate(impressions):
            if not shown:
                return NAN
            start = shown[-impressions:][0]["timestamp"]
            on_trigger = since(trigger_shown, start) > 0
            return (since(clicks, start) + on_trigger + 0.5) / (since(shown, start) + 1)

        pairs = [(fact(self.log.trigger_of(e.get("request_id")), "category"), e) for e in clicks]
        alike = [category == fact(e["item_id"], "category") for category, e in pairs if category]
        return {
            "has_trigger": bool(self.trigger),
            "trigger_links": sum(start == self.trigger for start, _, _ in self.links),
            "trigger_shown_age": self.age(trigger_shown),
            "shown_since_trigger": since(shown, trigger_shown[-1]["timestamp"] + 1) if trigger_shown else NAN,
            "user_clicks": all_clicks,
            "user_impressions": ever["impression"],
            "user_conversions": ever["cart"] + ever["purchase"],
            "user_click_rate": (all_clicks + 1) / (ever["impression"] + 3) if shown else NAN,
            "rate_last_5": recent_rate(5),
            "rate_last_25": recent_rate(25),
            "last_click_age": self.age(clicks),
            "last_shown_age": self.age(shown),
            "last_list_size": since(shown, shown[-1]["timestamp"]) if shown else 0,
            "clicks_30m": since(clicks, now - 30 * MINUTE),
            "clicks_1d": since(clicks, now - DAY),
            "shown_30m": since(shown, now - 30 * MINUTE),
            "shown_1d": since(shown, now - DAY),
            "same_attribute_share": (sum(alike) + 0.5) / (len(alike) + 1) if alike else NAN,
            "hour_of_day": now % DAY / HOUR,
            "crowd_impressions": len(of_kind(self.within(30 * MINUTE), "impression")),
            "crowd_click_rate": smoothed(self.within(3 * HOUR), self.shop_rate) / self.shop_rate,
        }

    def features_of(self, item):
        return self._across_users(item) | self._beside_trigger(item) | self._graph(item) | self._own(item)

    def _like(self, events, item, name):
        return [e for e in events if fact(item, name) and fact(e["item_id"], name) == fact(item, name)]

    def _across_users(self, item):
        found, rate = {}, self.shop_rate
        for suffix, window in WINDOWS.items():
            everything = self.within(window)
            own, prior = self._like(everything, item, "item_id"), smoothed(everything, rate)
            for kind in ("impression", "click"):
                found[f"{kind}_share_{suffix}"] = len(of_kind(own, kind)) / (
                    len(of_kind(everything, kind)) + 1
                )
            found[f"click_rate_{suffix}"] = smoothed(own, prior) / prior
        for days in (7, 30):
            clicks = of_kind(self.within(self.as_of % DAY + days * DAY), "click")
            found[f"click_share_{days}d"] = len(self._like(clicks, item, "item_id")) / (len(clicks) + 1)
        own = self._like(self.held, item, "item_id")
        ages = [(self.as_of - (e["counted_at"] // SPEC.refresh + 1) * SPEC.refresh) / SECOND for e in own]
        return found | {
            "impressions": len(of_kind(own, "impression")),
            "item_age": max(ages, default=NAN),
            "item_idle": min(ages, default=NAN),
            "conversion_rate": len(of_kind(own, "cart", "purchase")) / (len(of_kind(own, "click")) + 10),
            "price": fact(item, "price"),
            "attribute_click_rate": smoothed(self._like(self.held, item, "category"), rate) / rate,
            "brand_click_rate": smoothed(self._like(self.held, item, "brand"), rate) / rate,
        }

    def _same(self, item, name):
        return fact(item, name) is not None and fact(item, name) == fact(self.trigger, name)

    def _beside_trigger(self, item):
        own, rate = self._like(self.held, item, "item_id"), self.shop_rate
        usual = smoothed(self.held, rate)
        own_rate = smoothed(own, usual) / usual * rate
        under_trigger = [e for e in own if self.trigger and e["trigger"] == self.trigger]
        under_like = [
            e for e in self._like(self.held, item, "category") if self._same(e["trigger"], "category")
        ]
        return {
            "is_trigger": item == self.trigger,
            "same_attribute": self._same(item, "category"),
            "same_brand": self._same(item, "brand"),
            "price_to_trigger": ratio(fact(item, "price"), fact(self.trigger, "price")),
            "pair_impressions": len(of_kind(under_trigger, "impression")),
            "pair_click_rate": smoothed(under_trigger, own_rate) / own_rate,
            "attribute_pair_click_rate": smoothed(under_like, rate) / rate,
        }

    def _graph(self, item):
        links, trigger, clicks = self.links, self.trigger, of_kind(self.held, "click")
        click_share = len(self._like(clicks, item, "item_id")) / (len(clicks) + 1) + 1e-9

        def share(ends):
            return ends.count(item) / (len(ends) + 10)

        def after(source):
            return [end for start, end, _ in links if start == source]

        def before(source):
            return [start for start, end, _ in links if end == source]

        def after_attribute(source):
            category = fact(source, "category")
            return [end for start, end, _ in links if category and fact(start, "category") == category]

        def lift(source):
            return (after(source).count(item) / click_share + 10) / (len(after(source)) + 10)

        history = [e["item_id"] for e in self.clicks[-SPEC.history :]][::-1]
        weights = [0.7**back for back in range(len(history))]

        def mean(value):
            return sum(w * value(click) for w, click in zip(weights, history, strict=True)) / (
                sum(weights) or 1
            )

        categories = [fact(end, "category") or "none" for end in after_attribute(trigger)]
        return {
            "links": after(trigger).count(item),
            "transition": share(after(trigger)),
            "transition_lift": lift(trigger),
            "adjacent": share([end for start, end, distance in links if start == trigger and distance == 1]),
            "reversed": share(before(trigger)),
            "complementary": categories.count(fact(item, "category")) / (len(categories) + 10),
            "popularity": share(after_attribute(trigger)),
            "last_transition": share(after(history[0])) if history else 0,
            "history_transition": mean(lambda click: share(after(click))),
            "history_reversed": mean(lambda click: share(before(click))),
            "history_lift": sum(math.log(lift(click)) for click in history) / len(history)
            if history
            else NAN,
            "history_popularity": mean(lambda click: share(after_attribute(click))),
        }

    def _own(self, item):
        shown, clicks = self.shown, self.clicks
        converted = [e for kind in ("cart", "purchase") for e in self.log.latest(self.user, kind, self.now)]

        def like(events, name="item_id"):
            return self._like(events, item, name)

        def instants_after(event, events):
            return len({e["timestamp"] for e in events if e["timestamp"] > event["timestamp"]})

        expected = len(like(shown, "category")) * (len(clicks) + 1) / (len(shown) + 3)
        prices = [fact(e["item_id"], "price") for e in clicks]
        return {
            "times_clicked": len(like(clicks)),
            "click_age": self.age(like(clicks)),
            "clicks_since": instants_after(like(clicks)[-1], clicks) if like(clicks) else NAN,
            "times_shown": len(like(shown)),
            "shown_age": self.age(like(shown)),
            "lists_since": instants_after(like(shown)[-1], shown) if like(shown) else NAN,
            "times_converted": len(like(converted)),
            "times_bought": len(like(of_kind(converted, "purchase"))),
            "bought_age": self.age(like(of_kind(converted, "purchase"))),
            "attribute_clicks": len(like(clicks, "category")) / (len(clicks) + 1),
            "attribute_recent_clicks": sum(
                0.7 ** instants_after(e, clicks) for e in like(clicks, "category")
            ),
            "attribute_shown": len(like(shown, "category")),
            "own_attribute_rate": (len(like(clicks, "category")) + self._same(item, "category") + 1)
            / (expected + 1),
            "brand_clicks": len(like(clicks, "brand")),
            "brand_shown": len(like(shown, "brand")),
            "price_to_history": fact(item, "price") * len(prices) / sum(prices) if prices else NAN,
        }
