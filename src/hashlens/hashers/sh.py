"""Spectral hashing (Weiss, Torralba and Fergus, NIPS 2008).

For data that is uniform in a box, the Laplacian's eigenfunctions are sinusoids along the box's axes. The bits are the
signs of those with the lowest frequencies, so an axis with a large range gives several bits.
"""

import numpy as np

from hashlens.hashers.arrays import Bits, Vectors, compute_mean_row, sample_rows
from hashlens.hashers.base import Hasher
from hashlens.hashers.labels import Labels
from hashlens.hashers.pca import MAX_PCA_ROWS, compute_principal_axes


class SH(Hasher):
    """PCA, then the lowest-frequency sinusoids along its axes. Labels are ignored."""

    def __init__(self, n_bits: int = 256, random_state: int | None = None) -> None:
        self.n_bits = n_bits
        self.random_state = random_state

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        self.mean_ = compute_mean_row(X)
        centered = sample_rows(X, MAX_PCA_ROWS, rng) - self.mean_
        axes, _ = compute_principal_axes(centered, self.n_bits)
        projected = centered @ axes
        minima, ranges = projected.min(axis=0), np.ptp(projected, axis=0)
        ranges = np.maximum(ranges, 1e-6 * ranges.max() or 1)
        frequencies = np.pi * np.arange(1, self.n_bits + 1)[:, None] / ranges  # (mode, axis)
        mode, axis = np.unravel_index(frequencies.argsort(axis=None, kind="stable")[: self.n_bits], frequencies.shape)
        self.projections_ = np.ascontiguousarray(axes[:, axis] * frequencies[mode, axis], np.float32)
        self.phases_ = (minima[axis] * frequencies[mode, axis]).astype(np.float32)

    def _bits(self, X: Vectors) -> Bits:
        return np.asarray(np.cos((X - self.mean_) @ self.projections_ - self.phases_) > 0)
