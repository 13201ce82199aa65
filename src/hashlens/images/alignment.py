"""Affine registration of two single-channel images by the Lucas-Kanade method.

A transform is a 3 × 3 matrix that maps (x, y, 1) in the template to the source. Both images span -0.5 to 0.5 on each
axis, whatever their size in pixels.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hashlens.images.fingerprint import Floats, build_dct_basis

Transform = NDArray[np.float64]

_COMMON_CROP_SHARE = 0.95  # leaves out the ringing at the edge of an empty corner

# The 8 combinations of mirroring and quarter turns. Index bits: 1 mirrors x, 2 mirrors y, 4 transposes.
ORIENTATIONS = np.array(
    [np.diag([x, y, 1.0])[rows] for rows in ([0, 1, 2], [1, 0, 2]) for y in (1, -1) for x in (1, -1)]
)


def orient_spectra(spectra: Floats) -> Floats:
    """Return the DCT spectra (..., 8, k, k) of images in each of `ORIENTATIONS`, from their spectra (..., k, k)."""
    parity = np.float32(-1) ** np.arange(spectra.shape[-1], dtype=np.float32)
    mirrored = np.stack([spectra, spectra * parity, spectra * parity[:, None], spectra * np.outer(parity, parity)], -3)
    return np.concatenate([mirrored, mirrored.swapaxes(-1, -2)], -3)


def build_rotation(degrees: float, aspect_ratio: float) -> Transform:
    """Return the rotation about the centre of an image whose width is `aspect_ratio` times its height."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cosine, -sine / aspect_ratio, 0], [sine * aspect_ratio, cosine, 0], [0, 0, 1]])


def warp_image(source: Image.Image, transform: Transform, size: tuple[int, int], fill: float = 0) -> Image.Image:
    """Return `source` resampled onto a template of `size`, with `fill` outside `source`."""
    coefficients = (_map_to_pixels(*source.size) @ transform @ _map_from_pixels(*size))[:2].ravel()
    return source.transform(
        size, Image.Transform.AFFINE, coefficients.tolist(), Image.Resampling.BILINEAR, fillcolor=fill
    )


def warp_array(source: Floats, transform: Transform, fill: float = np.nan) -> Floats:
    """Return `warp_image` of an array, onto a template of the same shape."""
    image = Image.fromarray(source)
    return np.asarray(warp_image(image, transform, image.size, fill))


def refine_transform(template: Floats, source: Floats, transform: Transform, cutoffs: Iterable[int]) -> Transform:
    """Return `transform` after one Gauss-Newton step per cutoff, each on the DCT frequencies below that cutoff.

    Low cutoffs converge from further away, and high ones are more accurate. Both images are high-pass, of one shape.
    """
    height, width = template.shape
    y, x = ((np.arange(side, dtype=np.float32) + 0.5) / side - 0.5 for side in (height, width))
    dy, dx = np.gradient(template, 1 / height, 1 / width)
    planes = np.stack([dx * x, dx * y[:, None], dx, dy * x, dy * y[:, None], dy, template, template])
    for cutoff in cutoffs:
        planes[7] = warp_array(source, transform)
        masked = np.where(np.isnan(planes[7]), 0, planes)
        spectra = (build_dct_basis(cutoff, height) @ masked @ build_dct_basis(cutoff, width).T).reshape(8, -1)
        gram = (spectra @ spectra.T).astype(np.float64)
        if gram[6, 7] <= 0:
            break
        # warped(p) ≈ gain · template(p + step · p), which is linear in the gain and in gain · step.
        solution = np.linalg.solve(gram[:7, :7] + 1e-6 * np.trace(gram) * np.eye(7), gram[:7, 7])
        gain = max(solution[6], 0.5 * np.sqrt(gram[7, 7] / gram[6, 6]))
        step = np.vstack([(solution[:6] / gain).clip(-0.2, 0.2).reshape(2, 3), np.zeros(3)])
        transform = transform @ np.linalg.inv(np.eye(3) + step)
    return transform


def find_common_crop(transform: Transform) -> Transform:
    """Return the transform to the template from a large upright rectangle in it that the source covers too."""
    corners = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1], [2, 2, 2, 2]]) / 2
    # If a rotation is small, the middle two of the source's corner coordinates on each axis bound such a rectangle.
    lower, upper = np.sort((np.linalg.inv(transform) @ corners)[:2])[:, 1:3].clip(-0.5, 0.5).T
    crop = np.diag([*(upper - lower) * _COMMON_CROP_SHARE, 1])
    crop[:2, 2] = (lower + upper) / 2
    return crop


@lru_cache(maxsize=64)
def _map_from_pixels(width: int, height: int) -> Transform:
    return np.array([[1 / width, 0, -0.5], [0, 1 / height, -0.5], [0, 0, 1]])


@lru_cache(maxsize=64)
def _map_to_pixels(width: int, height: int) -> Transform:
    return np.array([[width, 0, width / 2], [0, height, height / 2], [0, 0, 1]])
