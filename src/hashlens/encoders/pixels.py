"""Raw grey levels: the papers' feature for MNIST and USPS."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from hashlens.encoders.builtin import BuiltinEncoder
from hashlens.encoders.protocols import FloatArray


def resize_to_grayscale(image: Image.Image, side: int) -> FloatArray:
    """Return the whole image resized to (side, side), from 0 for black to 1 for white."""
    return np.array(image.convert("L").resize((side, side), Image.Resampling.BILINEAR), np.float32) / np.float32(255)


@dataclass
class PixelEncoder(BuiltinEncoder):
    """Grey levels in row-major order. It suits small, centred objects such as digits and glyphs."""

    resolution: int = 28

    name = "pixels"
    valid_resolutions = range(1, 129)
    copy_cosine = 0.999

    @property
    def dim(self) -> int:
        return self.resolution**2

    def _embed_image(self, image: Image.Image) -> FloatArray:
        return resize_to_grayscale(image, self.resolution)
