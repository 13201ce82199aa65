"""Random edits of a photo, as photo editors and web sites make them, for the matcher and duplicates benchmarks."""

import io
import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def crop_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Remove a fifth of the width, of the height, of both, or of the area, at a random position."""
    scales = [(0.8, 1), (1, 0.8), (0.8, 0.8), (0.8, 0.8), (0.894, 0.894)][rng.integers(5)]
    size = np.rint(np.multiply(image.size, scales))
    corner = np.rint((image.size - size) * rng.uniform(-0.2, 1.2, 2).clip(0, 1))
    return image.crop((*corner, *(corner + size)))


def turn_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Rotate by one, two or three quarter turns."""
    return image.rotate(90 * int(rng.integers(1, 4)), expand=True)


def straighten_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Rotate by 1 to 10 degrees, and crop the empty corners, keep them, or enlarge the canvas."""
    degrees, style = rng.uniform(1, 10), rng.integers(4)
    rotated = image.rotate(degrees * rng.choice([-1, 1]), Image.Resampling.BICUBIC, expand=style == 0)
    if style < 2:
        return rotated
    angle = math.radians(degrees)
    scale = 1 / (math.cos(angle) + math.sin(angle) * max(image.size) / min(image.size))
    return ImageOps.crop(rotated, tuple(round(side * (1 - scale) / 2) for side in image.size))


def expose_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Apply a gain, which clips highlights, or a gamma, of 1.2 to 1.6 or its reciprocal."""
    factor = rng.uniform(1.2, 1.6) ** rng.choice([-1, 1])
    if rng.integers(2):
        return ImageEnhance.Brightness(image).enhance(factor)
    return image.point(lambda value: round(255 * (value / 255) ** factor))


def desaturate_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Convert to greyscale."""
    return image.convert("L").convert("RGB")


def resize_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Scale by 0.35 to 0.8."""
    return ImageOps.scale(image, rng.uniform(0.35, 0.8), Image.Resampling.LANCZOS)


def mirror_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Swap left and right."""
    return ImageOps.mirror(image)


def frame_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Add a white, black or coloured border of 2 to 15% on all sides, or on two opposite sides."""
    colour = ["white", "black", tuple(rng.integers(256, size=3).tolist())][rng.integers(3)]
    width = round(rng.uniform(0.02, 0.15) * max(image.size))
    return ImageOps.expand(image, [(width, width), (width, width), (0, width), (width, 0)][rng.integers(4)], colour)


EDITS = {
    "crop": crop_image,
    "straightening": straighten_image,
    "quarter turn": turn_image,
    "mirror": mirror_image,
    "exposure": expose_image,
    "greyscale": desaturate_image,
    "border": frame_image,
    "resize": resize_image,
}


def apply_edits(image: Image.Image, names: list[str], rng: np.random.Generator) -> bytes:
    """Return a JPEG file, of quality 60 to 95, of `image` after the edits in `names`, in the order of `EDITS`."""
    for name, edit in EDITS.items():
        if name in names:
            image = edit(image, rng)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(60, 96)))
    return file.getvalue()
