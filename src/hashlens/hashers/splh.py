"""Sequential projection learning for hashing (Wang, Kumar and Chang, ICML 2010 and TPAMI 2012).

A pair that the previous bit misclassified gains weight in proportion to the product of its two projections.
"""

from typing import ClassVar

import numpy as np

from hashlens.codes.kernels.jit import compile_kernel
from hashlens.hashers.arrays import Vectors
from hashlens.hashers.base import NONNEGATIVE_REAL, Constraints
from hashlens.hashers.projections import PairUpdate
from hashlens.hashers.sequential import SequentialHasher


class SPLH(SequentialHasher):
    """One table of sequentially learned bits, linear unless `n_anchors` is given.

    Args:
        step: the step size of the pair weights, for projections of unit variance. None is 1, or 0.03 with anchors.
            For the other parameters, see `BSPLH`.
    """

    _parameter_constraints: ClassVar[Constraints] = SequentialHasher._parameter_constraints | {
        "step": [NONNEGATIVE_REAL, None]
    }

    def __init__(
        self,
        n_bits: int = 32,
        n_anchors: int | None = None,
        regularization: float | None = None,
        deflation: float | None = None,
        step: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.n_bits = n_bits
        self.n_anchors = n_anchors
        self.regularization = regularization
        self.deflation = deflation
        self.step = step
        self.random_state = random_state

    def _make_pair_update(self, S: Vectors) -> PairUpdate:
        weights = S.copy()
        step = np.float32((0.03 if self.n_anchors else 1) if self.step is None else self.step)
        return lambda projected: update_pair_weights(
            weights, projected / np.float32(np.sqrt(np.mean(projected**2)) or 1), step
        )


@compile_kernel
def update_pair_weights(weights: Vectors, projected: Vectors, step: np.float32) -> Vectors:
    """Subtract step·p[i]·p[j] from each weight of the opposite sign, in place, in the lower triangle."""
    for i in range(len(projected)):
        row, scaled = weights[i], step * projected[i]
        for j in range(i + 1):
            product = scaled * projected[j]
            row[j] -= product if product * row[j] < 0 else np.float32(0)
    return weights
