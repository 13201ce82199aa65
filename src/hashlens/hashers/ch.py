"""Complementary hashing (Xu, Wang, Li, Zeng, Li and Yu, ICCV 2011), implemented from a summary.

Nearest neighbors are the similar pairs. A table's projections are the top eigenvectors of X'SX + ηX'X, thresholded at
the median. The pairs that a table hashes best are dropped from S for the following tables.
"""

from typing import ClassVar

import numpy as np

from hashlens.hashers.anchors import find_nearest
from hashlens.hashers.arrays import Vectors, compute_mean_row, sample_rows
from hashlens.hashers.base import FRACTION, NONNEGATIVE_REAL, POSITIVE_INTEGER, Constraints
from hashlens.hashers.labels import Labels
from hashlens.hashers.linear import LinearHasher
from hashlens.hashers.pairs import drop_best_hashed_pairs
from hashlens.hashers.pca import MAX_PCA_ROWS, compute_leading_eigenvectors, compute_principal_axes

MAX_PAIRED_ROWS = 1000


class CH(LinearHasher):
    """`n_tables` complementary tables of `n_bits` each. Labels are ignored.

    Args:
        neighbour_share: the fraction of rows, nearest first, to which a row is similar. The rest are dissimilar.
        regularization: η, the weight of the variance term.
        drop_share: the fraction of the remaining pairs that each table drops.
    """

    _parameter_constraints: ClassVar[Constraints] = LinearHasher._parameter_constraints | {
        "n_tables": [POSITIVE_INTEGER],
        "neighbour_share": [FRACTION],
        "regularization": [NONNEGATIVE_REAL],
        "drop_share": [FRACTION],
    }

    def __init__(
        self,
        n_bits: int = 32,
        n_tables: int = 5,
        neighbour_share: float = 0.05,
        regularization: float = 0.01,
        drop_share: float = 0.25,
        random_state: int | None = None,
    ) -> None:
        self.n_bits = n_bits
        self.n_tables = n_tables
        self.neighbour_share = neighbour_share
        self.regularization = regularization
        self.drop_share = drop_share
        self.random_state = random_state

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        if self.n_bits > min(X.shape):
            raise ValueError(
                f"CH needs at least n_bits={self.n_bits} rows and features, got n_samples={len(X)} and "
                f"n_features={X.shape[1]}. Use fewer bits, or another method."
            )
        self.mean_ = compute_mean_row(X)
        centered = sample_rows(X, MAX_PCA_ROWS, rng) - self.mean_
        axes, variances = compute_principal_axes(centered, 2 * self.n_bits)  # the subspace searched for projections
        reduced = centered @ axes
        paired = sample_rows(reduced, MAX_PAIRED_ROWS, rng)
        S = compute_neighbor_similarity(paired, self.neighbour_share)
        projections, medians = [], []
        for _ in range(self.n_tables):
            objective = paired.T @ S @ paired / len(paired) ** 2 + self.regularization * np.diag(variances)
            W, _ = compute_leading_eigenvectors(objective, self.n_bits)
            projections.append(axes @ W)
            medians.append(np.median(W.T @ reduced.T, axis=1))
            S = drop_best_hashed_pairs(S, paired @ W > medians[-1], self.drop_share)
        self.projections_, self.thresholds_ = np.hstack(projections), np.concatenate(medians)


def compute_neighbor_similarity(X: Vectors, fraction: float) -> Vectors:
    """Return S: 1 if either row is in the nearest `fraction` of the other's neighbors, else -1."""
    is_neighbor = np.zeros((len(X), len(X)), bool)
    np.put_along_axis(is_neighbor, find_nearest(X, X, 1 + round(fraction * len(X)))[0], True, axis=1)
    return np.where(is_neighbor | is_neighbor.T, np.float32(1), np.float32(-1))
