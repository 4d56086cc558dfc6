"""Logistic regression that sets its own regularisation, so that it suits fifty purchases and a million.

A feature's prior variance is its own squared weight, which switches off those that the data does not support
(Figueiredo, 2003). The effects of one grouping share a variance, estimated from the data (MacKay, 1992).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afterclick.features.native.compiled import Array
from afterclick.metrics import sigmoid

_ROUNDS = 25
_FIRST_VARIANCE, _WIDE_VARIANCE = 0.1, 1.0
_LEAST_VARIANCE = 1e-4  # leaves room for many weak features, once there is data enough to show them


class Logistic(NamedTuple):
    intercept: float
    weights: Array
    effects: list[Array]  # for each grouping, by group


def fit_logistic(features: Array, labels: Array, groupings: Sequence[Array], *, trusted: int) -> Logistic:
    """The first `trusted` features are known to matter, and keep a wide prior. The labels must be mixed.

    Each grouping numbers every row's group from 0.
    """
    means = features.mean(axis=0)
    x = np.column_stack([np.ones(len(labels), np.float32), features - means])
    weights, variances = np.zeros(x.shape[1]), np.full(x.shape[1], _FIRST_VARIANCE)
    weights[0] = np.log(labels.mean() / (1 - labels.mean()))
    variances[0], variances[1 : 1 + trusted] = np.inf, _WIDE_VARIANCE
    effects = [np.zeros(groups.max() + 1) for groups in groupings]
    spreads, logits = [_FIRST_VARIANCE] * len(groupings), np.full(len(labels), weights[0])

    for _ in range(_ROUNDS):
        errors, curvature = _derivatives(logits, labels)
        hessian = (x.T * curvature) @ x + np.diag(1 / variances)
        step = np.linalg.solve(hessian, errors @ x - weights / variances)
        step /= max(1, np.abs(step).max())  # Newton's step overshoots where a label is rare
        weights += step
        logits += x @ step.astype(np.float32)
        variances[1 + trusted :] = weights[1 + trusted :] ** 2 + _LEAST_VARIANCE

        for number, (groups, effect) in enumerate(zip(groupings, effects, strict=True)):
            slope, information = (np.bincount(groups, each) for each in _derivatives(logits, labels))
            precision = information + 1 / spreads[number]
            step = ((slope - effect / spreads[number]) / precision).clip(-1, 1)
            effect += step
            logits += step[groups]
            spread = (effect @ effect) / (information / precision).sum()
            spreads[number] = float(np.clip(spread, _LEAST_VARIANCE, _WIDE_VARIANCE))
    return Logistic(float(weights[0] - means @ weights[1:]), weights[1:].astype(np.float32), effects)


def _derivatives(logits: Array, labels: Array) -> tuple[Array, Array]:
    chances = sigmoid(logits)
    return (labels - chances).astype(np.float32), (chances * (1 - chances) + 1e-6).astype(np.float32)
