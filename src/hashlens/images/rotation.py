"""Small rotations of many details at once, by cached sparse matrices: one Pillow call for each is much slower."""

from functools import lru_cache
from typing import Any

import numpy as np

from hashlens.images.alignment import build_rotation
from hashlens.images.fingerprint import Floats

_STEPS_PER_OCTAVE = 4  # of the aspect ratio; rounding to them moves a sample by a fraction of a pixel
_MAX_OCTAVES = 4


def rotate_details(details: Floats, aspect_ratios: Floats, angles: tuple[float, ...]) -> Floats:
    """Return the square `details` (n, side, side) warped by each of `angles` in degrees: (n, angles, side, side)."""
    count, side, _ = details.shape
    steps = np.rint(np.log2(aspect_ratios).clip(-_MAX_OCTAVES, _MAX_OCTAVES) * _STEPS_PER_OCTAVE)
    rotated = np.empty((count, len(angles), side, side), np.float32)
    for index, step in enumerate(steps.tolist()):
        matrix = _build_rotation_matrix(side, 2 ** (step / _STEPS_PER_OCTAVE), angles)
        rotated[index] = (matrix @ details[index].ravel()).reshape(-1, side, side)
    return rotated


@lru_cache(maxsize=48)
def _build_rotation_matrix(side: int, aspect_ratio: float, angles: tuple[float, ...]) -> Any:
    """Return the sparse (angles · side², side²) matrix of bilinear weights. Samples outside the image are zero."""
    from scipy.sparse import csr_array

    rotations = np.stack([build_rotation(degrees, aspect_ratio)[:2, :2] for degrees in angles])
    centre = (side - 1) / 2
    grid = np.indices((side, side))[::-1].reshape(2, -1) - centre
    positions = (rotations @ grid).swapaxes(0, 1).reshape(2, -1)
    is_inside = (np.abs(positions) < side / 2).all(axis=0)
    positions = (positions + centre).clip(0, side - 1)
    lower = np.minimum(positions.astype(np.int32), side - 2)
    x, y = positions - lower
    weights = np.column_stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y]) * is_inside[:, None]
    columns = (lower[1] * side + lower[0])[:, None] + np.array([0, 1, side, side + 1], np.int32)
    row_offsets = np.arange(0, columns.size + 1, 4, dtype=np.int32)
    return csr_array((weights.ravel().astype(np.float32), columns.ravel(), row_offsets), (len(columns), side**2))
