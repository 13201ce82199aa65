"""Conversion from any Pillow mode to the 8-bit sRGB that a viewer displays."""

import io
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
from PIL import Image, ImageCms

from hashlens.images.samples import HLG, LINEAR, PQ, convert_transfer_to_srgb, estimate_white_level, scale_to_bytes

LIGHT_BACKGROUND, DARK_BACKGROUND = (255, 255, 255), (64, 64, 64)

_SAMPLE_SIDE = 512


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Return `image` in 8-bit sRGB, composited on an opaque background."""
    return convert_to_srgb(prepare_flattening(image)(image), image.info)


def prepare_flattening(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Return a function that converts any part of `image` to mode L, RGB or CMYK, consistently with the other parts."""
    if image.mode[0] in "IF":
        return partial(_scale_greyscale, estimate_white_level(np.asarray(_subsample_image(image))))
    if image.has_transparency_data:
        return partial(_composite_on_background, _choose_background(_subsample_image(image)))
    if image.mode in ("L", "RGB", "CMYK"):
        return lambda part: part
    return lambda part: part.convert("L" if part.mode == "1" else "RGB")


def convert_to_srgb(flattened: Image.Image, info: Mapping[Any, Any]) -> Image.Image:
    """Return a flattened image in sRGB, by the HDR transfer function or else the ICC profile in its file's `info`."""
    nclx = info.get("nclx_profile", {})
    primaries, transfer = info.get("cicp") or (nclx.get("color_primaries"), nclx.get("transfer_characteristics"))
    if transfer in (LINEAR, PQ, HLG):
        return convert_transfer_to_srgb(flattened.convert("RGB"), primaries, transfer)
    profile, mode = info.get("icc_profile"), flattened.mode
    if mode != "L" and isinstance(profile, bytes) and (transform := _build_srgb_transform(profile, mode)):
        return cast(Image.Image, ImageCms.applyTransform(flattened, transform))
    return flattened if mode == "RGB" else flattened.convert("RGB")


def _subsample_image(image: Image.Image) -> Image.Image:
    return image.resize((min(image.width, _SAMPLE_SIDE), min(image.height, _SAMPLE_SIDE)), Image.Resampling.NEAREST)


def _scale_greyscale(white_level: float, image: Image.Image) -> Image.Image:
    values = np.asarray(image, np.float32)
    values = np.where(values == image.info.get("transparency"), white_level, values)
    return Image.fromarray(scale_to_bytes(values, white_level))


def _choose_background(image: Image.Image) -> tuple[int, int, int]:
    """Return white, unless it would hide much of the visible content's outline, as it does a white logo's."""
    luma, alpha = np.asarray(image.convert("RGBA").convert("LA")).transpose(2, 0, 1)
    is_visible = alpha > alpha.max() // 2
    padded = np.pad(is_visible, 1, "edge")
    is_interior = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    outline = luma[is_visible & ~is_interior]
    return DARK_BACKGROUND if 4 * np.count_nonzero(outline >= 235) > len(outline) else LIGHT_BACKGROUND


def _composite_on_background(background: tuple[int, int, int], image: Image.Image) -> Image.Image:
    layer, flattened = image.convert("RGBA"), Image.new("RGB", image.size, background)
    flattened.paste(layer, mask=layer)
    return flattened


@lru_cache(maxsize=16)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (source.profile.profile_description or "").startswith("sRGB IEC"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):  # viewers also ignore a corrupt or mismatched profile
        return None
