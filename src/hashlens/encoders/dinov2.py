"""DINOv2: a self-supervised vision transformer. Oquab et al., TMLR 2024."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hashlens.encoders.backends.onnx_graph import GraphBuilder
from hashlens.encoders.backends.onnx_transformer import Attention, Block, FeedForward, TransformerBuilder
from hashlens.encoders.checkpoint import CONFIG_FILE, WEIGHTS_FILE, Release
from hashlens.encoders.pretrained import PretrainedEncoder
from hashlens.encoders.protocols import FloatArray, TorchModel

CROP_FRACTION = 224 / 256  # of the shorter side
_ATTENTION_LAYERS = ("attention.query", "attention.key", "attention.value", "output.dense")


@dataclass
class Dinov2Encoder(PretrainedEncoder):
    """The class token of DINOv2-small."""

    resolution: int = 168
    center_crop: bool = False  # True in collections that hashlens 0.1 indexed

    name = "dinov2"
    valid_resolutions = range(28, 519, 14)
    copy_cosine = 0.93
    pixel_mean, pixel_std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    release = Release(
        repository="facebook/dinov2-small",
        commit="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        dim=384,
        file_digests={
            CONFIG_FILE: "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
            WEIGHTS_FILE: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        },
    )

    @cached_property
    def signature(self) -> str:
        return super().signature + ("" if self.center_crop else "-frame")

    @property
    def options(self) -> dict[str, Any]:
        return {"center_crop": self.center_crop}

    @property
    def min_side(self) -> int:
        return int(self.resolution / CROP_FRACTION)

    def _resize_image(self, image: Image.Image) -> Image.Image:
        if not self.center_crop:
            return image.resize((self.resolution,) * 2, Image.Resampling.BICUBIC)
        # Equivalent to resizing the whole image and cropping its centre, but only the crop is computed.
        extents = []
        for length in image.size:
            resized_length = self.min_side * length // min(image.size)
            start = (resized_length - self.resolution) // 2
            extents.append((start * length / resized_length, (start + self.resolution) * length / resized_length))
        (left, right), (top, bottom) = extents
        return image.resize((self.resolution,) * 2, Image.Resampling.BICUBIC, (left, top, right, bottom))

    def _read_config(self, tower: str) -> dict[str, Any]:
        return self.checkpoint.read_config()

    def _add_vision_tower(self, graph: GraphBuilder) -> str:
        transformer = TransformerBuilder(graph, config := self._read_config("vision"))
        projection = self._read_affine("embeddings.patch_embeddings.projection")
        x = transformer.add_patch_embedding(self.resolution, projection, self.pixel_mean, self.pixel_std)
        positions = self.checkpoint.read_tensor("embeddings.position_embeddings")[0]
        x = graph.add_node("Add", x, interpolate_positions(positions[1:], self.resolution // config["patch_size"]))
        x = graph.add_node("Concat", self.checkpoint.read_tensor("embeddings.cls_token") + positions[0], x, axis=1)
        x = transformer.add_blocks(x, self._read_block, output_token=0)
        return transformer.add_norm(x, self._read_affine("layernorm"))

    def _load_vision_tower(self, directory: Path, device: Any, dtype: Any) -> TorchModel:
        from hashlens.encoders.backends.transformers_models import load_dinov2

        return load_dinov2(directory, device, dtype)

    def _read_block(self, layer: int) -> Block:
        prefix = f"encoder.layer.{layer}"
        gains1, gains2 = (self.checkpoint.read_tensor(f"{prefix}.layer_scale{index}.lambda1") for index in (1, 2))
        query, key, value, output = (self._read_affine(f"{prefix}.attention.{name}") for name in _ATTENTION_LAYERS)
        norm1, norm2, up, down = (
            self._read_affine(f"{prefix}.{name}") for name in ("norm1", "norm2", "mlp.fc1", "mlp.fc2")
        )
        attention = Attention(query, key, value, output.scale_outputs(gains1))
        return Block(norm1, attention, FeedForward(norm2, up, down.scale_outputs(gains2)))


def interpolate_positions(positions: FloatArray, grid_size: int) -> FloatArray:
    """Return position embeddings for a square grid, resized as in training: bicubic, a = -0.75, no antialiasing."""
    source_size = math.isqrt(len(positions))
    centers = (np.arange(grid_size) + 0.5) * source_size / grid_size - 0.5
    taps = np.floor(centers).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centers[:, None])
    tap_weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.einsum("nt,nto->no", tap_weights, np.eye(source_size)[taps.clip(0, source_size - 1)])
    grid = np.einsum("yi,xj,ijc->yxc", matrix, matrix, positions.reshape(source_size, source_size, -1), optimize=True)
    return np.asarray(grid, np.float32).reshape(grid_size**2, -1)
