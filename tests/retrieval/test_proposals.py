from collections import Counter

import numpy as np
import pytest

from afterclick.retrieval.proposals import Proposals

ITEMS, REQUESTS = 300, 25


def random_proposals(seed):
    """With repeated items, row 0, requests without any, and shares of very different sizes."""
    random = np.random.default_rng(seed)
    offsets = np.cumsum([0, *random.choice([0, 1, 8, 400], REQUESTS)])
    return Proposals.of(offsets, random.integers(ITEMS, size=offsets[-1]), random.random(offsets[-1]) ** 8)


def totals(*parts):
    sums = [Counter() for _ in range(REQUESTS)]
    for offsets, rows, shares in parts:
        for request in range(REQUESTS):
            for at in range(offsets[request], offsets[request + 1]):
                sums[request][int(rows[at])] += float(shares[at])
    return sums


def test_joining_keeps_each_requests_totals():
    parts = [random_proposals(seed) for seed in range(3)]
    assert totals(Proposals.joined(parts)) == totals(*parts)


@pytest.mark.parametrize("count", [1, 10, 500])
def test_the_best_are_the_allowed_items_with_the_largest_totals(count):
    proposals, random = random_proposals(count), np.random.default_rng(2)
    allowed, excluded = random.random(ITEMS) < 0.7, random.integers(ITEMS, size=(REQUESTS, 6))

    best, shares = proposals.best(count, allowed, excluded)

    for found, own, sums, triggers in zip(best.tolist(), shares, totals(proposals), excluded, strict=True):
        expected = [row for row, _ in sums.most_common() if row and allowed[row] and row not in triggers]
        assert found == (expected + [0] * count)[:count]
        assert own == pytest.approx([sums[row] if row else 0 for row in found], rel=1e-4)
