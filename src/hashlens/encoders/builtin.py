"""The base class of the encoders that hashlens defines."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from PIL import Image

from hashlens.encoders.protocols import Embeddings, Encoder, FloatArray


@dataclass
class BuiltinEncoder(Encoder):
    """An encoder that holds only its settings, and embeds one image at a time on the calling thread."""

    resolution: int

    valid_resolutions: ClassVar[range]

    def __post_init__(self) -> None:
        if self.resolution not in (valid := self.valid_resolutions):
            expected = f"{valid[0]}, {valid[1]}, ... {valid[-1]}" if len(valid) > 1 else valid[0]
            raise ValueError(f"resolution must be {expected} for the {self.name} encoder, got {self.resolution}.")

    @property
    def signature(self) -> str:
        return f"{self.name}-{self.resolution}px-v1"

    @property
    def min_side(self) -> int:
        return 2 * self.resolution

    def encode_batch(self, images: Sequence[Image.Image]) -> Embeddings:
        outputs = np.array([self._embed_image(image) for image in images], np.float32)
        outputs = outputs.reshape(len(images), 1 + len(self.region_boxes), self.dim)
        return Embeddings(outputs[:, 0], outputs[:, 1:])

    @abstractmethod
    def _embed_image(self, image: Image.Image) -> FloatArray:
        """Return the global embedding of an RGB image, followed by those of its regions."""
