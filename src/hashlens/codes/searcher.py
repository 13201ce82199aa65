"""Top-k search over all segments: search budgets, batching and threads."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.search import search_segment
from hashlens.codes.kernels.top_k import EMPTY_ID, Distances, Ids
from hashlens.codes.query import Matches, Query
from hashlens.codes.segment import Segment
from hashlens.threads import get_default_thread_count, run_in_threads

BATCH_SIZE = 256
MIN_BYTES_PER_THREAD = 8 << 20  # code bytes times queries; less work ends before a thread wakes
MIN_APPROXIMATE_ROWS = 40_000  # on fewer rows, the stopping rule cannot end a search sooner than the exact scan


class SearchBudget(NamedTuple):
    """The conditions for stopping early; 0 disables one."""

    tolerance: float  # stop once the last two probing rounds found fewer of the top k than this
    max_rows: int


EXACT = SearchBudget(0.0, 0)


def plan_recall(k: int, recall: float) -> tuple[int, float]:
    """Return the number of neighbours to track and the `tolerance` that give about `recall` of the top `k`.

    A small k has too few misses to count, so more neighbours are tracked: enough that `recall` allows 1.5 misses
    among the additional ones. The k nearest are found before those, which is the margin. For a large k, the margin
    is that only 0.6 of the allowed misses are tolerated.
    """
    return k + math.ceil(1.5 / (1 - recall) - 1e-6), 1.75 + 0.6 * (1 - recall) * k


class Searcher:
    """Searches the rows in use of some segments."""

    def __init__(self, n_bits: int, segments: Sequence[Segment]) -> None:
        self.n_bits, self.segments = n_bits, [segment for segment in segments if segment.row_count]
        self.row_count = sum(segment.row_count for segment in segments)
        self._precision = 31 - n_bits.bit_length()  # so that the sum of all weights fits in 31 bits

    def search_approximately(
        self, query: Query, k: int, n_threads: int | None, recall: float, max_rows: int
    ) -> Matches:
        """Return about `recall` of the k nearest rows, scanning no more than about `max_rows` unless that is 0."""
        if recall == 1 or self.row_count < MIN_APPROXIMATE_ROWS:
            return self.search_top_k(query, k, n_threads, SearchBudget(0.0, max_rows))
        if len(self.segments) > 1:  # the stopping rule needs a separate top k per segment
            parts = [
                part.search_approximately(query, k, n_threads, recall, -(-max_rows * part.row_count // self.row_count))
                for part in self.split_by_segment()
            ]
            best = merge_matches(parts)
        else:
            tracked_k, tolerance = plan_recall(k, recall)
            best = self.search_top_k(query, tracked_k, n_threads, SearchBudget(tolerance, max_rows))
        return Matches(best.ids[:, :k].copy(), best.distances[:, :k].copy())

    def search_top_k(
        self, query: Query, k: int, n_threads: int | None, budget: SearchBudget = EXACT, radius: float = np.inf
    ) -> Matches:
        """Return the k nearest rows. Slots beyond the rows within `radius` have the id EMPTY_ID."""
        n_queries, n_rows = len(query.codes), self.row_count
        k = min(k, n_rows)
        if budget is not EXACT:  # an estimate of the equivalent sequential rows
            n_rows = min(n_rows, 8 * budget.max_rows or n_rows) // (64 if budget.tolerance else 1)
        max_threads = n_queries * n_rows * query.codes.shape[1] // MIN_BYTES_PER_THREAD
        n_threads = min(max_threads, n_threads or get_default_thread_count()) if max_threads > 1 else 1
        if n_queries == 1 and n_threads > 1 and budget == EXACT:
            return self._search_split_rows(query, k, radius, n_threads)
        best = _allocate_matches(n_queries, k, radius)
        if n_threads > 1 or n_queries > BATCH_SIZE:
            self._search_split_queries(query, best, budget, n_threads)
        elif n_queries:
            self._search_segments(query, best.ids, best.distances, budget)
        return best

    def split_by_segment(self) -> list[Searcher]:
        return [Searcher(self.n_bits, [segment]) for segment in self.segments]

    def _search_split_queries(self, query: Query, best: Matches, budget: SearchBudget, n_threads: int) -> None:
        n_jobs = min(len(query), n_threads * math.ceil(len(query) / (BATCH_SIZE * n_threads)))

        def search_batch(job: int) -> None:
            rows = slice(len(query) * job // n_jobs, len(query) * (job + 1) // n_jobs)
            self._search_segments(query[rows], best.ids[rows], best.distances[rows], budget)

        run_in_threads(search_batch, n_jobs, n_threads)

    def _search_split_rows(self, query: Query, k: int, radius: float, n_parts: int) -> Matches:
        parts = [_allocate_matches(1, k, radius) for _ in range(n_parts)]

        def search_part(part: int) -> None:
            self._search_segments(query, parts[part].ids, parts[part].distances, EXACT, part, n_parts)

        run_in_threads(search_part, n_parts, n_parts)
        best = merge_matches(parts)
        is_new = best.ids == EMPTY_ID  # all threads probe the same leaves, so rows can repeat
        is_new[:, 0] = True
        is_new[:, 1:] |= best.ids[:, 1:] != best.ids[:, :-1]
        return Matches(best.ids[is_new][None, :k], best.distances[is_new][None, :k])

    def _search_segments(
        self, query: Query, ids: Ids, distances: Distances, budget: SearchBudget, part: int = 0, n_parts: int = 1
    ) -> None:
        codes, weights, precision = query.codes, query.weights, self._precision
        if weights is None:
            weights, precision = _get_unit_weights(self.n_bits), 1
        for segment in self.segments:
            tolerance, max_rows = budget if segment.is_clustered else EXACT
            # Rows that a filter rejects do not count towards `max_rows`.
            n_leaves = max_rows and -(-max_rows * segment.leaf_count // self.row_count)
            search_segment(
                segment.descriptor, codes, weights, precision, tolerance, n_leaves, part, n_parts, distances, ids
            )


def merge_matches(parts: Sequence[Matches]) -> Matches:
    """Return the matches of all `parts`, concatenated along the last axis and sorted by distance, then id."""
    ids = np.concatenate([part.ids for part in parts], axis=-1)
    distances = np.concatenate([part.distances for part in parts], axis=-1)
    order = np.lexsort((ids, distances))
    return Matches(np.take_along_axis(ids, order, -1), np.take_along_axis(distances, order, -1))


@cache
def _get_unit_weights(n_bits: int) -> NDArray[np.float32]:
    return np.ones((1, n_bits), np.float32)


def _allocate_matches(n_queries: int, k: int, radius: float) -> Matches:
    ids, distances = np.empty((n_queries, k), np.int64), np.empty((n_queries, k))
    ids.fill(EMPTY_ID)  # faster than np.full
    distances.fill(radius)
    return Matches(ids, distances)
