"""A transformer that tolerates int8 although its activations have large outliers.

SigLIP 2 has a few activations a thousand times the typical size, and with one scale per tensor its int8 embeddings
have a cosine of 0.8 with the float32 ones. Two changes, which need no calibration data, repair that:

- The residual stream is centred and rotated, as in QuaRot (Ashkboos et al., 2024). Both maps are folded into the
  weights, so they cost nothing, and a layer norm becomes an RMS norm whose output has no outliers.
- The inputs of the two layers that write to the residual stream get one scale per token.
"""

from dataclasses import dataclass

import numpy as np

from hashlens.encoders.backends.onnx_transformer import Affine, TransformerBuilder
from hashlens.encoders.protocols import FloatArray
from hashlens.encoders.rotation import get_rotation


@dataclass
class RotatedTransformerBuilder(TransformerBuilder):
    """Its residual stream is `(x - mean(x)) @ rotation`, where x is that of the original model."""

    def rotate_residual(self, x: FloatArray) -> FloatArray:
        return np.asarray((x - x.mean(axis=-1, keepdims=True)) @ get_rotation(x.shape[-1]))

    def rotate_outputs(self, layer: Affine) -> Affine:
        """Return the layer that writes to the rotated stream what `layer` writes to the original one."""
        return Affine(self.rotate_residual(layer.weight.T).T, self.rotate_residual(layer.bias))

    def add_folded_norm(self, x: str, norm: Affine, *layers: Affine) -> tuple[str, list[Affine]]:
        rotation, gains = get_rotation(len(norm.weight)), np.ones_like(norm.weight)
        normalized = self.graph.add_node(
            "SimplifiedLayerNormalization", x, gains, epsilon=self.config["layer_norm_eps"]
        )
        folded_layers = (layer.fold_input(*norm) for layer in layers)
        return normalized, [Affine(weight @ rotation, bias) for weight, bias in folded_layers]

    def add_output_projection(self, x: str, layer: Affine, *, follows_gelu: bool) -> str:
        return self.graph.add_per_token_linear(x, *self.rotate_outputs(layer), follows_gelu=follows_gelu)
