"""Distinguishing packed binary embeddings from 8-bit quantized ones, which have the same dtype.

In packed bits, the high and the low four bits of a byte are both four embedding dimensions, so they have the same
entropy on average. In a quantized number the low bits are uniform noise, while the high bits follow the distribution of
the values and have less entropy. Sparse numbers, such as the pixels of digits, are mostly zero in both halves, and are
recognized by the correlation of their bits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_ROWS = 512
MIN_ROWS, MIN_COLUMNS = 8, 4  # a smaller sample is no evidence
MIN_VALUE_RANGE = 224
MAX_VARIANCE_RATIO = 1.5  # of a byte's bit count to its bits; 1 if they are uncorrelated
STANDARD_ERRORS = 3


def is_packed_binary(vectors: NDArray[Any]) -> bool:
    """Return whether the rows look like the output of `numpy.packbits`, as uint8 or shifted to int8."""
    if vectors.dtype.kind not in "iu" or len(vectors) < MIN_ROWS or vectors.shape[1] < MIN_COLUMNS:
        return False
    low, high = int(vectors.min()), int(vectors.max())
    if high - low < MIN_VALUE_RANGE or (not (low >= 0 and high <= 255) and not (low >= -128 and high <= 127)):
        return False
    values = vectors.astype(np.uint8)
    if (
        np.bitwise_count(values).var(axis=0).sum()
        > MAX_VARIANCE_RATIO * np.unpackbits(values, axis=1).var(axis=0).sum()
    ):
        return False
    differences = _compute_column_entropies(values & 15) - _compute_column_entropies(values >> 4)
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    return bool(differences.mean() <= STANDARD_ERRORS * standard_error)


def _compute_column_entropies(nibbles: NDArray[Any]) -> NDArray[np.float64]:
    frequencies = np.array([(nibbles == value).mean(axis=0) for value in range(16)])
    return np.asarray(-(frequencies * np.log2(np.maximum(frequencies, 1e-12))).sum(axis=0))
