"""The steps that every search of an inverted file shares: bound the centroids' scores, then scan a list."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_allocating_helper, compile_helper, compile_inline
from hashlens.codes.kernels.vector_operations import LEAF_SIZE, prefetch_line
from hashlens.codes.kernels.word_operations import count_trailing_zeros
from hashlens.neighbors.kernels.fast_scan import (
    Bytes,
    TableScale,
    bound_leaf,
    build_tables,
    compute_margin,
)
from hashlens.neighbors.kernels.float_vectors import add_unordered
from hashlens.neighbors.kernels.selection import SPARE_COUNT, pad_values
from hashlens.neighbors.kernels.vectors import Floats, normalize_vector, rotate_vector

CENTROID_DEVIATIONS = 1.0  # an error here only changes the order in which lists are probed
PREFETCH_DISTANCE = 128  # rows


class Quantizer(NamedTuple):
    """The trained part of an inverted file. List j has the centroid `lengths[j] * normalize(centroids[j])`."""

    permutations: NDArray[np.uint32]  # (rounds, bits)
    signs: Floats  # (rounds, bits)
    rotated_mean: Floats
    centroids: NDArray[np.uint16]  # (lists, dim) float16
    lengths: Floats
    centroid_records: Bytes  # the centroids, encoded as one list whose own centroid is the mean


class Lists(NamedTuple):
    """The encoded rows. List j holds the positions from `starts[j]` to `starts[j + 1]`."""

    records: Bytes
    rows: NDArray[np.uint32]  # at each position
    starts: NDArray[np.int64]


class QueryState(NamedTuple):
    unit: Floats
    rotated: Floats
    scratch: Floats
    tables: Bytes
    centroid_bounds: Floats


type Arrays = tuple[Any, ...]  # a Quantizer or Lists as a plain tuple, which Numba dispatches on faster


@compile_allocating_helper
def allocate_query_state(quantizer: Quantizer) -> QueryState:
    bit_count = len(quantizer.rotated_mean)
    return QueryState(
        np.empty(quantizer.centroids.shape[1], np.float32),
        np.empty(bit_count, np.float32),
        np.empty(bit_count, np.float32),
        np.empty(4 * bit_count, np.uint8),
        np.empty(len(quantizer.centroids) + SPARE_COUNT, np.float32),
    )


@compile_helper
def start_query(quantizer: Quantizer, query: Floats, state: QueryState) -> bool:
    """Fill `state` for `query`. Return False if the query is zero or not finite."""
    if not normalize_vector(query, state.unit):
        return False
    rotate_vector(state.unit, quantizer.permutations, quantizer.signs, state.scratch, state.rotated)
    mean_score, squared_length = np.float32(0), np.float32(0)
    for bit in range(len(state.rotated)):
        mean_score = add_unordered(mean_score, quantizer.rotated_mean[bit] * state.rotated[bit])
        squared_length = add_unordered(squared_length, quantizer.rotated_mean[bit] * quantizer.rotated_mean[bit])
    scale = prepare_tables(quantizer, state, np.float64(mean_score), np.float64(squared_length))
    margin = compute_margin(scale, np.float64(mean_score), np.float64(squared_length), CENTROID_DEVIATIONS)
    list_count = len(quantizer.centroids)
    for index in range(0, list_count, LEAF_SIZE):
        bound_leaf(
            quantizer.centroid_records, 0, list_count, index, index + PREFETCH_DISTANCE, state.tables, scale,
            np.float64(mean_score), margin, np.inf, state.centroid_bounds, index,
        )  # fmt: skip
    pad_values(state.centroid_bounds, list_count)
    return True


@compile_inline
def prepare_tables(quantizer: Quantizer, state: QueryState, centroid_score: Any, squared_length: Any) -> TableScale:
    """Build the tables with the gamma that minimizes the error for rows near one centroid."""
    gamma = min(max(centroid_score / (squared_length + 1e-9), -1.5), 1.5)
    return build_tables(state.rotated, quantizer.rotated_mean, gamma, state.scratch, state.tables)


@compile_inline
def scan_list(
    lists: Lists, list_index: int, next_list_index: int, length: float, cosine: float, tables: Bytes,
    scale: TableScale, deviations: float, threshold: float, bounds: Floats, positions: NDArray[np.int64], count: int,
) -> int:  # fmt: skip
    """Append to the `count` candidates the rows of a list whose bounds exceed `threshold`, and return the new count.

    `length` and `cosine` are those of the list's centroid. The start of the next list is prefetched.
    """
    start, next_start = lists.starts[list_index], lists.starts[next_list_index]
    size = lists.starts[list_index + 1] - start
    margin = compute_margin(scale, length * cosine, length * length, deviations)
    for index in range(0, size, LEAF_SIZE):
        overrun = index + PREFETCH_DISTANCE - max(size, PREFETCH_DISTANCE)
        ahead = start + index + PREFETCH_DISTANCE if overrun < 0 else next_start + overrun
        leaf_start = count
        mask = bound_leaf(
            lists.records, start, size, index, ahead, tables, scale, length * cosine, margin, threshold, bounds, count
        )
        while mask:
            lane = count_trailing_zeros(mask)
            bounds[np.uint64(count)] = bounds[np.uint64(leaf_start + lane)]
            positions[np.uint64(count)] = start + index + lane
            prefetch_line(lists.rows, start + index + lane)
            count += 1
            mask &= mask - 1
    return count
