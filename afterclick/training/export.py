"""A model's own code, turned into an ONNX graph that scores one request."""

import logging
import warnings
from dataclasses import fields

import onnx
import torch
from torch import Tensor, nn

from afterclick.errors import InputError
from afterclick.models.base import Prediction, RankingModel
from afterclick.models.batch import Batch
from afterclick.models.inputs import InputSizes

# The axes whose length varies between requests.
_AXES = {
    **dict.fromkeys(("history", "history_triggers", "history_ages", "trigger_relations"), ("clicks",)),
    **dict.fromkeys(("candidates", "counts", "clicked", "purchased"), ("slots",)),
    "relations": ("slots", "clicks"),
    "carts": ("carts",),
    "purchases": ("purchases",),
}


def export(network: RankingModel) -> bytes | None:
    """The graph, which names the weights but does not hold them. None if the class is not `exportable`."""
    if not vars(type(network)).get("exportable"):
        return None
    scoring, weights = _Scoring(network).eval(), network.state_dict()
    example = _example(network.sizes)
    inputs = {field.name: getattr(example, field.name) for field in fields(Batch)}
    axes = {name: dict(enumerate(_AXES.get(name, ()), 1)) for name in inputs}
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
        prediction: Prediction = torch.func.functional_call(self.network, weights, Batch(**inputs))
        return prediction.outputs


def _example(sizes: InputSizes) -> Batch:
    """No varying axis has length 1, which the exporter would take for a constant."""
    clicks, carts, purchases, slots, item = 5, 3, 4, 7, len(sizes.item_fields)
    return Batch(
        user=torch.ones(1, len(sizes.user_fields), dtype=torch.int64),
        trigger=torch.ones(1, item, dtype=torch.int64),
        history=torch.ones(1, clicks, item, dtype=torch.int64),
        history_triggers=torch.ones(1, clicks, item, dtype=torch.int64),
        history_ages=torch.ones(1, clicks, dtype=torch.int64),
        carts=torch.ones(1, carts, item, dtype=torch.int64),
        purchases=torch.ones(1, purchases, item, dtype=torch.int64),
        candidates=torch.ones(1, slots, item, dtype=torch.int64),
        trigger_relations=torch.ones(1, clicks, dtype=torch.int16),
        relations=torch.ones(1, slots, clicks, dtype=torch.int16),
        request_counts=torch.ones(1, sizes.request_counts),
        counts=torch.ones(1, slots, sizes.counts),
        clicked=torch.ones(1, slots),
        purchased=torch.ones(1, slots),
    )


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
