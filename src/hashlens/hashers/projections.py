"""The inner loop of sequential projection learning: Algorithm 1 of the BBSHR paper, lines 5 to 12.

The paper's cost per bit is O(n·d² + n_labelled²·d), all of it for forming M. Here M is never formed: the Lanczos method
needs only matrix-vector products, and deflating X is a rank-2 update of X'X. Symmetric matrices use only their lower
triangles, which BLAS sees as the upper triangles of their transposes.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import blas

from hashlens.hashers.arrays import Vectors
from hashlens.hashers.lanczos import compute_top_eigenvector

type PairUpdate = Callable[[Vectors], Vectors]  # maps the labelled rows' projections on the newest bit to the next S


def iterate_projections(
    Xl: Vectors, S: Vectors, regularizer: Vectors, update_pairs: PairUpdate, deflation: float, rng: np.random.Generator
) -> Iterator[Vectors]:
    """Yield one projection per bit, indefinitely. `Xl` is the labelled rows, and `regularizer` is λ · X'X / n."""
    scale, residual, regularizer = 1 / len(Xl) ** 2, np.array(Xl.T, order="F"), np.array(regularizer, order="F")

    def multiply_by_m(v: Vectors) -> Vectors:  # line 6
        weighted = blas.ssymv(scale, S.T, blas.sgemv(1, residual, v, trans=1))
        return np.asarray(blas.sgemv(1, residual, weighted, 1, blas.ssymv(1, regularizer, v)))

    while True:
        w = compute_top_eigenvector(multiply_by_m, rng.standard_normal(len(regularizer), np.float32))  # line 7
        yield w
        S = update_pairs(Xl @ w)  # lines 8 and 9
        u = blas.ssymv(1, regularizer, w)
        regularizer = blas.ssyr2(-1, w, u - (w @ u) / 2 * w, a=regularizer, overwrite_a=True)  # line 10
        if deflation:  # without it, the supervised term repeats the same few directions
            residual = blas.sger(-deflation, w, w @ residual, a=residual, overwrite_a=True)
