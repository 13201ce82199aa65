"""The exact scan: every unvisited leaf, unless its constant bits alone exceed the distance threshold.

    constant_bits    uint8[leaf groups, 2 * bytes, 64]    per leaf: the bits that are 1 in all rows, then those 0

Leaf groups are the outer loop, so a batch reads each from memory once. Queries that must read most of a leaf group's
bytes share one tiled or bit-sliced scan; the others scan it separately.
"""

import numpy as np

from hashlens.codes.kernels.bit_sliced_scan import (
    ADDER_INPUTS,
    MAX_SLICED_BITS,
    SLICE_LEAVES,
    THRESHOLD_WORDS,
    list_slice_offsets,
    scan_slices,
)
from hashlens.codes.kernels.jit import compile_allocating_helper, compile_helper
from hashlens.codes.kernels.leaf_scan import append_positions, scan_leaves
from hashlens.codes.kernels.lower_bounds import (
    PREFETCH_DISTANCE,
    LookupTables,
    allocate_aligned,
    allocate_tables,
    compute_partial_bounds,
    needs_most_groups,
    prefetch_groups,
    set_threshold,
    sort_groups_by_weight,
)
from hashlens.codes.kernels.tiled_scan import allocate_tile_buffers, scan_tiles
from hashlens.codes.kernels.top_k import Ids, Masks, TopKState, has_many_ties, mask_tie_winners, update_tables
from hashlens.codes.kernels.vector_operations import LEAF_SIZE, mask_at_most
from hashlens.codes.kernels.word_operations import count_ones, count_trailing_zeros

MIN_SHARED_QUERIES = 4
MAX_FAILED_CHECKS = 4  # after this many leaf groups in a row with no leaf pruned, checks back off exponentially
MAX_CHECK_INTERVAL = 128


@compile_allocating_helper
def scan_remaining_leaves(state: TopKState, queries: Ids, visited: Masks, n_bits: int, part: int, n_parts: int) -> None:
    """Scan every `n_parts`th run of leaf groups, from run `part`. `visited` is (queries, leaf groups)."""
    (n_queries, n_leaf_groups), n_bytes, n_groups = (
        visited.shape,
        state.leaves.shape[1],
        state.luts.group_order.shape[1],
    )
    constant_luts, failed_checks = allocate_tables(n_queries, 2 * n_bytes), np.zeros(n_queries, np.int64)
    can_share = len(queries) >= MIN_SHARED_QUERIES
    is_bit_sliced = can_share and state.is_plain and n_bits <= MAX_SLICED_BITS
    offsets = np.empty((n_queries + 1, n_bits + ADDER_INPUTS if is_bit_sliced else 0), np.uint16)
    for query in queries:
        _set_constant_bit_weights(state.luts, query, 8 * n_bytes, constant_luts)
        if is_bit_sliced:
            list_slice_offsets(state, query, n_bits, offsets[query])
    for bit in range(offsets.shape[1]):
        offsets[-1, bit] = min(bit, n_bits) * SLICE_LEAVES
    tile_buffers = allocate_tile_buffers(n_groups if can_share else 0)
    slices = allocate_aligned(is_bit_sliced * (8 * n_bytes + 2) * 8 * SLICE_LEAVES).view(np.int64)
    thresholds = np.empty((n_queries, THRESHOLD_WORDS), np.int64)

    run_length = 32 if len(queries) == 1 else 2  # long runs for prefetching; short ones stay in cache
    pending, selected = np.empty((run_length, n_queries), np.int64), np.empty(run_length * LEAF_SIZE, np.int64)
    shared = np.empty(n_queries, np.int64)
    for start in range(part * run_length, n_leaf_groups, n_parts * run_length):
        stop, n_shared = min(start + run_length, n_leaf_groups), 0
        for query in queries:
            update_tables(state, query)
            n_pending = _find_pending_leaves(
                state, query, constant_luts, visited[query], failed_checks, start, stop, pending
            )
            density = n_pending / ((stop - start) * LEAF_SIZE)
            read_fraction = density * min(state.luts.scales[query]["min_depth"] + 1, n_groups) / n_groups
            is_dense = (
                read_fraction > 0.1 if is_bit_sliced else read_fraction > 0.35 and needs_most_groups(state.luts, query)
            )
            if can_share and is_dense:
                shared[n_shared] = query
                n_shared += 1
            elif n_pending:
                n_selected = 0
                for leaf_group in range(start, stop):
                    n_selected = append_positions(selected, n_selected, leaf_group, pending[leaf_group - start, query])
                scan_leaves(state, query, selected[:n_selected], density > 0.6)
        for leaf_group in range(start, stop if n_shared else start):
            first_leaf, masks = leaf_group * LEAF_SIZE, pending[leaf_group - start]
            if is_bit_sliced:
                scan_slices(state, shared[:n_shared], first_leaf, masks, slices, offsets, thresholds, n_bits)
            else:
                scan_tiles(state, shared[:n_shared], first_leaf, masks, tile_buffers)


@compile_helper
def _set_constant_bit_weights(luts: LookupTables, query: int, n_bits: int, constant_luts: LookupTables) -> None:
    """Weight a leaf's constant bits, so that their sum is the cost of those that differ from the query."""
    weights, constant_weights = luts.signed_weights[query], constant_luts.signed_weights[query]
    for bit in range(n_bits):
        constant_weights[bit], constant_weights[n_bits + bit] = max(weights[bit], 0), max(-weights[bit], 0)
    sort_groups_by_weight(constant_luts, query)


@compile_helper
def _find_pending_leaves(
    state: TopKState, query: int, luts: LookupTables, visited: Masks, failed_checks: Ids, start: int, stop: int,
    pending: Masks,
) -> int:  # fmt: skip
    """Write the leaves that a query must still scan to `pending[leaf_group - start, query]`; return their count."""
    count, scale_state, constant_bits = 0, luts.scales[query], state.constant_bits
    for leaf_group in range(start, stop):
        leaf_mask = ~visited[leaf_group]
        failed_checks[query] = n_failed = failed_checks[query] + 1
        if n_failed < MAX_FAILED_CHECKS or not n_failed & (n_failed - 1) & (MAX_CHECK_INTERVAL - 1):
            set_threshold(luts, query, state.query_states[query]["distance_threshold"])
            prefetch_groups(luts, query, constant_bits, leaf_group + PREFETCH_DISTANCE // 2, scale_state["min_depth"])
            bounds = compute_partial_bounds(luts, query, constant_bits, leaf_group, scale_state["limit"])[0]
            within = mask_at_most(bounds, scale_state["limit"])
            failed_checks[query] *= within == -1
            leaf_mask &= within
        untested = leaf_mask
        while untested and has_many_ties(state, query):
            lane = count_trailing_zeros(untested)
            untested &= untested - 1
            if not mask_tie_winners(state, query, leaf_group * LEAF_SIZE + lane):
                leaf_mask &= ~(1 << lane)
        pending[leaf_group - start, query] = leaf_mask
        count += count_ones(leaf_mask)
    return count
