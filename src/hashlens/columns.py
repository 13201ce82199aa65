"""Conversion of pandas, Arrow and Polars columns, without importing those libraries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def convert_to_list(values: Any) -> list[Any]:
    """Return the elements of a column, array or iterable as Python values, with None for a null.

    >>> convert_to_list(np.array(["a", "b"]))
    ['a', 'b']
    """
    if hasattr(values, "to_pylist"):  # Arrow
        return list(values.to_pylist())
    if hasattr(values, "isna") and values.ndim == 1:  # pandas, whose nulls are NaN, NA or NaT
        return [None if is_null else value for value, is_null in zip(values.tolist(), values.isna(), strict=True)]
    return list(values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else values)


def convert_to_matrix(values: Any) -> NDArray[Any]:
    """Return a column of vectors or a data frame as a two-dimensional array, and other input as `np.asarray` does."""
    array = np.asarray(values)
    if array.dtype != object or array.ndim != 1 or not len(array):
        return array
    shapes = [np.shape(row) for row in array]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(f"Row {index} of the vectors has shape {shape}, but row 0 has shape {shapes[0]}.")
    return np.stack(list(array))
