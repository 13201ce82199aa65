"""The pre-norm transformer of DINOv2 and SigLIP as ONNX nodes. Tokens have shape (1, token_count, width)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hashlens.encoders.backends.onnx_graph import ONNX_FLOAT, GraphBuilder
from hashlens.encoders.protocols import FloatArray


class Affine(NamedTuple):
    """The weight and bias of a linear layer or of a layer norm."""

    weight: FloatArray
    bias: FloatArray

    def scale_outputs(self, gains: FloatArray) -> Self:
        return type(self)(self.weight * gains[:, None], self.bias * gains)

    def fold_input(self, gains: FloatArray, offsets: FloatArray) -> Self:
        """Return the linear layer that computes `self(gains * x + offsets)` from x."""
        return type(self)(self.weight * gains, self.bias + (self.weight * offsets).sum(axis=1))


class Attention(NamedTuple):
    query: Affine
    key: Affine
    value: Affine
    output: Affine


class FeedForward(NamedTuple):
    norm: Affine
    up: Affine
    down: Affine
    quantize_up: bool = True


class Block(NamedTuple):
    """Layer norm and attention, then a feed-forward network, each with a residual connection."""

    norm: Affine
    attention: Attention
    feed_forward: FeedForward


@dataclass
class TransformerBuilder:
    """Adds layers to `graph`, with the sizes in a `transformers` configuration."""

    graph: GraphBuilder
    config: dict[str, Any]

    def add_patch_embedding(self, side: int, projection: Affine, mean: Sequence[float], std: Sequence[float]) -> str:
        """Add the input, a uint8 image of shape (side, side, 3), and a token for each of its patches."""
        add_node, patch_size = self.graph.add_node, self.config["patch_size"]
        grid_size = side // patch_size
        x = self.graph.add_input(np.uint8, [side, side, 3])
        x = add_node("Reshape", x, [grid_size, patch_size, grid_size, 3 * patch_size])
        x = add_node("Reshape", add_node("Transpose", x, perm=[0, 2, 1, 3]), [1, grid_size**2, -1])
        # The normalization (x / 255 - mean) / std is affine, so it is folded into the projection.
        weight = projection.weight.transpose(0, 2, 3, 1) / np.array(std, np.float32)
        bias = projection.bias - (weight * np.array(mean, np.float32)).sum(axis=(1, 2, 3))
        x = add_node("MatMul", add_node("Cast", x, to=ONNX_FLOAT), weight.reshape(len(weight), -1).T / 255)
        return add_node("Add", x, bias)

    def add_blocks(self, x: str, read_block: Callable[[int], Block], output_token: int | None = None) -> str:
        """Add every block. With `output_token`, the last block computes only that token's output."""
        layer_count = self.config["num_hidden_layers"]
        for layer in range(layer_count):
            block = read_block(layer)
            tokens, (query, key, value) = self.add_folded_norm(x, block.norm, *block.attention[:3])
            query_tokens = tokens
            if output_token is not None and layer == layer_count - 1:
                x, query_tokens = (self.graph.add_node("Gather", y, [output_token], axis=1) for y in (x, tokens))
            attended = self.add_attention(query_tokens, tokens, Attention(query, key, value, block.attention.output))
            x = self.add_feed_forward(self.graph.add_node("Add", x, attended), block.feed_forward)
        return x

    def add_attention(self, query_tokens: str, tokens: str, layers: Attention) -> str:
        add_linear = self.graph.add_linear
        inputs = add_linear(query_tokens, *layers.query), *(add_linear(tokens, *layer) for layer in layers[1:3])
        heads = self.graph.add_node("MultiHeadAttention", *inputs, num_heads=self.config["num_attention_heads"])
        return self.add_output_projection(heads, layers.output, follows_gelu=False)

    def add_feed_forward(self, x: str, layers: FeedForward) -> str:
        normalized, (up,) = self.add_folded_norm(x, layers.norm, layers.up)
        # The tanh approximation of GELU is SigLIP's own activation, and within 0.0005 of DINOv2's.
        hidden = self.graph.add_node("FastGelu", self.graph.add_linear(normalized, *up, quantize=layers.quantize_up))
        return self.graph.add_node("Add", x, self.add_output_projection(hidden, layers.down, follows_gelu=True))

    def add_output_projection(self, x: str, layer: Affine, *, follows_gelu: bool) -> str:
        """Add a linear layer whose output is added to the residual stream."""
        return self.graph.add_linear(x, *layer)

    def add_folded_norm(self, x: str, norm: Affine, *layers: Affine) -> tuple[str, list[Affine]]:
        """Add a layer norm, and return it with the layers that read it, reparametrized to lose less in int8.

        A few gains of a norm are outliers, and a layer's input has one int8 scale. So the norm keeps only the square
        root of each gain; the rest and the bias are folded into `layers` (SmoothQuant, without calibration data).
        """
        gains: FloatArray = np.sqrt(np.abs(norm.weight).clip(min=1e-6))
        normalized = self.add_norm(x, Affine(norm.weight / gains, np.zeros_like(norm.bias)))
        return normalized, [layer.fold_input(gains, norm.bias) for layer in layers]

    def add_norm(self, x: str, norm: Affine) -> str:
        return self.graph.add_node("LayerNormalization", x, *norm, epsilon=self.config["layer_norm_eps"])
