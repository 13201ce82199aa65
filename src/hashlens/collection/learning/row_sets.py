"""Operations on ascending arrays of row numbers."""

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.storage.embeddings import Rows

NO_ROWS: Rows = np.empty(0, np.int64)


def is_member(rows: Rows, ascending_rows: Rows) -> NDArray[np.bool_]:
    """Return `np.isin(rows, ascending_rows)`, by binary search."""
    if not len(ascending_rows):
        return np.zeros(len(rows), bool)
    return np.asarray(ascending_rows.take(ascending_rows.searchsorted(rows), mode="clip") == rows)


def merge_rows(*row_sets: Rows) -> Rows:
    """Return the ascending union."""
    rows = np.sort(np.concatenate([NO_ROWS, *row_sets]))
    return rows[np.diff(rows, prepend=-1) > 0]


def subsample_rows(rows: Rows, max_count: int) -> Rows:
    """Return at most `max_count` rows, chosen by a hash, so that adding one row changes at most one choice."""
    if len(rows) <= max_count:
        return rows
    hashes = rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.sort(rows[np.argpartition(hashes, max_count)[:max_count]])
