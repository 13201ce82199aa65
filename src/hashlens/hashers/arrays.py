"""Array types and row-wise operations that the hashers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Vectors = NDArray[np.float32]
type Bits = NDArray[np.bool_]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]


def sample_rows(X: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[Any]:
    """Return `count` rows drawn without replacement, in their original order, or X itself if it has no more."""
    return X if len(X) <= count else X[np.sort(rng.choice(len(X), count, replace=False))]


def compute_mean_row(X: Vectors) -> Vectors:
    """Return the mean row. Chunk sums are accumulated in float64, since float32 loses precision over many rows."""
    sums = [X[start : start + 256].sum(axis=0) for start in range(0, len(X), 256)]
    return np.asarray(np.sum(sums, axis=0, dtype=np.float64) / len(X), np.float32)


def to_signs(bits: Bits) -> Vectors:
    """Return `bits` as -1 and 1, so that a dot product is the count of equal bits minus that of unequal bits."""
    return 2 * bits.astype(np.float32) - 1
