"""The scan for a batch of weighted queries: a tile of rows is unpacked once, then read by every query.

planes    uint8[groups * 4, TILE_SIZE]                  one table index of each row of the tile
phases    uint8[phases, QUERIES_PER_PASS, TILE_SIZE]    the sums of each phase, then a phase of zeros
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_allocating_helper, compile_helper, compile_inline
from hashlens.codes.kernels.leaf_scan import Bounds
from hashlens.codes.kernels.lower_bounds import (
    GROUP_TABLE_BYTES,
    PHASE_GROUPS,
    Leaves,
    LookupTables,
    allocate_aligned,
    halve_limit,
)
from hashlens.codes.kernels.table_lookup import (
    GROUP_BYTES,
    INDICES_PER_GROUP,
    QUERIES_PER_PASS,
    TILE_SIZE,
    extract_indices,
    load_tile,
    sum_tile_entries,
)
from hashlens.codes.kernels.top_k import Ids, Masks, TopKState, push_candidates, update_tables
from hashlens.codes.kernels.vector_operations import (
    LEAF_SIZE,
    add_saturating,
    average_bytes,
    has_lane_at_most,
    load_lanes,
    mask_at_most,
    prefetch_line,
    store_lanes,
    widen_bytes,
)

TILE_LEAVES = TILE_SIZE // LEAF_SIZE
PASS_SIZE = QUERIES_PER_PASS * TILE_SIZE


class TileBuffers(NamedTuple):
    planes: NDArray[np.uint8]
    phases: NDArray[np.uint8]
    bounds: Bounds


@compile_allocating_helper
def allocate_tile_buffers(n_groups: int) -> TileBuffers:
    planes = allocate_aligned(n_groups * INDICES_PER_GROUP * TILE_SIZE)
    return TileBuffers(
        planes, allocate_aligned((n_groups // PHASE_GROUPS + 2) * PASS_SIZE), np.empty(TILE_SIZE, np.uint16)
    )


@compile_helper
def scan_tiles(state: TopKState, queries: Ids, first_leaf: int, pending: Masks, buffers: TileBuffers) -> None:
    """Scan the leaf group that starts at `first_leaf`. `pending` masks the leaves that each query must scan."""
    luts, (planes, phases, bounds), n_groups = state.luts, buffers, state.luts.group_order.shape[1]
    for tile in range(first_leaf, min(first_leaf + LEAF_SIZE, len(state.leaves)), TILE_LEAVES):
        _unpack_tile(state.leaves, tile, planes)
        for index in range(0, len(queries), QUERIES_PER_PASS):
            tables_a = queries[index] * n_groups * GROUP_TABLE_BYTES
            tables_b = queries[min(index + 1, len(queries) - 1)] * n_groups * GROUP_TABLE_BYTES
            # Phases go through memory: kept in registers, they make LLVM spill in the innermost loop.
            for phase, start in enumerate(range(0, n_groups, PHASE_GROUPS)):
                sums = sum_tile_entries(
                    luts.entries, tables_a, tables_b, planes, start, min(start + PHASE_GROUPS, n_groups)
                )
                store_lanes(sums, phases, phase * PASS_SIZE)
            for member in range(1 if QUERIES_PER_PASS == 1 else min(2, len(queries) - index)):
                query = queries[index + member]
                limit = _combine_phases(luts, query, phases, member * TILE_SIZE, bounds)
                if limit >= 0:
                    for part in range(TILE_LEAVES):
                        row_mask = mask_at_most(load_lanes(bounds, part * LEAF_SIZE), limit)
                        if row_mask and pending[query] >> (tile + part - first_leaf) & 1:
                            push_candidates(state, query, tile + part, row_mask)
                    update_tables(state, query)


@compile_inline
def _combine_phases(luts: LookupTables, query: int, phases: NDArray[np.uint8], offset: int, bounds: Bounds) -> int:
    """Write the tile's scaled `bounds` and return their limit; or return -1 if no row is within it."""
    n_groups, limit = luts.group_order.shape[1], halve_limit(luts, luts.scales[np.uint64(query)]["limit"])
    means = _average_phase_pair(phases, offset)
    if n_groups <= 4 * PHASE_GROUPS:  # short codes stay in 8 bits
        if n_groups > 2 * PHASE_GROUPS:
            means, limit = average_bytes(means, _average_phase_pair(phases, offset + 2 * PASS_SIZE)), (limit + 1) >> 1
        if not has_lane_at_most(means, min(limit, 255)):
            return -1
    sums = widen_bytes(means)
    for pair in range(1, -(-n_groups // (2 * PHASE_GROUPS)) if n_groups > 4 * PHASE_GROUPS else 0):
        sums = add_saturating(sums, widen_bytes(_average_phase_pair(phases, offset + 2 * pair * PASS_SIZE)))
    store_lanes(sums, bounds, 0)
    return limit if has_lane_at_most(sums, limit) else -1


@compile_inline
def _average_phase_pair(phases: NDArray[np.uint8], offset: int) -> Any:
    return average_bytes(load_tile(phases, offset), load_tile(phases, offset + PASS_SIZE))


@compile_inline
def _unpack_tile(leaves: Leaves, tile: int, planes: NDArray[np.uint8]) -> None:
    leaf_bytes = LEAF_SIZE * leaves.shape[1]
    for part in range(TILE_LEAVES):
        start = (tile + part) * leaf_bytes
        for group, offset in enumerate(range(0, leaf_bytes, GROUP_BYTES * LEAF_SIZE)):
            for column in range(GROUP_BYTES):
                prefetch_line(leaves, start + TILE_LEAVES * leaf_bytes + offset + column * LEAF_SIZE)
            for plane, indices in enumerate(extract_indices(leaves, start + offset)):
                store_lanes(indices, planes, (INDICES_PER_GROUP * group + plane) * TILE_SIZE + part * LEAF_SIZE)
