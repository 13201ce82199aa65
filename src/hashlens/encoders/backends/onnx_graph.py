"""Building an ONNX graph node by node, with quantized linear layers."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hashlens.encoders.protocols import FloatArray

# "int8 weights" are dequantized and multiplied in float32. "int8" also quantizes each layer's input, and is fastest.
type Precision = Literal["float32", "int8 weights", "int8"]

ONNX_FLOAT = 1  # onnx.TensorProto.FLOAT
_CONTRIB_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators
_CONTRIB_OPERATORS = ("DynamicQuantizeMatMul", "FastGelu", "MatMulIntegerToFloat", "MultiHeadAttention")
# GELU is at least -0.17. This uint8 zero point holds that and leaves most levels to the positive values.
_GELU_MINIMUM, _GELU_ZERO_POINT = -0.171, 24


@dataclass
class GraphBuilder:
    """A graph with one input and one output. Each `add_` method returns the name of the value that it adds."""

    precision: Precision
    _inputs: list[Any] = field(default_factory=list)
    _nodes: list[Any] = field(default_factory=list)
    _constants: list[Any] = field(default_factory=list)

    def add_input(self, dtype: type[np.generic], shape: list[int]) -> str:
        from onnx import helper

        tensor_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info("input", tensor_type, shape))
        return "input"

    def add_node(self, operator: str, *inputs: str | list[int] | NDArray[Any], **attributes: Any) -> str:
        """Apply an operator to named values and to arrays, which become constants."""
        from onnx import helper

        output = f"{operator}_{len(self._nodes)}"
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        domain = _CONTRIB_DOMAIN if operator in _CONTRIB_OPERATORS else None
        self._nodes.append(helper.make_node(operator, input_names, [output], output, domain=domain, **attributes))
        return output

    def add_linear(self, x: str, weight: FloatArray, bias: FloatArray, *, quantize: bool = True) -> str:
        """Add `x @ weight.T + bias`. In int8, `x` is quantized at run time with one scale for the whole tensor."""
        if self.precision == "float32" or not quantize:
            return self.add_node("Add", self.add_node("MatMul", x, weight.T), bias)
        levels, scales = quantize_weights(weight)
        if self.precision == "int8":
            return self.add_node("DynamicQuantizeMatMul", x, levels.T, scales, "", bias)
        product = self.add_node("MatMul", x, self.add_node("DequantizeLinear", levels.T, np.array(1, np.float32)))
        return self.add_node("Add", self.add_node("Mul", product, scales), bias)

    def add_per_token_linear(self, x: str, weight: FloatArray, bias: FloatArray, *, follows_gelu: bool = False) -> str:
        """Add `x @ weight.T + bias`. In int8, each token of `x` has its own scale, so an outlier affects no other."""
        if self.precision != "int8":
            return self.add_linear(x, weight, bias)
        add_node, zero_point = self.add_node, _GELU_ZERO_POINT if follows_gelu else 128
        magnitudes = add_node("ReduceMax", x if follows_gelu else add_node("Abs", x), axes=[-1])
        token_scales = add_node("Div", magnitudes, np.array(255 - zero_point, np.float32))
        min_scale = -_GELU_MINIMUM / zero_point if follows_gelu else 1e-12
        token_scales = add_node("Max", token_scales, np.array(min_scale, np.float32))
        flat_scales = add_node("Reshape", token_scales, [-1])
        zero_points = add_node("Expand", np.array(zero_point, np.uint8), add_node("Shape", flat_scales))
        x = add_node("QuantizeLinear", x, flat_scales, zero_points, axis=1)
        levels, scales = quantize_weights(weight)
        x = add_node(
            "MatMulIntegerToFloat", x, levels.T, np.array(1, np.float32), scales, np.array(zero_point, np.uint8)
        )
        return add_node("Add", add_node("Mul", x, token_scales), bias)

    def serialize_model(self, output: str) -> bytes:
        from onnx import helper

        outputs = [helper.make_tensor_value_info(output, ONNX_FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())

    def _add_constant(self, value: list[int] | NDArray[Any]) -> str:
        from onnx import numpy_helper

        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def quantize_weights(weight: FloatArray) -> tuple[NDArray[np.int8], FloatArray]:
    """Return int8 levels and a scale for each row, such that the product saturates on no CPU.

    Without VNNI, x86 adds the products of two adjacent weights with inputs of up to 255 in saturating 16-bit
    arithmetic. Bounding each pair's sum by ±128 prevents saturation, and loses much less than 7-bit weights do.
    """
    pair_sums = weight[:, 0::2] + weight[:, 1::2]
    magnitudes = np.maximum(np.abs(weight).max(axis=1), np.abs(pair_sums).max(axis=1))
    scales = np.where(magnitudes > 0, magnitudes / 127, 1).astype(np.float32)
    return np.rint(weight / scales[:, None]).astype(np.int8), scales
