"""An ONNX graph under construction, in float64. Users' names appear only as its inputs and outputs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from zeromean.core.errors import extra
from zeromean.core.version import __version__

_OPSET, _IR = 19, 9  # the first versions in which Equal takes strings


class Graph:
    def __init__(self, reserved: Iterable[str]) -> None:
        """`reserved` are the users' column names, which no intermediate value may take."""
        self._onnx, self._taken = extra("onnx", "onnx", "An export to ONNX"), {"", *reserved}
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def _type(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _unused_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """Adds an operator, and returns the name of its result. An operand is the name of a value, or a constant."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = self._unused_name(f"v{len(self._nodes)}")
        self._nodes.append(self._onnx.helper.make_node(kind, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        return self.op("Constant", value=self._onnx.numpy_helper.from_array(np.asarray(value)))

    def cast(self, value: str, dtype: Any = np.float64) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def fill(self, value: str, filler: Any) -> str:
        return self.op("Where", self.op("IsNaN", value), filler, value)

    def input(self, name: str, dtype: Any, shape: Sequence[int | str | None]) -> str:
        name = name or self._unused_name("unnamed")
        self._inputs.append(self._onnx.helper.make_tensor_value_info(name, self._type(dtype), shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: Sequence[int | str | None]) -> str:
        """Names must be unique, so an output with the name of an input gains `_out`."""
        if not name or any(name == given.name for given in self._inputs):
            name = self._unused_name(f"{name}_out")
        self._nodes.append(self._onnx.helper.make_node("Cast", [value], [name], to=self._type(dtype)))
        self._outputs.append(self._onnx.helper.make_tensor_value_info(name, self._type(dtype), shape))
        return name

    def model(self) -> Any:
        """The model, with only the nodes and inputs that the outputs need."""
        helper, nodes = self._onnx.helper, []
        needed = {output.name for output in self._outputs}
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        inputs = [given for given in self._inputs if given.name in needed]
        return helper.make_model(
            helper.make_graph(nodes[::-1], "transform", inputs, self._outputs),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR,
            producer_name="zeromean",
            producer_version=__version__,
        )
