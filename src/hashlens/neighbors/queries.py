"""Validation of query vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hashlens.columns import convert_to_matrix


def validate_queries(queries: ArrayLike, dim: int | None) -> NDArray[np.float32]:
    """Return a vector, or rows of vectors, as a writable float32 matrix. A `dim` of None accepts any width.

    The values of float32 input are left to the search, which checks them as it normalizes them.
    """
    matrix = queries if type(queries) is np.ndarray and queries.dtype != object else convert_to_matrix(queries)
    if matrix.ndim == 1:
        matrix = matrix[None] if len(matrix) else matrix.reshape(0, dim or 0)
    if matrix.ndim != 2 or dim not in (None, matrix.shape[1]):
        width = dim or "dim"
        raise ValueError(f"Queries must have shape ({width},) or (n, {width}), got shape {np.shape(queries)}.")
    if matrix.dtype != np.float32:
        return normalize_queries(matrix)
    return matrix if matrix.flags.carray else matrix.copy()


def normalize_queries(queries: NDArray[Any]) -> NDArray[np.float32]:
    """Return rows of any scale at length 1. Raise ValueError for one that has no direction."""
    try:
        values = queries.astype(np.float64, "C", casting="unsafe" if queries.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"Queries must hold real numbers. {error}") from error
    peaks = np.abs(values).max(axis=1, keepdims=True, initial=0)
    for row in np.flatnonzero(~np.isfinite(peaks) | (peaks == 0))[:1]:
        problem = "is all zeros, so it has no cosine with any vector" if peaks[row] == 0 else "holds NaN or infinity"
        raise ValueError(f"Query {row} {problem}.")
    values /= peaks
    unit_queries: NDArray[np.float32] = (values / np.sqrt(np.vecdot(values, values))[:, None]).astype(np.float32)
    return unit_queries
