"""Lower bounds on the weighted distances from a query to the 64 codes of a leaf, from 8-bit lookup tables.

    leaves     uint8[leaves, bytes, 64]                    a column holds one byte of each of 64 codes
    entries    uint8[2, queries, groups, 4, TABLE_SIZE]    the scaled cost of each index: units, then sixteenths

The scale follows the distance threshold, so the tables keep the resolution that the search needs for any weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_allocating_helper, compile_helper, compile_inline
from hashlens.codes.kernels.table_lookup import (
    GROUP_BYTES,
    INDICES_PER_GROUP,
    TABLE_SIZE,
    extract_indices,
    fill_tables,
    look_up_entries,
)
from hashlens.codes.kernels.vector_operations import (
    LEAF_SIZE,
    add_saturating,
    add_wrapping,
    average_bytes,
    make_zero_bytes,
    make_zero_sums,
    mask_at_most,
    prefetch_line,
    shift_lanes_right,
    widen_bytes,
)

GROUP_BITS = 8 * GROUP_BYTES
GROUP_TABLE_BYTES = INDICES_PER_GROUP * TABLE_SIZE
PHASE_GROUPS = 6 if GROUP_BYTES == 3 else 4  # a phase is the run of groups that is summed in 8 bits before widening
PHASE_MARGIN = 1.3  # for rows whose distance is spread unevenly over the phases
PHASE_LIMIT = 244  # what a phase at the threshold sums to; below 255, so that a saturated phase exceeds it
REBUILD_RATIO = 0.88  # tables are rebuilt when the threshold falls to this fraction
MAX_GROWTH = 1.25  # and when it exceeds a guess by this factor
MIN_GROUP_UNITS = 6  # in a lighter group, most entries round down to 0
MAX_SUM = 0xFFFF
NO_PREFETCH = -1
PREFETCH_DISTANCE = 12  # in leaves

type Leaves = NDArray[np.uint8]

_SCALE_STATE = np.dtype(
    [
        ("total_weight", "i8"),  # of all bits
        ("max_phase_fraction", "f8"),  # of the total weight, in the heaviest phase
        ("built_threshold", "f8"),  # the threshold for which the tables were built
        ("scale", "f8"),
        ("limit", "i8"),  # a sum of entries above this exceeds the threshold
        ("min_depth", "i8"),  # groups to read before a whole leaf is likely to exceed the limit
        ("max_depth", "i8"),  # groups after these are too light to change a bound
    ]
)


class LookupTables(NamedTuple):
    signed_weights: NDArray[np.int32]  # (queries, bits): the cost of a 1 minus that of a 0
    group_weights: NDArray[np.int64]  # (queries, groups): in roughly descending order
    group_order: NDArray[np.int64]  # (queries, groups): the group of each of those weights
    scales: NDArray[Any]
    entries: NDArray[np.uint8]
    costs: NDArray[np.uint16]  # scratch buffer


@compile_allocating_helper
def allocate_aligned(n_bytes: int) -> NDArray[np.uint8]:
    """Return zeros aligned to a cache line, with trailing padding for the last group to read into."""
    buffer = np.zeros(n_bytes + 63 + 2 * LEAF_SIZE, np.uint8)
    start = -np.int64(buffer.ctypes.data) & 63
    return buffer[start : start + n_bytes]


@compile_allocating_helper
def allocate_tables(n_queries: int, n_bytes: int) -> LookupTables:
    """Return empty tables. The caller writes `signed_weights`, then calls `sort_groups_by_weight` per query."""
    n_groups = -(-n_bytes // GROUP_BYTES)
    return LookupTables(
        np.zeros((n_queries, n_groups * GROUP_BITS), np.int32),
        np.zeros((n_queries, n_groups), np.int64),
        np.zeros((n_queries, n_groups), np.int64),
        np.zeros(n_queries, _SCALE_STATE),
        allocate_aligned(2 * n_queries * n_groups * GROUP_TABLE_BYTES),
        np.zeros(2 * n_groups * GROUP_BITS, np.uint16),
    )


@compile_helper
def sort_groups_by_weight(luts: LookupTables, query: int) -> None:
    signed_weights, scale_state = luts.signed_weights[query], luts.scales[query]
    group_weights, group_order = luts.group_weights[query], luts.group_order[query]
    phase = max_phase_weight = 0
    for group in range(len(group_order)):
        group_weight = 0
        for bit in range(GROUP_BITS):
            group_weight += abs(signed_weights[np.uint64(group * GROUP_BITS + bit)])
        phase = group_weight + (phase if group % PHASE_GROUPS else 0)
        max_phase_weight = max(max_phase_weight, phase)
        scale_state["total_weight"] += group_weight
        position = group
        while position and 3 * group_weights[position - 1] < 2 * group_weight:  # near ties keep memory order
            group_weights[position], group_order[position] = group_weights[position - 1], group_order[position - 1]
            position -= 1
        group_weights[position], group_order[position] = group_weight, group
    scale_state["max_phase_fraction"] = min(
        1.0, PHASE_MARGIN * (max_phase_weight + 1) / (scale_state["total_weight"] + 1)
    )
    scale_state["built_threshold"] = np.inf


@compile_inline
def set_threshold(luts: LookupTables, query: int, threshold: int) -> None:
    """Set the query's limit so that no code within `threshold` exceeds it."""
    scale_state = luts.scales[query]
    if not REBUILD_RATIO * scale_state["built_threshold"] <= threshold <= MAX_GROWTH * scale_state["built_threshold"]:
        _build_lookup_tables(luts, query, threshold)
    scale_state["limit"] = int(threshold * scale_state["scale"] + 1e-6)


@compile_helper
def _build_lookup_tables(luts: LookupTables, query: int, threshold: int) -> None:
    signed_weights, group_weights = luts.signed_weights[query], luts.group_weights[query]
    scale_state, costs = luts.scales[query], luts.costs
    min_depth = weight = 0
    while min_depth < len(group_weights) and weight <= 2.5 * threshold:  # half of a far code's bits differ
        weight += group_weights[min_depth]
        min_depth += 1
    scale_state["min_depth"] = min_depth
    # With even weights, a byte holds one phase of the sum. With uneven ones, any single entry may reach the limit.
    fraction, max_entry = (scale_state["max_phase_fraction"], 127) if needs_most_groups(luts, query) else (1.0, 255)
    scale = PHASE_LIMIT / max(threshold * fraction, 1)
    scale_state["built_threshold"] = threshold
    scale_state["scale"] = np.floor(scale) if scale >= 1 else scale  # an integer scale keeps Hamming distances exact
    max_depth = len(group_weights)
    while max_depth > 1 and group_weights[max_depth - 1] * scale < MIN_GROUP_UNITS:
        max_depth -= 1
    scale_state["min_depth"], scale_state["max_depth"] = min(min_depth, max_depth), max_depth
    cost_scale = 256 * scale_state["scale"]
    for bit in range(len(signed_weights)):
        cost = signed_weights[bit] * cost_scale
        costs[np.uint64(2 * bit)] = np.int32(min(max(-cost, 0.0), 65535.0))
        costs[np.uint64(2 * bit + 1)] = np.int32(min(max(cost, 0.0), 65535.0))
    for group in range(len(group_weights)):
        offset = (query * len(group_weights) + group) * GROUP_TABLE_BYTES
        fill_tables(costs, 2 * GROUP_BITS * group, max_entry, luts.entries, offset, offset + len(luts.entries) // 2)


@compile_inline
def needs_most_groups(luts: LookupTables, query: int) -> bool:
    """Return whether over a third of each leaf must be read. The tables are then scaled for whole phases."""
    return bool(3 * luts.scales[query]["min_depth"] > luts.group_order.shape[1])


@compile_inline
def compute_partial_bounds(luts: LookupTables, query: int, leaves: Leaves, leaf: int, limit: int) -> tuple[Any, int]:
    """Return a leaf's bounds and the groups read: heaviest first, stopping once every row exceeds `limit`."""
    group_order, min_depth = luts.group_order[query], luts.scales[query]["min_depth"]
    sums, depth = make_zero_sums(), 0
    while depth < luts.scales[query]["max_depth"]:
        stop, phase = min(max(min_depth, depth + 1), depth + PHASE_GROUPS), make_zero_bytes()
        for index in range(depth, stop):
            a, b, c, d = _look_up_group(luts, query, leaves, leaf, group_order[np.uint64(index)])
            phase = add_saturating(phase, add_saturating(add_saturating(a, b), add_saturating(c, d)))
        sums, depth = add_saturating(sums, widen_bytes(phase)), stop
        if not mask_at_most(sums, limit):
            break
    return sums, depth


@compile_inline
def prefetch_groups(luts: LookupTables, query: int, leaves: Leaves, leaf: int, depth: int) -> None:
    """Prefetch the `depth` heaviest groups of a leaf."""
    for index in range(depth):
        _prefetch_group(leaves, leaf, luts.group_order[query, np.uint64(index)])


@compile_inline
def compute_half_bounds(luts: LookupTables, query: int, leaves: Leaves, leaf: int, next_leaf: int) -> Any:
    """Return half of a leaf's bounds over all groups, for `halve_limit`. Prefetch `next_leaf`, unless NO_PREFETCH.

    Each pair of phases is averaged in 8 bits, rounding up, which halves the cost of widening.
    """
    sums = make_zero_sums()
    for start in range(0, luts.group_order.shape[1], 2 * PHASE_GROUPS):
        first = _sum_phase(luts, query, leaves, leaf, next_leaf, start)
        second = _sum_phase(luts, query, leaves, leaf, next_leaf, start + PHASE_GROUPS)
        sums = add_saturating(sums, widen_bytes(average_bytes(first, second)))
    return sums


@compile_inline
def halve_limit(luts: LookupTables, limit: int) -> int:
    """Return the limit for `compute_half_bounds` that keeps every row within `limit`."""
    return (limit + _count_phase_pairs(luts)) >> 1


@compile_helper
def filter_by_lower_bound(luts: LookupTables, query: int, leaves: Leaves, leaf: int) -> int:
    """Return the mask of rows that stay within the limit once the sixteenths are added."""
    sums = make_zero_sums()
    for row in (len(luts.scales) + query, query):  # sixteenths, then units
        sums = add_saturating(shift_lanes_right(sums, 4), compute_half_bounds(luts, row, leaves, leaf, NO_PREFETCH))
    rounding = 1 + -(-_count_phase_pairs(luts) // 16)  # of the limit, and of the averages of the sixteenths
    return int(mask_at_most(sums, halve_limit(luts, luts.scales[query]["limit"] + rounding)))


@compile_inline
def _count_phase_pairs(luts: LookupTables) -> int:
    return int(-(-luts.group_order.shape[1] // (2 * PHASE_GROUPS)))


@compile_inline
def _sum_phase(luts: LookupTables, query: int, leaves: Leaves, leaf: int, next_leaf: int, start: int) -> Any:
    phase = make_zero_bytes()
    for index in range(PHASE_GROUPS):  # a constant trip count is unrolled
        if start + index >= luts.group_order.shape[1]:
            break
        if next_leaf != NO_PREFETCH:
            _prefetch_group(leaves, next_leaf, start + index)
        a, b, c, d = _look_up_group(luts, query, leaves, leaf, start + index)
        phase = add_saturating(phase, add_wrapping(add_wrapping(a, b), add_wrapping(c, d)))  # a wrap only lowers it
    return phase


@compile_inline
def _prefetch_group(leaves: Leaves, leaf: int, group: int) -> None:
    for column in range(GROUP_BYTES):
        prefetch_line(leaves, (leaf * leaves.shape[1] + group * GROUP_BYTES + column) * LEAF_SIZE)


@compile_inline
def _look_up_group(luts: LookupTables, query: int, leaves: Leaves, leaf: int, group: int) -> Any:
    a, b, c, d = extract_indices(leaves, (leaf * leaves.shape[1] + group * GROUP_BYTES) * LEAF_SIZE)
    entries, table = luts.entries, (query * luts.group_order.shape[1] + group) * GROUP_TABLE_BYTES
    return (
        look_up_entries(entries, table, a),
        look_up_entries(entries, table + TABLE_SIZE, b),
        look_up_entries(entries, table + 2 * TABLE_SIZE, c),
        look_up_entries(entries, table + 3 * TABLE_SIZE, d),
    )
