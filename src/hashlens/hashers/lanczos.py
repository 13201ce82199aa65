"""The top eigenvector of a symmetric operator, by the Lanczos method."""

from collections.abc import Callable

import numpy as np

from hashlens.hashers.arrays import Vectors

MAX_ITERATIONS = 60
CONVERGENCE_CHECK_INTERVAL = 6


def compute_top_eigenvector(matvec: Callable[[Vectors], Vectors], start: Vectors, tolerance: float = 1e-2) -> Vectors:
    """Return the unit eigenvector of the algebraically largest eigenvalue.

    Iteration stops when the residual is below `tolerance` times the eigengap, which bounds the angular error.
    ARPACK is not used, because it rejects inputs that small collections produce: one dimension, or a zero matrix.
    """
    max_size = min(len(start), MAX_ITERATIONS)
    basis, tridiagonal = np.empty((max_size, len(start)), np.float32), np.zeros((max_size, max_size))
    residual, norm = start, np.sqrt(start @ start)
    for size in range(1, max_size + 1):
        krylov = basis[:size]
        krylov[-1] = residual / norm
        product = matvec(krylov[-1])
        coefficients = tridiagonal[size - 1, :size] = krylov @ product
        residual = product - coefficients @ krylov
        residual -= (krylov @ residual) @ krylov  # float32 needs a second orthogonalization pass
        norm = np.sqrt(residual @ residual)
        is_exhausted = size == max_size or norm <= 1e-5 * np.sqrt(product @ product)
        if is_exhausted or size % CONVERGENCE_CHECK_INTERVAL == 0:
            eigenvalues, eigenvectors = np.linalg.eigh(tridiagonal[:size, :size])
            if is_exhausted or norm * abs(eigenvectors[-1, -1]) <= tolerance * (eigenvalues[-1] - eigenvalues[-2]):
                break
    return np.asarray(eigenvectors[:, -1] @ krylov, np.float32)
