"""The base class of the methods whose hash functions are hyperplanes."""

import numpy as np

from hashlens.hashers.arrays import Bits, Vectors
from hashlens.hashers.base import Hasher


class LinearHasher(Hasher):
    """Bit j is `(x - mean_) · projections_[:, j] > thresholds_[j]`. `_fit` sets these attributes."""

    mean_: Vectors  # (features,)
    projections_: Vectors  # (features, code_bits_)
    thresholds_: Vectors | float = 0.0  # (code_bits_,)

    def _bits(self, X: Vectors) -> Bits:
        return np.asarray((X - self.mean_) @ self.projections_ > self.thresholds_)
