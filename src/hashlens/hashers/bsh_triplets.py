"""BSH's training data: each positive row, paired with its nearest positives and its nearest negatives."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hashlens.hashers.anchors import find_nearest, to_sparse
from hashlens.hashers.arrays import Bits, Indices, Vectors, sample_rows
from hashlens.hashers.labels import NEGATIVE, POSITIVE, LabelMatrix

MAX_TOTAL_POSITIVES = 10_000  # over all labels; the largest labels are subsampled to one common size
MAX_NEIGHBOR_CANDIDATES = 5_000


@dataclass
class Triplets:
    """The triplets (i, j, k) of one label k. Row i = `rows[a]` is paired with each j in `neighbors[a]`."""

    rows: Indices  # (positives,)
    neighbors: Indices  # (positives, neighbors)
    weights: Vectors  # the shape of `neighbors`: z·π, where z is 1 if j is positive, else -1, and π is the loss

    def compute_loss(self) -> float:
        """Return the sum of exp(-z·F), weighted so that both signs of z have the same initial total."""
        return float(np.abs(self.weights).sum())

    def compute_objective(self, X: Vectors) -> Vectors:
        """Return the symmetrized X'RX, where R contains z·π. With signs relaxed, a projection w gains w'X'RXw."""
        asymmetric = X[self.rows].T @ (to_sparse(self.neighbors, self.weights, len(X)) @ X)
        return np.asarray(asymmetric + asymmetric.T)

    def compute_edge(self, h: Bits) -> float:
        """Return the sum of z·π·h(i)·h(j): the loss of the triplets that h classifies correctly, minus the rest."""
        return float(self.weights.sum() - 2 * np.vdot(self.weights, h[self.rows, None] != h[self.neighbors]))

    def update_weights(self, h: Bits, step: float) -> None:
        """Add step·h(i)·h(j) to F."""
        is_correct = (h[self.rows, None] == h[self.neighbors]) == (self.weights > 0)
        self.weights *= np.where(is_correct, np.float32(np.exp(-step)), np.float32(np.exp(step)))

    def compute_cut_increments(self, projected: Vectors) -> NDArray[np.float64]:
        """Return a value per row, whose sum over the rows below a threshold is the z·π of the pairs it separates."""
        signed = self.weights * np.sign(projected[self.neighbors] - projected[self.rows, None])
        outgoing = np.bincount(self.rows, signed.sum(axis=1), len(projected))
        return np.asarray(outgoing - np.bincount(self.neighbors.ravel(), signed.ravel(), len(projected)))


def build_triplets(
    X: Vectors, matrix: LabelMatrix, n_homogeneous: int, n_heterogeneous: int, rng: np.random.Generator
) -> list[Triplets]:
    """Return the triplets of each label. `matrix` labels the first rows of X, and the remaining rows are unlabelled.

    A label with too few negatives uses the unlabelled rows as negatives, since most images lack most labels.
    """
    max_positives = max(_find_size_cap((matrix == POSITIVE).sum(axis=0), MAX_TOTAL_POSITIVES), 10)
    triplets = []
    for column in matrix.T:
        positives = sample_rows(np.flatnonzero(column == POSITIVE), MAX_NEIGHBOR_CANDIDATES, rng)
        negatives = sample_rows(np.flatnonzero(column == NEGATIVE), MAX_NEIGHBOR_CANDIDATES, rng)
        if len(negatives) < n_heterogeneous:
            negatives = np.concatenate([negatives, np.arange(len(matrix), len(X))])
        rows = sample_rows(positives, max_positives, rng)
        neighbors = {
            1: _find_neighbors(X, rows, positives, n_homogeneous + 1)[:, 1:],  # the nearest is the row itself
            -1: _find_neighbors(X, rows, negatives, n_heterogeneous),
        }
        weights = [np.full(j.shape, z / max(j.shape[1], 1), np.float32) for z, j in neighbors.items()]
        triplets.append(Triplets(rows, np.hstack(list(neighbors.values())), np.hstack(weights)))
    return triplets


def _find_neighbors(X: Vectors, rows: Indices, candidates: Indices, k: int) -> Indices:
    if not len(candidates):
        return np.empty((len(rows), 0), np.intp)
    return candidates[find_nearest(X[rows], X[candidates], k)[0]]


def _find_size_cap(sizes: Indices, total: int) -> int:
    """Return the largest cap on each of `sizes` that keeps their sum within `total`."""
    return bisect_right(range(1, sizes.max() + 1), total, key=lambda cap: np.minimum(sizes, cap).sum())
