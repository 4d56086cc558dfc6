"""A network on ONNX Runtime, which scores one request in half the time that PyTorch takes."""

from collections.abc import Mapping
from typing import Any

import onnx
from numpy.typing import NDArray

from afterclick.runtime import keep_local

Arrays = Mapping[str, NDArray[Any]]

WEIGHT_PREFIX = "weights."  # in the graph, so that a weight may share its name with an input


class ExportedNetwork:
    def __init__(self, graph: bytes, weights: Arrays) -> None:
        keep_local()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a replica has one core
        names = [each.name for each in onnx.load_from_string(graph).graph.initializer if each.external_data]
        arrays = (weights[name.removeprefix(WEIGHT_PREFIX)] for name in names)
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
        options.add_external_initializers(names, values)
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        """From a `Batch` of one request, less its labels, to the outputs of its `Prediction`."""
        results = self._session.run(self._outputs, {name: inputs[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))
