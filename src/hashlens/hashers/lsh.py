"""Locality-sensitive hashing by random hyperplanes (Charikar, STOC 2002)."""

import numpy as np

from hashlens.hashers.arrays import Vectors, compute_mean_row
from hashlens.hashers.labels import Labels
from hashlens.hashers.linear import LinearHasher


class LSH(LinearHasher):
    """Random orthogonal hyperplanes through the mean. Labels are ignored.

    >>> LSH(n_bits=12, random_state=0).fit_transform(np.eye(3)).shape
    (3, 2)
    """

    def __init__(self, n_bits: int = 256, random_state: int | None = None) -> None:
        self.n_bits = n_bits
        self.random_state = random_state

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        self.mean_ = compute_mean_row(X)
        self.projections_ = sample_rotation(X.shape[1], self.n_bits, rng)


def sample_rotation(row_count: int, column_count: int, rng: np.random.Generator) -> Vectors:
    """Return a random matrix with orthonormal columns, or orthonormal rows if those are fewer."""
    return solve_procrustes(rng.standard_normal((row_count, column_count), np.float32))


def solve_procrustes(matrix: Vectors) -> Vectors:
    """Return the orthonormal matrix closest to `matrix` in Frobenius norm."""
    U, _, Vt = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(U @ Vt)
