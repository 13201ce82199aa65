"""Top-k search: probe lists in the order of their centroids' cosines, and rescore the rows that may enter the top k.

A query stops by one of two rules.

- The gap rule, for queries that resemble the rows. The list of rank r is probed if
  `r * (best centroid cosine - its centroid cosine) <= max_gap_ratio * (1 - k-th best cosine so far)`.
- The stall rule, for any other query. Probing ends once `min_scan_count` rows are scanned, and STALL_FACTOR times as
  many as when the top k last changed. If the centroids say little about the query, that is every row.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.heap import replace_heap_root, sort_heap
from hashlens.codes.kernels.jit import compile_helper, compile_inline, compile_kernel, log_compilation
from hashlens.neighbors.kernels.probing import (
    Arrays,
    Lists,
    Quantizer,
    QueryState,
    allocate_query_state,
    prepare_tables,
    scan_list,
    start_query,
)
from hashlens.neighbors.kernels.selection import (
    MIN_SCORE,
    SPARE_COUNT,
    argsort_descending,
    as_int64,
    pad_values,
    take_largest,
)
from hashlens.neighbors.kernels.vectors import Floats, score_rows

type Indices = NDArray[np.int64]

STALL_RULE_DEVIATIONS = 2.7  # a true result escapes rescoring with probability 0.0035 at most
STALL_FACTOR = 8
MIN_CANDIDATES = 48  # that are collected before the first rescoring
MAX_CANDIDATES = 512  # that wait for rescoring between two lists
FIRST_BATCH_SIZE, MAX_BATCH_SIZE = 6, 96  # lists that are ordered at a time


class Candidates(NamedTuple):
    """The rows that await rescoring, the best rows so far, and scratch space."""

    bounds: Floats
    positions: Indices
    rows: Indices
    scores: Floats
    heap_distances: NDArray[np.float64]  # negated cosines
    heap_rows: Indices


class ListBatch(NamedTuple):
    indices: Indices
    cosines: Floats
    order: Indices


@compile_helper
def _push_rows(embeddings: NDArray[np.uint16], count: int, query: Floats, candidates: Candidates) -> bool:
    """Score the first `count` of `candidates.rows` exactly. Return whether any entered the heap."""
    score_rows(embeddings, candidates.rows, count, query, candidates.scores)
    distances, heap_rows, has_changed = candidates.heap_distances, candidates.heap_rows, False
    for index in range(count):
        distance, row = -np.float64(candidates.scores[index]), candidates.rows[index]
        if distance < distances[0] or (distance == distances[0] and row < heap_rows[0]):
            replace_heap_root(distances, heap_rows, len(heap_rows), distance, row)
            has_changed = True
    return has_changed


@compile_helper
def _rescore_candidates(
    embeddings: NDArray[np.uint16], list_rows: NDArray[np.uint32], is_eligible: NDArray[np.bool_], query: Floats,
    candidates: Candidates, count: int,
) -> bool:  # fmt: skip
    """Rescore the highest bounds first, until the rest are below the k-th best. Return whether the heap changed."""
    pad_values(candidates.bounds, count)
    batch_size, has_more, has_changed = len(candidates.heap_rows), True, False
    while has_more:
        threshold = -candidates.heap_distances[0]
        taken_count, has_more = take_largest(candidates.bounds, count, batch_size, threshold, candidates.rows)
        row_count = as_int64(0)
        for index in range(taken_count):
            row = np.int64(list_rows[candidates.positions[candidates.rows[index]]])
            candidates.rows[row_count] = row
            row_count += len(is_eligible) == 0 or is_eligible[row]
        has_changed |= _push_rows(embeddings, row_count, query, candidates)
        batch_size += batch_size // 2 + 1
    return has_changed


@compile_inline
def _compute_min_cosine(best_cosine: float, max_gap_ratio: float, rank: int, threshold: float) -> float:
    """Return the least centroid cosine that the gap rule accepts at `rank`, given the k-th best cosine."""
    if threshold == MIN_SCORE or max_gap_ratio == np.inf:
        return MIN_SCORE
    return max(MIN_SCORE, best_cosine - max_gap_ratio * max(1 - threshold, 1e-6) / rank)


@compile_inline
def _probe_lists(
    quantizer: Quantizer, lists: Lists, embeddings: NDArray[np.uint16], is_eligible: NDArray[np.bool_],
    state: QueryState, batch: ListBatch, candidates: Candidates, max_gap_ratio: float, deviations: float,
    min_typical_cosine: float, min_scan_count: int,
) -> None:  # fmt: skip
    """Take batches of lists by their centroids' bounds, order each batch exactly, and scan it until a rule stops."""
    list_count, k = len(quantizer.centroids), len(candidates.heap_rows)
    batch_size, has_more, rank, best_cosine, min_cosine = as_int64(FIRST_BATCH_SIZE), True, 1, MIN_SCORE, MIN_SCORE
    scan_count, stall_start = 0, 0
    while has_more:
        size, has_more = take_largest(state.centroid_bounds, list_count, batch_size, min_cosine, batch.indices)
        if not size:
            break
        score_rows(quantizer.centroids, batch.indices, size, state.unit, batch.cosines)
        argsort_descending(batch.cosines, size, batch.order)
        best_cosine = max(best_cosine, np.float64(batch.cosines[batch.order[0]]))
        if rank == 1:
            length = np.float64(quantizer.lengths[batch.indices[batch.order[0]]])
            scale = prepare_tables(quantizer, state, length * best_cosine, length * length)
            if best_cosine < min_typical_cosine:
                max_gap_ratio, deviations = np.inf, STALL_RULE_DEVIATIONS
        count = as_int64(0)
        for turn in range(size + 1):
            threshold = -candidates.heap_distances[0]
            is_last = turn == size or batch.cosines[batch.order[turn]] < min_cosine
            if is_last or count > (max(2 * k, MIN_CANDIDATES) if threshold == MIN_SCORE else MAX_CANDIDATES):
                if _rescore_candidates(embeddings, lists.rows, is_eligible, state.unit, candidates, count):
                    threshold, stall_start = -candidates.heap_distances[0], scan_count
                count = as_int64(0)
            if not is_last:
                index, next_index = (
                    batch.indices[batch.order[turn]],
                    batch.indices[batch.order[min(turn + 1, size - 1)]],
                )
                count = scan_list(
                    lists, index, next_index, np.float64(quantizer.lengths[index]),
                    np.float64(batch.cosines[batch.order[turn]]), state.tables, scale, deviations, threshold,
                    candidates.bounds, candidates.positions, count,
                )  # fmt: skip
                rank, scan_count = rank + 1, scan_count + lists.starts[index + 1] - lists.starts[index]
            min_cosine = _compute_min_cosine(best_cosine, max_gap_ratio, rank, threshold)
            if is_last:
                break
        is_stalled = max_gap_ratio == np.inf and scan_count >= max(min_scan_count, STALL_FACTOR * stall_start)
        has_more = has_more and not (is_stalled and candidates.heap_rows[0] >= 0)
        batch_size = min(2 * batch_size, MAX_BATCH_SIZE)


@compile_kernel
def search_top_k(
    quantizer_arrays: Arrays, list_arrays: Arrays, max_list_size: int, embeddings: NDArray[np.uint16],
    is_eligible: NDArray[np.bool_], extra_rows: Indices, heap_size: int, max_gap_ratio: float, deviations: float,
    min_typical_cosine: float, min_scan_count: int, queries: Floats, rows: Indices, scores: Floats,
) -> bool:  # fmt: skip
    """Write each query's best rows and cosines, best first. Return False if a query is zero or not finite.

    An empty `is_eligible` allows every row. `extra_rows`, which no list holds, are always scored; a `max_list_size`
    of 0 skips the lists. A row is rescored if its estimate is within `deviations` standard deviations of the k-th best.
    The stall rule serves a query whose best centroid cosine is below `min_typical_cosine`.
    """
    quantizer, lists = Quantizer(*quantizer_arrays), Lists(*list_arrays)
    state = allocate_query_state(quantizer)
    capacity, list_count = max(MAX_CANDIDATES, 2 * heap_size) + max_list_size + SPARE_COUNT, len(quantizer.centroids)
    candidates = Candidates(
        np.empty(capacity, np.float32), np.empty(capacity, np.int64), np.empty(capacity, np.int64),
        np.empty(capacity, np.float32), np.empty(heap_size, np.float64), np.empty(heap_size, np.int64),
    )  # fmt: skip
    batch = ListBatch(
        np.empty(list_count, np.int64), np.empty(list_count + SPARE_COUNT, np.float32), np.empty(list_count, np.int64)
    )
    for query in range(len(queries)):
        if not start_query(quantizer, queries[query], state):
            return False
        for index in range(heap_size):
            candidates.heap_distances[index], candidates.heap_rows[index] = -MIN_SCORE, -1
        if max_list_size:
            _probe_lists(
                quantizer, lists, embeddings, is_eligible, state, batch, candidates, max_gap_ratio, deviations,
                min_typical_cosine, min_scan_count,
            )  # fmt: skip
        for start in range(0, len(extra_rows), capacity):
            count = min(capacity, len(extra_rows) - start)
            for index in range(count):
                candidates.rows[index] = extra_rows[start + index]
            _push_rows(embeddings, count, state.unit, candidates)
        sort_heap(candidates.heap_distances, candidates.heap_rows)
        for index in range(rows.shape[1]):
            rows[query, index], scores[query, index] = candidates.heap_rows[index], -candidates.heap_distances[index]
    return True


log_compilation(search_top_k, "Compiling the embedding search for this CPU. The result is cached.")
