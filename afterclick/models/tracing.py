"""Replays a model's operations without Python, which is half the time of scoring a short list.

PyTorch has deprecated this tracer, but its successor needs a C++ compiler wherever the model is served.
Nothing else depends on it: a model gives the same scores when it is called directly.
"""

import warnings
from collections.abc import Callable
from dataclasses import fields

import torch
from torch import Tensor

from afterclick.models.base import Prediction, RankingModel
from afterclick.models.batch import Batch

_INPUTS = tuple(field.name for field in fields(Batch))
_OUTPUTS = ("click", "purchase", "intensity")


def traced(model: RankingModel, example: Batch) -> Callable[[Batch], Prediction]:
    """A faster way to call a frozen model, on batches of any size; the model itself if not `traceable`.

    PyTorch keeps a few megabytes of every trace until the process ends, so trace a model once.
    """
    if not vars(type(model)).get("traceable"):  # not inherited: a subclass may have added a branch
        return model
    # As arguments, the weights are freed with the model. As constants, the trace would keep them too.
    weights = tuple(model.parameters())
    outputs: list[str] = []

    def run(*tensors: Tensor) -> tuple[Tensor, ...]:
        prediction = model(Batch(**dict(zip(_INPUTS, tensors, strict=False))))
        outputs.extend(name for name in _OUTPUTS if getattr(prediction, name) is not None)
        return tuple(getattr(prediction, name) for name in outputs)

    # The tracer knows a tensor by its identity, so no two inputs may be the same object.
    inputs = [getattr(example, name).clone() for name in _INPUTS]
    with torch.no_grad(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        graph = torch.jit.trace(run, (*inputs, *weights), check_trace=False)

    def predict(batch: Batch) -> Prediction:
        # Optimising would specialise the graph to the sizes it meets, pausing a request each time.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            results = graph(*(getattr(batch, name) for name in _INPUTS), *weights)
        return Prediction(**dict(zip(outputs, results, strict=True)))

    return predict
