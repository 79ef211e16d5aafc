"""Builds an ONNX graph from ordinary arithmetic on its tensors."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from leadtime.errors import import_extra

onnx: Any = import_extra("onnx", "onnx")

# The first opset with RegexFullMatch, and its IR version.
OPSET, IR_VERSION = 20, 9


@dataclass(frozen=True)
class Tensor:
    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        return self.graph.add_node(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply("MatMul", other)

    def fill_nan(self, value: float) -> Tensor:
        """Return this tensor with NaN replaced by `value`."""
        return self.apply("IsNaN").apply("Where", value, self)

    def to_double(self) -> Tensor:
        return self.apply("Cast", to=onnx.TensorProto.DOUBLE)

    def to_index(self) -> Tensor:
        return self.apply("Cast", to=onnx.TensorProto.INT64)

    def interpolate(self, knots: list[float], heights: np.ndarray) -> Tensor:
        """Compute `np.interp` as the first of `heights` (knots, ...) plus one ramp for each interval."""
        if len(knots) == 1:
            return (self * 0 if heights.ndim == 1 else self.to_column() * 0) + np.asarray(heights[0])
        ramps = ((self.to_column() - np.array(knots[:-1])) / np.diff(knots)).apply("Clip", 0, 1)
        return ramps @ np.diff(heights, axis=0) + np.asarray(heights[0])

    def select_column(self, index: int) -> Tensor:
        """Map (samples, k) to (samples,)."""
        return self.apply("Gather", np.array(index, np.int64), axis=1)

    def to_column(self) -> Tensor:
        return self.apply("Unsqueeze", np.array([1], np.int64))


class Graph:
    """Every input and output has one value for each sample, and every number is a double."""

    def __init__(self, reserved: Iterable[str]) -> None:
        """No intermediate tensor is given one of the `reserved` names."""
        reserved_names = set(reserved)
        self._names = (name for number in count() if (name := f"_{number}") not in reserved_names)
        self.cache: dict[object, Tensor] = {}  # for callers, to share subexpressions
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def add_input(self, name: str, is_text: bool, description: str) -> Tensor:
        kind = onnx.TensorProto.STRING if is_text else onnx.TensorProto.DOUBLE
        self._inputs.append(onnx.helper.make_tensor_value_info(name, kind, ["samples"], description))
        return Tensor(self, name)

    def add_output(self, name: str, tensor: Tensor) -> None:
        self._nodes.append(onnx.helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["samples"]))

    def add_node(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        names = [(operand if isinstance(operand, Tensor) else self.add_constant(operand)).name for operand in operands]
        result = Tensor(self, next(self._names))
        self._nodes.append(onnx.helper.make_node(operator, names, [result.name], **attributes))
        return result

    def to_bytes(self, **description: str) -> bytes:
        graph = onnx.helper.make_graph(self._nodes, "predictions", self._inputs, self._outputs, self._constants)
        operators = [onnx.helper.make_opsetid("", OPSET)]
        model = onnx.helper.make_model(graph, opset_imports=operators, ir_version=IR_VERSION, **description)
        return model.SerializeToString()

    def add_constant(self, value: Any) -> Tensor:
        array = value if isinstance(value, np.ndarray) else np.array(value, float)
        self._constants.append(onnx.numpy_helper.from_array(array, name := next(self._names)))
        return Tensor(self, name)
