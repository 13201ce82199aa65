"""Scaling of samples of more than 8 bits, and tone mapping of HDR, to the 8-bit values that a viewer displays."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_INTEGER_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
_BAND_ROWS = 256

# Code points of ITU-T H.273.
LINEAR, PQ, HLG = 8, 16, 18
_TO_SRGB_PRIMARIES = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_KNEE = 0.75


def estimate_white_level(samples: NDArray[np.generic]) -> float:
    """Return the value of white, from a representative subset of an image's colour samples.

    Cameras and scanners store 10 to 14 bits in 16-bit files without declaring it. Scaled as 16 bits they would be
    black, so the smallest bit depth that holds the maximum is assumed. Floats have no range at all.
    """
    values = samples[np.isfinite(samples)].astype(np.float64)
    max_value = float(values.max(initial=0))
    if samples.dtype.kind == "f":
        if max_value <= 1 or np.mean(values <= 1) >= 0.9:  # any values above 1 are highlights, and are clipped
            return 1
        if max_value < 128:  # not a cast of integer samples
            return float(np.quantile(values, 0.999))
    elif max_value > 0 and not (values % 257).any():  # 8 bits, widened to the full range
        return 65535
    return next((level for level in _INTEGER_WHITE_LEVELS if max_value <= level + 1), max_value)


def scale_to_bytes(samples: NDArray[np.generic], white_level: float) -> NDArray[np.uint8]:
    """Return `samples` scaled so that `white_level` is 255, in bands of rows to avoid a float copy. NaN is black."""
    scaled = np.empty(samples.shape, np.uint8)
    for top in range(0, len(samples), _BAND_ROWS):
        band = np.nan_to_num(samples[top : top + _BAND_ROWS].astype(np.float32))
        scaled[top : top + _BAND_ROWS] = np.rint(band.clip(0, white_level) * (255 / white_level))
    return scaled


def convert_transfer_to_srgb(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """Return an RGB image with a `LINEAR`, `PQ` or `HLG` transfer function in sRGB, with its highlights compressed."""
    pixels = np.array(image)
    matrix = np.array(_TO_SRGB_PRIMARIES.get(primaries, np.eye(3)), np.float32)
    for top in range(0, len(pixels), _BAND_ROWS):
        light = (_build_light_table(transfer)[pixels[top : top + _BAND_ROWS]] @ matrix.T).clip(0)
        if transfer != LINEAR:
            light = np.minimum(light, _KNEE) + (1 - _KNEE) * np.tanh((light - _KNEE).clip(0) / (1 - _KNEE))
        encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        pixels[top : top + _BAND_ROWS] = scale_to_bytes(encoded, 1)
    return Image.fromarray(pixels)


@cache
def _build_light_table(transfer: int) -> NDArray[np.float32]:
    """Return the linear light of each 8-bit value, where diffuse white is 1. The formulas are those of BT.2100."""
    light = signal = np.arange(256) / 255
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        light = nits / _REFERENCE_WHITE_NITS
    elif transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = 1000 * scene**1.2 / _REFERENCE_WHITE_NITS
    return light.astype(np.float32)
