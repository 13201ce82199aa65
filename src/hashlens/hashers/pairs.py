"""The pairwise similarity matrix S, and its update between complementary hash tables."""

import numpy as np

from hashlens.hashers.arrays import Bits, Vectors, to_signs
from hashlens.hashers.labels import NEGATIVE, POSITIVE, LabelMatrix


def compute_similarity_matrix(matrix: LabelMatrix) -> Vectors:
    """Return S: 1 if two rows share a positive; else -1 if one's positive is the other's negative; else 0."""
    positives, negatives = (matrix == POSITIVE).astype(np.float32), (matrix == NEGATIVE).astype(np.float32)
    is_similar = positives @ positives.T > 0
    is_dissimilar = np.hstack([positives, negatives]) @ np.hstack([negatives, positives]).T > 0
    return np.asarray(np.subtract(is_similar, is_dissimilar & ~is_similar, dtype=np.float32))


def drop_best_hashed_pairs(S: Vectors, bits: Bits, fraction: float) -> Vectors:
    """Return S with zeros for the `fraction` of similar pairs, and of dissimilar pairs, that `bits` fit best."""
    margins = (S * (to_signs(bits) @ to_signs(bits).T) + bits.shape[1]).astype(np.uint16)
    is_kept = np.zeros(S.shape, bool)
    for has_sign in S > 0, S < 0:
        if has_sign.any():
            cumulative_counts = np.bincount(margins[has_sign]).cumsum()
            is_kept |= has_sign & (margins <= cumulative_counts.searchsorted((1 - fraction) * cumulative_counts[-1]))
    return np.asarray(S * is_kept)
