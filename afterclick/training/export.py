"""A model's own code, turned into an ONNX graph that scores one request."""

import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

from afterclick.errors import InputError
from afterclick.inference.exported import WEIGHT_PREFIX
from afterclick.models.base import Prediction, RankingModel
from afterclick.models.batch import Batch
from afterclick.models.inputs import InputSizes

# The axes whose length varies between requests.
_AXES = {
    **dict.fromkeys(("history", "history_triggers", "history_ages", "trigger_relations"), ("clicks",)),
    **dict.fromkeys(("candidates", "counts"), ("slots",)),
    "relations": ("slots", "clicks"),
    "carts": ("carts",),
    "purchases": ("purchases",),
}


def export(network: RankingModel) -> bytes | None:
    """The graph, which names the weights but does not hold them. None if the class is not `exportable`."""
    if not vars(type(network)).get("exportable"):
        return None
    scoring, inputs, weights = _Scoring(network).eval(), _example(network.sizes), _distinct_weights(network)
    axes = {
        name: {axis: label for axis, label in enumerate(_AXES.get(name, ()), 1) if values.shape[axis] > 1}
        for name, values in inputs.items()
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it reports each package that we do not use
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                scoring,
                kwargs={"inputs": inputs, "weights": weights},
                input_names=[*inputs, *weights],
                output_names=list(scoring(inputs, weights)),
                dynamic_shapes={"inputs": axes, "weights": {name: {} for name in weights}},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__).partition("\n")[0]
        raise InputError(
            f"The model {network.config.name} is marked exportable, but is not: {cause}"
        ) from error
    assert program
    return _with_external_weights(program.model_proto, weights)


class _Scoring(nn.Module):
    """The network with its weights as arguments, so that the exporter cannot fold their values in."""

    def __init__(self, network: RankingModel) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: dict[str, Tensor], weights: dict[str, Tensor]) -> dict[str, Tensor]:
        no_labels = torch.zeros(inputs["candidates"].shape[:2])
        batch = Batch(**inputs, clicked=no_labels, purchased=no_labels)
        by_own_name = {name.removeprefix(WEIGHT_PREFIX): weight for name, weight in weights.items()}
        prediction: Prediction = torch.func.functional_call(self.network, by_own_name, batch)
        return prediction.outputs


def _distinct_weights(network: RankingModel) -> dict[str, Tensor]:
    """A weight that layers share goes under its first name only."""
    distinct = dict(network.named_parameters()) | dict(network.named_buffers())
    return {WEIGHT_PREFIX + name: weight for name, weight in network.state_dict().items() if name in distinct}


def _example(sizes: InputSizes) -> dict[str, Tensor]:
    """The exporter takes a length of 1 for a constant, so only a history that is never longer has it."""
    clicks, carts, purchases, slots, item = min(5, sizes.history), 3, 4, 7, len(sizes.item_fields)
    return {
        "user": torch.ones(1, len(sizes.user_fields), dtype=torch.int64),
        "trigger": torch.ones(1, item, dtype=torch.int64),
        "history": torch.ones(1, clicks, item, dtype=torch.int64),
        "history_triggers": torch.ones(1, clicks, item, dtype=torch.int64),
        "history_ages": torch.ones(1, clicks, dtype=torch.int64),
        "carts": torch.ones(1, carts, item, dtype=torch.int64),
        "purchases": torch.ones(1, purchases, item, dtype=torch.int64),
        "candidates": torch.ones(1, slots, item, dtype=torch.int64),
        "trigger_relations": torch.ones(1, clicks, dtype=torch.int16),
        "relations": torch.ones(1, slots, clicks, dtype=torch.int16),
        "request_counts": torch.ones(1, sizes.request_counts),
        "counts": torch.ones(1, slots, sizes.counts),
    }


def _with_external_weights(model: onnx.ModelProto, weights: dict[str, Tensor]) -> bytes:
    """Turn the weights from inputs into constants that are supplied at loading, and drop unread inputs."""
    graph = model.graph
    read = {name for node in graph.node for name in node.input}
    for value in list(graph.input):
        if value.name in weights or value.name not in read:
            graph.input.remove(value)
        if value.name in weights and value.name in read:
            graph.initializer.add(
                name=value.name,
                data_type=value.type.tensor_type.elem_type,
                dims=weights[value.name].shape,
                data_location=onnx.TensorProto.EXTERNAL,
            ).external_data.add(key="location", value="weights")
    for node in graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of the machine that trained it
    return bytes(model.SerializeToString())
