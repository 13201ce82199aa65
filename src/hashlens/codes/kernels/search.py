"""The compiled entry point of a search on one segment: probing, then the exact scan.

    descriptor[0:3]    the leaf, byte and cell counts
    descriptor[3:9]    the addresses of the `SegmentArrays`
    descriptor[9]      the address of int64[leaves]: one bit per row that may be returned
    descriptor[10:]    int64[leaf groups]: one bit per leaf with no such row

Passing addresses avoids Numba's cost per array argument, which would be a tenth of a search of a small segment.
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.exact_scan import MIN_SHARED_QUERIES, scan_remaining_leaves
from hashlens.codes.kernels.jit import carray, cast_to_pointer, compile_kernel, log_compilation
from hashlens.codes.kernels.leaf_scan import MAX_TWO_PASS_K, has_even_weights, scan_in_two_passes
from hashlens.codes.kernels.probing import FIRST_LEAVES, CentroidTree, probe_nearest_leaves
from hashlens.codes.kernels.top_k import (
    EMPTY_ID,
    Distances,
    Ids,
    allocate_state,
    load_results,
    quantize_weights,
    store_results,
)
from hashlens.codes.kernels.vector_operations import LEAF_SIZE
from hashlens.codes.query import Codes

SEED_FRACTION = 1 / 1024  # of the leaves, probed to give an exact search its first threshold
MAX_PROBE_FRACTION = 1 / 8  # after probing this much without converging, a search ends with the exact scan
MAX_BUDGET_FRACTION = 1 / 3  # a larger leaf budget costs as much as the exact scan
MAX_TWO_PASS_LEAVES = 512


@compile_kernel
def search_segment(
    descriptor: Ids, codes: Codes, weights: NDArray[np.float32], precision: int, tolerance: float, leaf_budget: int,
    part: int, n_parts: int, best_distances: Distances, best_ids: Ids,
) -> None:  # fmt: skip
    """Merge the segment's nearest rows into each query's results, which are sorted before and after.

    Plain queries share one row of weights, all 1, with a `precision` of 1. The search is exact if `tolerance` and
    `leaf_budget` are 0. Threads that split one query each pass their `part` of `n_parts`.
    """
    n_leaves, n_bytes, n_cells, (n_queries, k) = descriptor[0], descriptor[1], descriptor[2], best_ids.shape
    n_leaf_groups, n_cell_groups = -(-n_leaves // LEAF_SIZE), -(-n_cells // LEAF_SIZE)
    leaves = carray(cast_to_pointer(descriptor[3]), (n_leaves, n_bytes, LEAF_SIZE), np.uint8)
    ids = carray(cast_to_pointer(descriptor[4]), n_leaves * LEAF_SIZE, np.int64)
    constant_bits = carray(cast_to_pointer(descriptor[6]), (n_leaf_groups, 2 * n_bytes, LEAF_SIZE), np.uint8)
    tree = CentroidTree(
        carray(cast_to_pointer(descriptor[5]), (n_leaf_groups, n_bytes, LEAF_SIZE), np.uint8),
        carray(cast_to_pointer(descriptor[7]), (n_cell_groups, n_bytes, LEAF_SIZE), np.uint8),
        carray(cast_to_pointer(descriptor[8]), n_cells + 1, np.int64),
    )
    eligible = carray(cast_to_pointer(descriptor[9]), n_leaves, np.int64)
    empty_leaves = descriptor[10:]
    state = allocate_state(leaves, ids, constant_bits, eligible, n_queries, k, precision == 1)

    is_capped = 0 < leaf_budget < MAX_BUDGET_FRACTION * n_leaves
    is_small = n_leaves <= MAX_TWO_PASS_LEAVES and k <= MAX_TWO_PASS_K and n_queries < MIN_SHARED_QUERIES
    n_seed_leaves = min(max(SEED_FRACTION * n_leaves, k / 4), MAX_PROBE_FRACTION * n_leaves)
    max_leaves = leaf_budget if is_capped else int(MAX_PROBE_FRACTION * n_leaves if tolerance else n_seed_leaves)
    visited = np.empty((n_queries, n_leaf_groups), np.int64)
    unfinished, n_unfinished = np.empty(n_queries, np.int64), 0
    for query in range(n_queries):
        quantize_weights(state, query, codes[query], weights[min(query, len(weights) - 1)], precision)
        load_results(state, query, best_distances[query], best_ids[query])
        if is_small and not is_capped and has_even_weights(state, query):
            scan_in_two_passes(state, query, tree.cell_starts[-1], np.empty((n_leaves + 1) * LEAF_SIZE, np.uint16))
            continue
        for leaf_group in range(n_leaf_groups):
            visited[query, leaf_group] = empty_leaves[leaf_group]
        has_converged = probe_nearest_leaves(
            state, query, codes[query], tree, visited[query], max(max_leaves, FIRST_LEAVES), tolerance
        )
        if not has_converged and not (is_capped and state.query_states[query]["id_threshold"] != EMPTY_ID):
            unfinished[n_unfinished] = query
            n_unfinished += 1
    if n_unfinished:
        scan_remaining_leaves(state, unfinished[:n_unfinished], visited, weights.shape[1], part, n_parts)
    stack = np.empty(k + 1, np.int64)
    for query in range(n_queries):
        store_results(state, query, best_distances[query], best_ids[query], stack)


@compile_kernel
def find_invalid_weight_row(weights: NDArray[np.float32]) -> int:
    """Return the first row that has a negative, infinite or NaN weight, or -1."""
    for row in range(len(weights)):
        is_valid = True
        for bit in range(weights.shape[1]):
            is_valid &= (weights[row, bit] >= 0) & (weights[row, bit] < np.inf)
        if not is_valid:
            return row
    return -1


log_compilation(search_segment, "Compiling the search for this CPU. That is done once.")
