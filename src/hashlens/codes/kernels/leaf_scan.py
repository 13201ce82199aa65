"""Scans of leaves for one query.

selected    int64[n]          leaf indices
bounds      uint16[n * 64]    the lower bound of each row of n leaves
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_helper, compile_inline
from hashlens.codes.kernels.lower_bounds import (
    MAX_SUM,
    NO_PREFETCH,
    PREFETCH_DISTANCE,
    compute_half_bounds,
    compute_partial_bounds,
    halve_limit,
    needs_most_groups,
    prefetch_groups,
    set_threshold,
)
from hashlens.codes.kernels.top_k import Ids, TopKState, compact_candidates, push_candidates, update_tables
from hashlens.codes.kernels.vector_operations import (
    LEAF_SIZE,
    has_lane_at_most,
    load_lanes,
    mask_at_most,
    min_lanes,
    store_lanes,
)
from hashlens.codes.kernels.word_operations import count_ones, count_trailing_zeros

PREFETCH_BYTES = 8192  # how far a scan of whole leaves prefetches
CACHED_BYTES = 1 << 20  # a smaller segment is likely to be in the L2 cache, where prefetching only costs time
TYPICAL_THRESHOLD = 0.4  # of the total weight; scales the tables of a scan that has no threshold yet
MAX_TWO_PASS_K = 32

type Bounds = NDArray[np.uint16]


@compile_helper
def scan_leaves(state: TopKState, query: int, selected: Ids, expects_full_reads: bool) -> None:
    """Push the rows of the selected leaves whose lower bounds are within the threshold.

    With `expects_full_reads` and even weights, leaves are read whole. Otherwise each is read only until it is pruned.
    """
    luts, n_groups, limit = state.luts, state.luts.group_order.shape[1], update_tables(state, query)
    n_prefetched, depth = 0, float(n_groups if needs_most_groups(luts, query) else luts.scales[query]["min_depth"])
    lookahead = 1 + PREFETCH_BYTES // (LEAF_SIZE * state.leaves.shape[1])
    if state.leaves.size < CACHED_BYTES:
        n_prefetched = len(selected)
    for index, leaf in enumerate(selected):
        reads_all = expects_full_reads and needs_most_groups(luts, query)
        while n_prefetched < min(index + (lookahead if reads_all else PREFETCH_DISTANCE), len(selected)):
            prefetch_groups(luts, query, state.leaves, selected[n_prefetched], int(depth))
            n_prefetched += 1
        if reads_all:
            bounds = compute_half_bounds(
                luts, query, state.leaves, leaf, selected[min(n_prefetched, len(selected) - 1)]
            )
            row_mask, n_prefetched = mask_at_most(bounds, halve_limit(luts, limit)), n_prefetched + 1
        else:
            bounds, groups_read = compute_partial_bounds(luts, query, state.leaves, leaf, limit)
            row_mask = mask_at_most(bounds, limit)
            depth = max(groups_read + 0.9, depth - 0.125)  # nearby leaves need similar depths
        if row_mask:
            push_candidates(state, query, leaf, row_mask)
            limit = update_tables(state, query)


@compile_helper
def scan_in_two_passes(state: TopKState, query: int, n_leaves: int, bounds: Bounds) -> None:
    """Search a small segment exactly: store every row's bound, push the lowest first, then those that can still win.

    Few rows are scored, and the tables are built once. `bounds` needs room for one more leaf.
    """
    luts, query_state, scale_state = state.luts, state.query_states[query], state.luts.scales[query]
    set_threshold(
        luts, query, min(query_state["distance_threshold"], int(TYPICAL_THRESHOLD * scale_state["total_weight"]))
    )
    scale, minima_offset = scale_state["scale"], n_leaves * LEAF_SIZE
    for leaf in range(n_leaves):
        leaf_bounds = compute_half_bounds(luts, query, state.leaves, leaf, NO_PREFETCH)
        store_lanes(leaf_bounds, bounds, leaf * LEAF_SIZE)
        store_lanes(min_lanes(leaf_bounds, load_lanes(bounds, minima_offset if leaf else 0)), bounds, minima_offset)
    first_limit = 0  # the kth lowest of the 64 lanes' minima, which at least k rows are within
    for bit in range(15, -1, -1):
        n_within = count_ones(mask_at_most(load_lanes(bounds, minima_offset), first_limit + (1 << bit) - 1))
        first_limit += (n_within < state.k) << bit
    previous_limit = -1
    for max_limit in (first_limit, MAX_SUM):
        limit = min(_scale_threshold(state, query, scale), max_limit)
        for leaf in range(n_leaves if limit > previous_limit else 0):
            stored_bounds = load_lanes(bounds, leaf * LEAF_SIZE)
            if has_lane_at_most(stored_bounds, limit):
                pushed_mask = mask_at_most(stored_bounds, previous_limit) if previous_limit >= 0 else 0
                push_candidates(state, query, leaf, mask_at_most(stored_bounds, limit) & ~pushed_mask)
                limit = min(_scale_threshold(state, query, scale), max_limit)
        compact_candidates(state, query)
        previous_limit = max_limit


@compile_inline
def _scale_threshold(state: TopKState, query: int, scale: float) -> int:
    """Return the limit for half bounds from tables of `scale`, which may have been rebuilt since."""
    return halve_limit(state.luts, int(state.query_states[query]["distance_threshold"] * scale + 1e-6))


@compile_inline
def has_even_weights(state: TopKState, query: int) -> bool:
    """Return whether the median group has half the mean weight or more, so that TYPICAL_THRESHOLD is a fair guess."""
    group_weights = state.luts.group_weights[query]
    return bool(
        2 * len(group_weights) * group_weights[len(group_weights) // 2] >= state.luts.scales[query]["total_weight"]
    )


@compile_inline
def append_positions(selected: Ids, n_selected: int, leaf_group: int, mask: int) -> int:
    """Append the index of each leaf in `mask` to the first `n_selected` items, and return the new count."""
    while mask:
        selected[n_selected] = leaf_group * LEAF_SIZE + count_trailing_zeros(mask)
        n_selected += 1
        mask &= mask - 1
    return n_selected
