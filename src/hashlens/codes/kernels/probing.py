"""Probing: scan the leaves with the nearest centroids, within the cells with the nearest centroids.

    centroids         uint8[leaf groups, bytes, 64]    one code per leaf, in the layout of rows
    cell_centroids    uint8[cell groups, bytes, 64]    one code per cell
    cell_starts       int64[cells + 1]                 the first leaf of each cell

Each round scans more leaves. The probability that a neighbour lies beyond the r nearest leaves decays about as 1 / r,
so the number of the current top k that the last two rounds found estimates the number still missing. Where there is
no such decay, that number stays high, and probing ends in an exact scan.
"""

from typing import Any, NamedTuple

import numpy as np

from hashlens.codes.kernels.jit import compile_allocating_helper, compile_helper, compile_inline
from hashlens.codes.kernels.leaf_scan import Bounds, append_positions, scan_leaves
from hashlens.codes.kernels.lower_bounds import (
    MAX_SUM,
    Leaves,
    LookupTables,
    allocate_tables,
    compute_half_bounds,
    prefetch_groups,
    set_threshold,
    sort_groups_by_weight,
)
from hashlens.codes.kernels.top_k import EMPTY_ID, Ids, Masks, TopKState, compact_candidates
from hashlens.codes.kernels.vector_operations import LEAF_SIZE, load_lanes, mask_at_most, store_lanes
from hashlens.codes.kernels.word_operations import count_ones, negate_set_bits
from hashlens.codes.query import Codes

FIRST_LEAVES = 10
FAST_GROWTH = 4.0  # of the leaf count per round, while no stopping rule is applied
SLOW_GROWTH = 1.5
MIN_SLOW_LEAVES = 40  # so the stopping rule sees at least 90 leaves; on fewer, its estimate is mostly noise
CENTROIDS_PER_VISIT = 16  # centroids that are compared per scanned leaf
MIN_OPEN_CELLS = 4
PREFETCH_GROUPS = 4
# For a literal argument, Numba would compile a second specialization of a helper.
_ZERO: Any = np.int64(0)
_TRUE: Any = np.True_


class CentroidTree(NamedTuple):
    centroids: Leaves
    cell_centroids: Leaves
    cell_starts: Ids


@compile_allocating_helper
def probe_nearest_leaves(
    state: TopKState, query: int, code: Codes, tree: CentroidTree, visited: Masks, max_leaves: int, tolerance: float
) -> bool:
    """Scan up to `max_leaves` leaves and mark them in `visited`.

    Stop and return True once the last two rounds found fewer than `tolerance` of the top k.
    """
    centroids, cell_centroids, cell_starts = tree
    luts = allocate_tables(1, len(code))
    _smooth_weights(state.luts, query, code, luts)
    n_cells, cell_groups = len(cell_starts) - 1, np.empty(len(cell_centroids), np.int64)
    cell_bounds, opened_cells = np.empty(LEAF_SIZE * len(cell_groups), np.uint16), np.zeros(len(cell_groups), np.int64)
    for cell_group in range(len(cell_groups)):
        cell_groups[cell_group] = cell_group
    opened_cells[-1] = -2 << ((n_cells - 1) % LEAF_SIZE)  # padding
    _score_centroids(luts, cell_centroids, cell_groups, cell_bounds)

    leaf_groups, is_open = np.empty(len(centroids), np.int64), np.zeros(len(centroids), np.int64)
    bounds = np.empty(LEAF_SIZE * len(centroids), np.uint16)
    selected = np.empty(LEAF_SIZE * len(centroids) + n_cells, np.int64)
    history = np.empty((2, state.k), np.int64)  # the top k distances after each of the last two rounds
    n_groups = n_open_cells = n_visited = n_slow_rounds = 0
    cell_level = leaf_level = _ZERO
    target, query_state = float(min(FIRST_LEAVES, max_leaves)), state.query_states[query]
    while n_visited < max_leaves:
        cell_target = min(n_cells, MIN_OPEN_CELLS + int(CENTROIDS_PER_VISIT * target * n_cells / cell_starts[-1]))
        count = cell_target - n_open_cells
        n_new_cells, cell_level = _select_lowest(cell_bounds, cell_groups, opened_cells, count, cell_level, selected)
        n_open_cells, n_scored = n_open_cells + n_new_cells, n_groups
        for cell in selected[:n_new_cells]:
            for leaf_group in range(cell_starts[cell] // LEAF_SIZE, -(-cell_starts[cell + 1] // LEAF_SIZE)):
                if not is_open[leaf_group]:
                    is_open[leaf_group], leaf_groups[n_groups] = 1, leaf_group
                    n_groups += 1
        _score_centroids(luts, centroids, leaf_groups[n_scored:n_groups], bounds[LEAF_SIZE * n_scored :])
        count = min(int(target), max_leaves) - n_visited
        n_new, leaf_level = _select_lowest(bounds, leaf_groups[:n_groups], visited, count, leaf_level, selected)
        scan_leaves(state, query, selected[:n_new], _TRUE)
        compact_candidates(state, query)
        n_visited += n_new
        if not n_new and n_open_cells == n_cells:
            break
        is_slow = tolerance > 0 and n_visited >= MIN_SLOW_LEAVES and query_state["id_threshold"] != EMPTY_ID
        if is_slow and n_new:
            n_found = _count_new_neighbors(state, query, history[n_slow_rounds % 2])
            n_slow_rounds += 1
            if n_slow_rounds > 2 and n_found < tolerance:
                return True
        target *= SLOW_GROWTH if is_slow else FAST_GROWTH
    return False


@compile_helper
def _count_new_neighbors(state: TopKState, query: int, previous: Ids) -> int:
    """Return how many of the top k are not among the `previous` distances, and replace those by the current ones."""
    distances, threshold = state.candidate_distances[query], state.query_states[query]["distance_threshold"]
    n_new_nearer, n_displaced = 0, 0
    for index in range(state.k):
        n_new_nearer += int(distances[index] < threshold) - int(previous[index] < threshold)
        n_displaced += previous[index] > threshold
        previous[index] = distances[index]
    return max(n_new_nearer, n_displaced)  # a row that only wins a tie by its id is not new


@compile_helper
def _smooth_weights(luts: LookupTables, query: int, code: Codes, centroid_luts: LookupTables) -> None:
    """Average each weight with the mean, because a leaf's rows differ from its centroid in some bits."""
    weights, smoothed, row = luts.signed_weights[query], centroid_luts.signed_weights[0], _ZERO
    mean = 1 + luts.scales[query]["total_weight"] // (8 * len(code))
    for bit in range(8 * len(code)):
        smoothed[bit] = (abs(weights[bit]) + mean) >> 1
    for byte in range(len(code)):
        negate_set_bits(smoothed, 8 * byte, code[byte])
    sort_groups_by_weight(centroid_luts, row)
    set_threshold(centroid_luts, row, centroid_luts.scales[row]["total_weight"] // 2)


@compile_helper
def _score_centroids(luts: LookupTables, centroids: Leaves, leaf_groups: Ids, bounds: Bounds) -> None:
    row = _ZERO
    for leaf_group in leaf_groups[:PREFETCH_GROUPS]:
        prefetch_groups(luts, row, centroids, leaf_group, luts.group_order.shape[1])
    for index, leaf_group in enumerate(leaf_groups):
        next_group = leaf_groups[min(index + PREFETCH_GROUPS, len(leaf_groups) - 1)]
        store_lanes(compute_half_bounds(luts, row, centroids, leaf_group, next_group), bounds, index * LEAF_SIZE)


@compile_helper
def _select_lowest(
    bounds: Bounds, leaf_groups: Ids, visited: Masks, count: int, level: int, selected: Ids
) -> tuple[int, int]:
    """Move up to `count` unvisited positions with the lowest bounds to `selected`.

    Return how many, and the highest of their bounds, which is the next call's `level`.
    """
    low, high, n_below_low, step = 0, MAX_SUM, 0, 2
    while low < high and count > 0:  # find the last position's bound: gallop from `level`, then bisect
        middle = (low + high) // 2
        if high == MAX_SUM:
            middle = min(middle, low + step if low else max(level - 1, 0))
        n_within, step = 0, 2 * step
        for index, leaf_group in enumerate(leaf_groups):
            n_within += count_ones(_mask_unvisited(bounds, index, middle, visited[leaf_group]))
        if n_within < count:
            low, n_below_low = middle + 1, n_within
        else:
            high = middle
    n_selected, n_ties = 0, count - n_below_low
    for index, leaf_group in enumerate(leaf_groups[: len(leaf_groups) * (count > 0)]):
        mask = _mask_unvisited(bounds, index, low - 1, visited[leaf_group]) if low else 0
        ties = _mask_unvisited(bounds, index, low, visited[leaf_group]) & ~mask
        while ties and n_ties:
            mask, ties, n_ties = mask | ties & -ties, ties & ties - 1, n_ties - 1
        visited[leaf_group] |= mask
        n_selected = append_positions(selected, n_selected, leaf_group, mask)
    return n_selected, low if count > 0 else level


@compile_inline
def _mask_unvisited(bounds: Bounds, index: int, limit: int, visited_mask: int) -> int:
    return int(mask_at_most(load_lanes(bounds, index * LEAF_SIZE), limit) & ~visited_mask)
