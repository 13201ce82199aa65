"""The ridge regression from a code's bits to real values."""

import numpy as np

from hashlens.hashers.arrays import Bits, Vectors


def fit_linear_decoder(bits: Bits, values: Vectors, ridge: float = 1.0) -> Vectors:
    """Return the coefficients, (columns of `values`, bits): the amount that a 1 in each bit adds to each value."""
    centered = bits.astype(np.float32)
    centered -= centered.mean(axis=0)
    gram = (centered.T @ centered).astype(float) + ridge * np.eye(bits.shape[1])
    return np.ascontiguousarray(np.linalg.solve(gram, centered.T @ values).T, np.float32)
