"""`EmbeddingIndex`: the searches over one version of a float16 array."""

from typing import TYPE_CHECKING

import numpy as np

from hashlens.neighbors.exact import Embeddings, ExactScan, Floats, Mask, Rows
from hashlens.neighbors.queries import normalize_queries

if TYPE_CHECKING:
    from hashlens.neighbors.inverted_file import InvertedFile


class EmbeddingIndex:
    """Searches `embeddings`, each row scaled to length 1, and never returns `unused_rows`. It is immutable.

    Without an `inverted_file` every search is exact. With one, which may cover only the first rows, the scores are
    still exact but a true result may be missed. A result has min(k, eligible rows) entries, best first.
    """

    def __init__(
        self, embeddings: Embeddings, unused_rows: Rows | None = None, inverted_file: InvertedFile | None = None
    ) -> None:
        self.row_count, self.dim = embeddings.shape
        self._exact_scan = ExactScan(embeddings)
        self._searcher = inverted_file.create_searcher(embeddings) if inverted_file else None
        self._spare_masks: list[Mask] = []  # of the used rows; each concurrent search takes its own
        self._is_used: Mask | None = None
        self._used_count = self.row_count
        self._is_used, self._used_count = self._compute_eligibility(None, unused_rows)

    def search(
        self, queries: Floats, k: int, allowed_rows: Rows | None = None, excluded_rows: Rows | None = None
    ) -> tuple[Rows, Floats]:
        """Return the `k` nearest rows to each query, and their cosines, at a recall of 0.95 or more."""
        is_filtered = allowed_rows is not None or excluded_rows is not None
        return self._search_top_k(queries, k, allowed_rows, excluded_rows, use_gap_rule=not is_filtered)

    def search_linear(
        self, weights: Floats, k: int, allowed_rows: Rows | None = None, excluded_rows: Rows | None = None
    ) -> tuple[Rows, Floats]:
        """Return the `k` rows with the highest `weights . row`, and those scores, at a recall of 0.98 or more."""
        direction, norm = self._split_weights(weights)
        rows, cosines = self._search_top_k(direction[None], k, allowed_rows, excluded_rows, use_gap_rule=False)
        return rows[0], cosines[0] * np.float32(norm)

    def find_above(
        self, weights: Floats, threshold: float, allowed_rows: Rows | None = None, excluded_rows: Rows | None = None
    ) -> tuple[Rows, Floats]:
        """Return the ascending rows with `weights . row >= threshold`, and those scores."""
        direction, norm = self._split_weights(weights)
        min_cosine = threshold / norm if norm else np.inf if threshold > 0 else -np.inf
        if self._searcher:
            rows, cosines = self._searcher.search_range(direction, float(min_cosine))
        else:
            cosines = self._exact_scan.compute_cosines(direction[None])[0]
            rows = np.flatnonzero(cosines >= min_cosine)
            cosines = cosines[rows]
        is_eligible, _ = self._compute_eligibility(allowed_rows, excluded_rows)
        kept = slice(None) if is_eligible is None else is_eligible[rows]
        return rows[kept], cosines[kept] * np.float32(norm)

    def _search_top_k(
        self, queries: Floats, k: int, allowed_rows: Rows | None, excluded_rows: Rows | None, use_gap_rule: bool
    ) -> tuple[Rows, Floats]:
        if queries.shape[1:] != (self.dim,):
            raise ValueError(f"queries must have shape (n, {self.dim}), got shape {queries.shape}.")
        if allowed_rows is None and excluded_rows is not None and 0 < len(excluded_rows) < self.row_count // 100:
            # A round excludes a few rows. Building a mask of all rows for that would take longer than its search.
            try:
                mask = self._spare_masks.pop()
            except IndexError:
                mask = np.ones(self.row_count, np.bool_) if self._is_used is None else self._is_used.copy()
            rows = np.unique(excluded_rows[excluded_rows < self.row_count])
            rows = rows[mask[rows]]
            mask[rows] = False
            result = self._search_eligible(queries, k, mask, self._used_count - len(rows), use_gap_rule)
            mask[rows] = True
            self._spare_masks.append(mask)
            return result
        return self._search_eligible(queries, k, *self._compute_eligibility(allowed_rows, excluded_rows), use_gap_rule)

    def _search_eligible(
        self, queries: Floats, k: int, is_eligible: Mask | None, eligible_count: int, use_gap_rule: bool
    ) -> tuple[Rows, Floats]:
        shape = len(queries), min(k, eligible_count)
        rows, scores = np.empty(shape, np.int64), np.empty(shape, np.float32)
        if not (
            self._searcher and self._searcher.search(queries, is_eligible, eligible_count, use_gap_rule, rows, scores)
        ):
            unit_queries = normalize_queries(queries)  # raises the error for a query that the searcher rejected
            if rows.size:
                self._exact_scan.search(unit_queries, is_eligible, rows, scores)
        return rows, scores

    def _split_weights(self, weights: Floats) -> tuple[Floats, float]:
        """Return the direction and the length of `weights`. Any direction serves for zeros."""
        if weights.shape != (self.dim,):
            raise ValueError(f"weights must have shape ({self.dim},), got shape {weights.shape}.")
        norm = float(np.linalg.norm(weights.astype(np.float64)))
        return normalize_queries(weights[None] if norm else np.ones((1, self.dim)))[0], norm

    def _compute_eligibility(self, allowed_rows: Rows | None, excluded_rows: Rows | None) -> tuple[Mask | None, int]:
        """Return the mask of the rows that a search may return, or None for all, and their count."""
        if allowed_rows is None and (excluded_rows is None or not len(excluded_rows)):
            return self._is_used, self._used_count
        is_eligible = np.full(self.row_count, allowed_rows is None)
        # Rows that were appended after this version of the array are ignored.
        if allowed_rows is not None:
            is_eligible[allowed_rows[allowed_rows < self.row_count]] = True
        if excluded_rows is not None:
            is_eligible[excluded_rows[excluded_rows < self.row_count]] = False
        if self._is_used is not None:
            is_eligible &= self._is_used
        return is_eligible, int(np.count_nonzero(is_eligible))
