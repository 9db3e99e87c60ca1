"""Building an ONNX graph with ordinary arithmetic."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from pe_cli.system.version import __version__

OPSETS = {"": 18, "ai.onnx.ml": 2}
IR_VERSION = 8


@dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str
    __array_ufunc__ = None  # so that an array on the left leaves the operator to us

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def __getitem__(self, columns: Any) -> "Tensor":
        return self.op("Gather", np.asarray(columns, np.int64), axis=1)

    def astype(self, kind: Any) -> "Tensor":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.op("Max", low).op("Min", high)

    def across(self, kind: str) -> "Tensor":
        """Each row's Sum or Max, as a column."""
        return self.op(f"Reduce{kind}", np.array([1]))

    def where(self, then: Any, otherwise: Any) -> "Tensor":
        return self.op("Where", then, otherwise)

    def rows_of(self, table: np.ndarray) -> "Tensor":
        """For (m, k) row numbers, the sums of those rows. −1 adds nothing."""
        rows = self.graph.op("Gather", np.vstack([table, 0 * table[:1]]), self, axis=0)
        return rows.op("ReduceSum", np.array([1]), keepdims=0)

    def looked_up(self, keys: list, values: list[int]) -> "Tensor":
        """−1 for any other text or whole number."""
        listed = {"keys_strings" if isinstance(keys[0], str) else "keys_int64s": keys}
        return self.op(
            "LabelEncoder", domain="ai.onnx.ml", values_int64s=values, default_int64=-1, **listed
        )


@dataclass
class Graph:
    nodes: list = field(default_factory=list)
    constants: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def op(self, kind: str, *arguments: Any, **attributes: Any) -> Tensor:
        names = [
            each.name if isinstance(each, Tensor) else self._constant(each) for each in arguments
        ]
        self.nodes.append(helper.make_node(kind, names, [f"pe/{len(self.nodes)}"], **attributes))
        return Tensor(self, self.nodes[-1].output[0])

    def hstack(self, blocks: list[Tensor]) -> Tensor:
        return self.op("Concat", *blocks, axis=1)

    def input(self, name: str, kind: Any, width: int) -> Tensor:
        self.inputs.append(_declared(name, kind, [width]))
        return Tensor(self, name)

    def output(self, name: str, tensor: Tensor, kind: Any, shape: list[int]) -> None:
        while name in (each.name for each in (*self.inputs, *self.outputs)):
            name += "_"
        own = tensor if kind is object else tensor.astype(kind)
        self.nodes.append(helper.make_node("Identity", [own.name], [name]))
        self.outputs.append(_declared(name, kind, shape))

    def model(self, metadata: dict[str, str]) -> ModelProto:
        model = helper.make_model(
            helper.make_graph(self.nodes, "policy", self.inputs, self.outputs, self.constants),
            opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="pe",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: Any) -> str:
        name = f"pe/constant/{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _declared(name: str, kind: Any, shape: list[int]) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    return helper.make_tensor_value_info(name, element, ["batch", *shape])
