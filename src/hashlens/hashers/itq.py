"""Iterative quantization (Gong, Lazebnik, Gordo and Perronnin, TPAMI 2013).

PCA preserves variance but distributes it unevenly over the bits. ITQ then finds the rotation R of the projected data V
that minimizes the quantization loss ‖sign(VR) - VR‖².
"""

from typing import ClassVar

import numpy as np

from hashlens.hashers.arrays import Vectors, compute_mean_row, sample_rows
from hashlens.hashers.base import NONNEGATIVE_INTEGER, Constraints
from hashlens.hashers.labels import Labels
from hashlens.hashers.linear import LinearHasher
from hashlens.hashers.lsh import sample_rotation, solve_procrustes
from hashlens.hashers.pca import MAX_PCA_ROWS, compute_principal_axes

MAX_ROTATION_ROWS = 5_000


class ITQ(LinearHasher):
    """PCA, then the rotation that minimizes the quantization loss. Labels are ignored."""

    _parameter_constraints: ClassVar[Constraints] = LinearHasher._parameter_constraints | {
        "n_iterations": [NONNEGATIVE_INTEGER]
    }

    def __init__(self, n_bits: int = 256, n_iterations: int = 50, random_state: int | None = None) -> None:
        self.n_bits = n_bits
        self.n_iterations = n_iterations
        self.random_state = random_state

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        self.mean_ = compute_mean_row(X)
        centered = sample_rows(X, MAX_PCA_ROWS, rng) - self.mean_
        axes, _ = compute_principal_axes(centered, self.n_bits)
        self.projections_ = axes @ fit_itq_rotation(centered @ axes, self.n_bits, rng, self.n_iterations)


def fit_itq_rotation(V: Vectors, n_bits: int, rng: np.random.Generator, iteration_count: int = 50) -> Vectors:
    """Return R, (columns of V, n_bits). V is centered, and may have fewer columns than `n_bits`."""
    V = sample_rows(V, MAX_ROTATION_ROWS, rng)
    R = sample_rotation(V.shape[1], n_bits, rng)
    for _ in range(iteration_count):
        R = solve_procrustes(V.T @ np.copysign(np.float32(1), V @ R))  # fix B = sign(VR), then update R
    return R
