import numpy as np
import pytest

from afterclick.clock import DAY
from tests.support.retrieval import IDS, examples_of, planted_groups


def test_a_stage_has_what_was_known_strictly_before_its_end():
    examples = examples_of(orders=[IDS[:2], IDS[2:5], IDS[5:6], IDS[6:9]], instants=[10, 20, 20, 30])

    stage = examples.between(20, 30)

    assert (len(stage), stage.new_from, len(stage.seeds.clicks)) == (3, 1, 3)
    assert stage.targets.tolist() == examples.targets[:6].tolist()
    assert not len(examples.between(0, 10))


def test_freshness_halves_with_each_half_life():
    examples = examples_of(orders=[IDS[:1]] * 3, instants=[0, 10 * DAY, 20 * DAY])
    assert examples.freshness(10) == pytest.approx([0.25, 0.5, 1])


@pytest.mark.parametrize("fewest", [0, 1, 2])
def test_each_line_of_an_order_is_dealt_to_the_triggers_or_the_targets(fewest):
    examples = examples_of(orders=planted_groups(200, sizes=(1, 10)))
    chosen, sizes = examples.repeated(np.arange(200)), set()

    draw = examples.drawn(chosen, fewest, np.random.default_rng(0))

    for number, example in enumerate(chosen):
        lines = examples.targets[examples.offsets[example] : examples.offsets[example + 1]].tolist()
        triggers = np.trim_zeros(draw.seeds.triggers[number], "b").tolist()
        targets = draw.targets[draw.offsets[number] : draw.offsets[number + 1]].tolist()
        assert targets and sorted(triggers + targets) == sorted(lines)
        assert len(triggers) >= min(fewest, len(lines) - 1)
        sizes.add(len(triggers))
    assert sizes >= {1, 2, 3} and not examples.seeds.triggers.any()


def test_any_line_is_as_likely_to_be_the_trigger():
    draw = examples_of(orders=[IDS[:4]]).drawn(np.zeros(4000, int), 1, np.random.default_rng(0))
    assert np.unique(draw.seeds.triggers[:, 0], return_counts=True)[1] == pytest.approx([1000] * 4, rel=0.1)


def test_a_line_with_greater_odds_is_the_trigger_more_often():
    examples = examples_of(orders=[IDS[:4]])
    odds = np.where(np.arange(examples.items) == examples.targets[0], 3, 1)
    draw = examples.drawn(np.zeros(4000, int), 1, np.random.default_rng(0), odds)
    assert np.mean(draw.seeds.triggers[:, 0] == examples.targets[0]) == pytest.approx(0.5, abs=0.03)


def test_a_click_keeps_its_trigger():
    examples = examples_of(planted_groups(20))
    draw = examples.drawn(np.arange(len(examples)), 2, np.random.default_rng(0))
    assert (draw.seeds.triggers == examples.seeds.triggers).all() and (draw.targets == examples.targets).all()
