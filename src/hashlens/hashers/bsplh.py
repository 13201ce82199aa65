"""Bootstrap sequential projection learning (Wu, Zhu, Cai, Chen and Bu, TKDE 2013), as the BBSHR paper states it.

A pair gains weight according to the accumulated error of all previous bits. Equation numbers are the BBSHR paper's.
"""

from itertools import count
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval

from hashlens.codes.kernels.jit import compile_kernel
from hashlens.hashers.arrays import Vectors, to_signs
from hashlens.hashers.base import Constraints
from hashlens.hashers.projections import PairUpdate
from hashlens.hashers.sequential import SequentialHasher


class BSPLH(SequentialHasher):
    """One table of boosted bits.

    Args:
        n_anchors: the number of k-means anchors whose weights are the features. None uses the vectors themselves.
        regularization: λ, the weight of the unsupervised term. None selects it on held-out labelled rows.
        deflation: the fraction of each projection that is removed from the labelled rows; 0 is Algorithm 1 as
            printed. None is 0.15, or 0.4 without anchors.
        alpha: a similar pair gains weight while its mean bit agreement, from -1 to 1, is below this.
        beta: a dissimilar pair gains weight while its mean bit agreement is above this.
    """

    _parameter_constraints: ClassVar[Constraints] = SequentialHasher._parameter_constraints | {
        name: [Interval(Real, -1, 1, closed="both")] for name in ("alpha", "beta")
    }

    def __init__(
        self,
        n_bits: int = 32,
        n_anchors: int | None = 300,
        regularization: float | None = None,
        deflation: float | None = None,
        alpha: float = 1.0,
        beta: float = -1.0,
        random_state: int | None = None,
    ) -> None:
        self.n_bits = n_bits
        self.n_anchors = n_anchors
        self.regularization = regularization
        self.deflation = deflation
        self.alpha = alpha
        self.beta = beta
        self.random_state = random_state

    def _make_pair_update(self, S: Vectors) -> PairUpdate:
        weights, D, bit_counter = S.copy(), np.zeros(S.shape, np.int16), count(1)
        alpha, beta = np.float32(self.alpha), np.float32(self.beta)
        return lambda projected: update_pair_weights(
            weights, S, D, to_signs(projected > 0), next(bit_counter), alpha, beta
        )


@compile_kernel
def update_pair_weights(
    weights: Vectors, S: Vectors, D: NDArray[np.int16], h: Vectors, k: int, alpha: np.float32, beta: np.float32
) -> Vectors:
    """Add the k-th bit `h` to the agreement counts D, and set `weights` to S + ΔS, in the lower triangles."""
    zero, half, inverse_k = np.float32(0), np.float32(0.5), np.float32(1 / k)
    for i in range(len(h)):
        row, S_i, D_i, h_i = weights[i], S[i], D[i], h[i]
        for j in range(i + 1):
            D_i[j] += np.int16(h_i * h[j])
            mean = np.float32(D_i[j]) * inverse_k
            A, B = max(half * (alpha - mean), zero), min(half * (beta - mean), zero)
            row[j] = S_i[j] + (A if S_i[j] > 0 else B if S_i[j] < 0 else zero)  # Eq. 9
    return weights
