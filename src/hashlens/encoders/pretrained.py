"""The base class of the encoders whose ONNX graphs hashlens builds from published weights."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from hashlens.encoders.backends.onnx_graph import GraphBuilder, Precision
from hashlens.encoders.backends.onnx_runtime import Session, cache_graph, get_session
from hashlens.encoders.backends.onnx_transformer import Affine
from hashlens.encoders.builtin import BuiltinEncoder
from hashlens.encoders.checkpoint import CONFIG_FILE, WEIGHTS_FILE, Checkpoint, Release
from hashlens.encoders.protocols import FloatArray, ModelInputs, TorchEncoder, TorchModel
from hashlens.linalg import normalize_rows

# Part of every signature, and so of the store format. Increment it only if a change alters the embeddings.
EMBEDDING_VERSION = 1
# Part of every cached graph's name. Increment it with any change to a graph.
GRAPH_VERSION = 2

type AddTower = Callable[[GraphBuilder], str]


@dataclass
class PretrainedEncoder(BuiltinEncoder, TorchEncoder):
    """An encoder with weights from the hub or from `model_dir`. Its embeddings have length 1."""

    model_dir: Path | None = None
    int8: bool = True  # False selects float32, the slower reference for benchmarks

    release: ClassVar[Release]
    pixel_mean: ClassVar[tuple[float, float, float]]
    pixel_std: ClassVar[tuple[float, float, float]]

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.release, self.model_dir)

    @cached_property
    def dim(self) -> int:
        return self.release.dim if self.model_dir is None else int(self._read_config("vision")["hidden_size"])

    @cached_property
    def signature(self) -> str:
        digest, precision = self.checkpoint.get_weights_digest()[:12], "int8" if self.int8 else "float32"
        return f"{self.name}-{digest}-{self.resolution}px-{precision}-v{EMBEDDING_VERSION}"

    def prepare(self) -> None:
        self._get_session("vision", self._add_vision_tower, "int8")

    def preprocess_image(self, image: Image.Image) -> ModelInputs:
        return {"pixels": np.asarray(self._resize_image(image))}

    def load_torch_model(self, device: Any, dtype: Any) -> TorchModel:
        from hashlens.encoders.backends.transformers_models import add_normalization

        self.checkpoint.fetch_file(CONFIG_FILE)
        model = self._load_vision_tower(self.checkpoint.fetch_file(WEIGHTS_FILE).parent, device, dtype)
        return add_normalization(model, self.pixel_mean, self.pixel_std, device, dtype)

    def _embed_image(self, image: Image.Image) -> FloatArray:
        session = self._get_session("vision", self._add_vision_tower, "int8")
        return normalize_rows(session(self.preprocess_image(image)["pixels"]))

    @abstractmethod
    def _resize_image(self, image: Image.Image) -> Image.Image:
        """Return the model's input, of size (resolution, resolution)."""

    @abstractmethod
    def _add_vision_tower(self, graph: GraphBuilder) -> str:
        """Add the nodes that embed an image to `graph`, and return the name of their output."""

    @abstractmethod
    def _load_vision_tower(self, directory: Path, device: Any, dtype: Any) -> TorchModel:
        """Return the PyTorch equivalent of `_add_vision_tower`, for normalized "pixel_values"."""

    @abstractmethod
    def _read_config(self, tower: str) -> dict[str, Any]:
        """Return the configuration of the "vision" or "text" transformer."""

    def _read_affine(self, name: str) -> Affine:
        return Affine(self.checkpoint.read_tensor(f"{name}.weight"), self.checkpoint.read_tensor(f"{name}.bias"))

    def _get_session(self, tower: str, add_tower: AddTower, precision: Precision) -> Session:
        return get_session(self._get_graph_name(tower), partial(self._build_graph, add_tower, precision))

    def _cache_graph(self, tower: str, add_tower: AddTower, precision: Precision) -> None:
        cache_graph(self._get_graph_name(tower), partial(self._build_graph, add_tower, precision))

    def _get_graph_name(self, tower: str) -> str:
        return f"{self.signature}-{tower}-{GRAPH_VERSION}"

    def _build_graph(self, add_tower: AddTower, precision: Precision) -> bytes:
        graph = GraphBuilder(precision if self.int8 else "float32")
        try:
            return graph.serialize_model(add_tower(graph))
        except KeyError as error:
            advice = self.checkpoint.copy_advice
            raise ValueError(f"The config.json in {self.model_dir} has no {error}. {advice}") from None
