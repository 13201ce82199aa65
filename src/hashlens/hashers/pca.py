"""Principal axes, and the leading eigenvectors of a symmetric matrix."""

import numpy as np
from scipy import linalg

from hashlens.hashers.arrays import Vectors

MAX_PCA_ROWS = 20_000  # a larger sample does not change the leading axes measurably


def compute_principal_axes(centered: Vectors, axis_count: int) -> tuple[Vectors, Vectors]:
    """Return up to `axis_count` orthonormal columns and the variance along each, in descending order of variance."""
    if len(centered) < centered.shape[1]:
        _, singular_values, axes = linalg.svd(centered, full_matrices=False)
        return np.ascontiguousarray(axes[:axis_count].T), singular_values[:axis_count] ** 2 / len(centered)
    axes, variances = compute_leading_eigenvectors(centered.T @ centered / len(centered), axis_count)
    return axes, np.maximum(variances, 0)


def compute_leading_eigenvectors(symmetric: Vectors, count: int) -> tuple[Vectors, Vectors]:
    """Return up to `count` eigenvectors, as columns, and their eigenvalues, algebraically largest first."""
    eigenvalues, eigenvectors = linalg.eigh(symmetric, driver="evd")
    return np.ascontiguousarray(eigenvectors[:, ::-1][:, :count]), eigenvalues[::-1][:count]
