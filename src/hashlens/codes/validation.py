"""Validation of `CodeIndex` arguments, and their conversion to the arrays that the kernels take."""

from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hashlens.codes.kernels.search import find_invalid_weight_row
from hashlens.codes.query import Codes, Query

MAX_BITS = 8192
MAX_ID = np.iinfo(np.int64).max - 1
_UINT8 = np.dtype(np.uint8)  # compares faster than the scalar type


def check_count(value: Any, name: str, maximum: int = MAX_ID) -> int:
    if type(value) is int and 0 < value <= maximum:
        return value
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < 1:
        raise ValueError(f"{name} must be an integer of at least 1, got {value!r}.")
    if value > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {value:,}.")
    return int(value)


def check_codes(codes: ArrayLike, n_bits: int) -> Codes:
    """Return rows of packed bits; a single code is one row. The result may share memory with `codes`."""
    rows, n_bytes = np.asarray(codes), -(-n_bits // 8)
    if rows.ndim == 1:
        rows = rows.reshape(-1, len(rows) or n_bytes)
    if rows.ndim != 2 or rows.shape[1] != n_bytes:
        raise ValueError(
            f"Codes of {n_bits} bits are rows of {n_bytes} bytes, got the shape {rows.shape}. "
            "A hasher's `transform` returns them, and `hashlens.codes.pack_bits` packs bits."
        )
    if rows.dtype != _UINT8:
        with np.errstate(invalid="ignore"):
            converted = rows.astype(np.uint8) if rows.dtype.kind in "iuf" else None
        if converted is None or (converted != rows).any():
            problem = (
                f"dtype {rows.dtype}"
                if converted is None
                else f"other values in row {(converted != rows).any(1).argmax()}"
            )
            raise ValueError(f"codes must be integers from 0 to 255, got {problem}.")
        rows = converted
    if n_bits % 8 and (padding := rows[:, -1] >> n_bits % 8).any():
        raise ValueError(
            f"Row {(padding > 0).argmax()} has a 1 beyond its {n_bits} bits. Bit j is bit j % 8 of its byte."
        )
    return rows


def check_query(query: Query | ArrayLike, n_bits: int) -> Query:
    """Return the query with contiguous, writable arrays, so that every query has the same Numba type."""
    raw_codes, raw_weights = (query.codes, query.weights) if isinstance(query, Query) else (query, None)
    codes, weights = check_codes(raw_codes, n_bits), raw_weights
    if not codes.flags.carray:
        codes = codes.copy()
    if weights is not None:
        weights = np.array(weights, np.float32, order="C", ndmin=2, copy=None)
        if not weights.flags.carray:
            weights = weights.copy()
        if weights.shape != (len(codes), n_bits):
            raise ValueError(f"weights must have the shape {(len(codes), n_bits)}, got {weights.shape}.")
        if (row := find_invalid_weight_row(weights)) >= 0:
            raise ValueError(f"weights must be finite and non-negative, got other values in row {row}.")
    return (
        query if isinstance(query, Query) and codes is raw_codes and weights is raw_weights else Query(codes, weights)
    )


def check_ids(ids: ArrayLike | Set[int], name: str = "ids") -> NDArray[np.int64]:
    array = np.atleast_1d(np.asarray(list(ids) if isinstance(ids, Set) else ids))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        hint = " For a mask, pass `np.flatnonzero(mask)`." if array.dtype == bool else ""
        raise ValueError(f"{name} must be a list of integers, got {array.dtype} of shape {array.shape}.{hint}")
    if array.size and array.max() > MAX_ID:
        raise ValueError(f"An id must be at most {MAX_ID}, got {array.max()}.")
    return np.require(array, np.int64, ["C", "ALIGNED", "WRITEABLE"])
