"""Exact search in NumPy, for arrays too small to benefit from an inverted file."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hashlens.linalg import normalize_rows, widen_float16

type Embeddings = NDArray[np.float16]
type Floats = NDArray[np.float32]
type Rows = NDArray[np.int64]
type Mask = NDArray[np.bool_]

MAX_SMALL_ROWS = 16_384
MAX_VALUES = 1 << 24  # float32 values in memory at once: 64 MB


def is_small(embeddings: Embeddings) -> bool:
    return len(embeddings) <= MAX_SMALL_ROWS and embeddings.size <= MAX_VALUES


def take_unit_rows(embeddings: Embeddings, rows: Rows | slice) -> Floats:
    return normalize_rows(widen_float16(embeddings[rows]))


class ExactScan:
    """Scores every row. The unit rows of a small array are cached; a larger one is decoded chunk by chunk."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings

    def compute_cosines(self, unit_queries: Floats) -> Floats:
        if is_small(self._embeddings):
            return unit_queries @ self._unit_embeddings.T
        step = max(1, MAX_VALUES // 16 // self._embeddings.shape[1])
        chunks = (slice(start, start + step) for start in range(0, len(self._embeddings), step))
        return np.hstack([unit_queries @ take_unit_rows(self._embeddings, chunk).T for chunk in chunks])

    def search(self, unit_queries: Floats, is_eligible: Mask | None, rows: Rows, scores: Floats) -> None:
        """Fill `rows` and `scores` with each query's best eligible rows. Ties go to the lower row."""
        k, step = rows.shape[1], max(1, MAX_VALUES // len(self._embeddings))
        for start in range(0, len(unit_queries), step):
            block = self.compute_cosines(unit_queries[start : start + step])
            if is_eligible is not None:
                block[:, ~is_eligible] = -np.inf
            for query, cosines in enumerate(block, start):
                candidates = np.flatnonzero(cosines >= np.partition(cosines, -k)[-k])
                rows[query] = candidates[np.argsort(-cosines[candidates], kind="stable")[:k]]
                scores[query] = cosines[rows[query]]

    @cached_property
    def _unit_embeddings(self) -> Floats:
        return take_unit_rows(self._embeddings, slice(None))
