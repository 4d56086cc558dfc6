import math
import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from afterclick.models.dpsa import DPSA
from tests.support import literal

WIDTH, LENGTH = 8, 5


def inputs(length=LENGTH):
    torch.manual_seed(0)
    mask = torch.rand(6, length) < 0.6
    mask[0], mask[1] = True, False
    clicks, click_triggers = torch.randn(2, 6, length, WIDTH)
    return torch.randn(6, WIDTH), clicks, click_triggers, mask, torch.randn(6, 3, WIDTH)


@pytest.mark.parametrize("length", [1, LENGTH, LENGTH + 2])
def test_phase_one_follows_equations_1_and_2(length):
    _, clicks, click_triggers, mask, _ = given = inputs(length)
    dpsa = DPSA(WIDTH, LENGTH, signal_width=4)
    for row, signal in enumerate(dpsa(*given).signal):
        relevance = [torch.zeros(WIDTH)] * LENGTH
        for click, trigger, real in zip(clicks[row], click_triggers[row], mask[row], strict=True):
            relevance.append(literal.cross_mlp(dpsa.phase1.relevance, click, trigger) * real)
        expected = dpsa.phase1.condense(torch.cat(relevance[-LENGTH:])) if mask[row].any() else torch.zeros(4)
        assert_close(signal, expected)


def test_phase_two_follows_equations_3_to_7():
    trigger, clicks, click_triggers, mask, candidates = given = inputs()
    dpsa = DPSA(WIDTH, LENGTH)
    for row, outputs in enumerate(dpsa(*given).attended):
        enhanced = []
        for click, under in zip(clicks[row, mask[row]], click_triggers[row, mask[row]], strict=True):
            similarity = literal.cross_mlp(dpsa.phase2.relevance, trigger[row], under)
            enhanced.append(click * 2 * dpsa.phase2.emphasis(similarity).sigmoid())
        for candidate, output in zip(candidates[row], outputs, strict=True):
            scores = [candidate @ each / math.sqrt(WIDTH) for each in enhanced]
            assert_close(output, literal.softmax_pool(scores, enhanced, WIDTH))


@pytest.mark.parametrize(("phase1", "phase2"), [(True, False), (False, True)])
def test_a_phase_that_is_off_has_no_width(phase1, phase2):
    dpsa = DPSA(WIDTH, LENGTH, signal_width=4, phase1=phase1, phase2=phase2)
    signal, attended = dpsa(*inputs())
    assert signal.shape == (6, dpsa.signal_width) == (6, 4 * phase1)
    assert attended.shape == (6, 3, dpsa.attended_width) == (6, 3, WIDTH * phase2)


def test_the_manuals_example_runs():
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    [example] = (each for each in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "DPSA(" in each)
    names = {}
    exec(example, names)
    assert names["attended"].isfinite().all()
