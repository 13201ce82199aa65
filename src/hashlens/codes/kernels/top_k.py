"""The top-k state of a batch of queries on one segment, and the exact scoring of candidates.

    candidate_distances    int64[queries, capacity]    in units of the integer weights, unsorted
    candidate_ids          int64[queries, capacity]    ids, then the positions of rows pushed since the last compaction

A push appends in constant time. A full buffer is compacted to its k best by quickselect, which lowers the distance
threshold. Ids are read only then, so their cache misses overlap with the scan.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_allocating_helper, compile_helper, compile_inline
from hashlens.codes.kernels.lower_bounds import (
    Leaves,
    LookupTables,
    allocate_tables,
    filter_by_lower_bound,
    set_threshold,
    sort_groups_by_weight,
)
from hashlens.codes.kernels.selection import select_smallest, sort_pairs
from hashlens.codes.kernels.vector_operations import LEAF_SIZE, mask_ids_below, prefetch_line
from hashlens.codes.kernels.word_operations import (
    count_ones,
    count_trailing_zeros,
    negate_set_bits,
    sum_constant_bit_costs,
    sum_set_bit_weights,
)
from hashlens.codes.query import Codes

EMPTY_ID = np.iinfo(np.int64).max
MAX_UNFILTERED_ROWS = 6  # up to this count, exact scoring is cheaper than refining the bounds
MIN_SPARE_CAPACITY = 6
MIN_TIES = 64  # with 2k more: the ties at the threshold after which whole leaves are tested for ties

type Ids = NDArray[np.int64]
type Masks = NDArray[np.int64]  # one bit per row of a leaf, or per leaf of a leaf group
type Distances = NDArray[np.float64]

_QUERY_STATE = np.dtype(
    [
        ("weight_unit", "f8"),  # the value of 1 in the integer weights
        ("base_distance", "i8"),  # the distance to a code of zeros
        ("distance_threshold", "i8"),  # of the kth candidate at the last compaction
        ("id_threshold", "i8"),  # that candidate's id, or EMPTY_ID if there were fewer than k
        ("tie_count", "i8"),  # rows pushed at exactly the threshold
        ("candidate_count", "i8"),
        ("resolved_count", "i8"),  # the leading candidates that hold ids
    ]
)


class TopKState(NamedTuple):
    leaves: Leaves
    ids: Ids
    constant_bits: Leaves
    eligible: Masks
    k: int
    is_plain: bool
    luts: LookupTables
    query_states: NDArray[Any]
    candidate_distances: NDArray[np.int64]
    candidate_ids: Ids


@compile_allocating_helper
def allocate_state(
    leaves: Leaves, ids: Ids, constant_bits: Leaves, eligible: Masks, n_queries: int, k: int, is_plain: bool
) -> TopKState:
    luts, query_states = allocate_tables(n_queries, leaves.shape[1]), np.zeros(n_queries, _QUERY_STATE)
    shape = n_queries, k + max(k // 2, MIN_SPARE_CAPACITY)
    distances, candidate_ids = np.empty(shape, np.int64), np.empty(shape, np.int64)
    return TopKState(leaves, ids, constant_bits, eligible, k, is_plain, luts, query_states, distances, candidate_ids)


@compile_helper
def quantize_weights(state: TopKState, query: int, code: Codes, weights: NDArray[np.float32], precision: int) -> None:
    """Round the weights to integers of at most `precision` bits, and negate those of the query's set bits."""
    signed_weights, query_state = state.luts.signed_weights[query], state.query_states[query]
    max_weight = np.float32(0)
    for bit in range(len(weights)):
        max_weight = weights[bit] if weights[bit] > max_weight else max_weight
    scale = math.ldexp(1.0, precision - math.frexp(max_weight)[1])
    for bit in range(len(weights)):
        signed_weights[bit] = np.int32(np.rint(weights[bit] * scale))
    query_state["weight_unit"] = 1 / scale
    for byte in range(len(code)):
        negate_set_bits(signed_weights, 8 * byte, code[byte])
    base_distance = 0
    for bit in range(len(weights)):
        base_distance += max(-signed_weights[bit], 0)
    query_state["base_distance"] = base_distance
    sort_groups_by_weight(state.luts, query)


@compile_helper
def load_results(state: TopKState, query: int, distances: Distances, ids: Ids) -> None:
    """Start from the sorted results of earlier segments. An unfilled slot has EMPTY_ID and the search radius."""
    query_state, count = state.query_states[query], 0
    while count < len(ids) and ids[count] != EMPTY_ID:
        state.candidate_distances[query, count] = int(distances[count] / query_state["weight_unit"])
        state.candidate_ids[query, count] = ids[count]
        count += 1
    threshold = min(distances[-1] / query_state["weight_unit"], state.luts.scales[query]["total_weight"])
    query_state["candidate_count"] = query_state["resolved_count"] = count
    query_state["distance_threshold"], query_state["id_threshold"] = int(threshold), ids[-1]


@compile_helper
def store_results(state: TopKState, query: int, distances: Distances, ids: Ids, stack: Ids) -> None:
    """Write the k best candidates in ascending order. `stack` is a scratch buffer of k + 1 items."""
    compact_candidates(state, query)
    query_state = state.query_states[query]
    sort_pairs(state.candidate_distances[query], state.candidate_ids[query], query_state["candidate_count"], stack)
    for index in range(query_state["candidate_count"]):
        distances[index] = state.candidate_distances[query, index] * query_state["weight_unit"]
        ids[index] = state.candidate_ids[query, index]


@compile_helper
def compact_candidates(state: TopKState, query: int) -> None:
    """Keep the k best candidates, and set the thresholds to the worst of them."""
    query_state, k = state.query_states[query], state.k
    distances, ids, count = state.candidate_distances[query], state.candidate_ids[query], query_state["candidate_count"]
    if count == query_state["resolved_count"]:
        return
    for index in range(query_state["resolved_count"], count):
        ids[index] = state.ids[ids[index]]
    query_state["candidate_count"] = query_state["resolved_count"] = min(count, k)
    if count >= k:
        select_smallest(distances, ids, count, k)
        query_state["tie_count"] *= distances[k - 1] == query_state["distance_threshold"]
        query_state["distance_threshold"], query_state["id_threshold"] = distances[k - 1], ids[k - 1]


@compile_inline
def push_candidates(state: TopKState, query: int, leaf: int, row_mask: int) -> None:
    """Score the masked rows of a leaf exactly, and append those within the threshold. The lookup tables must exist."""
    query_state, weights, n_bytes = state.query_states[query], state.luts.signed_weights, state.leaves.shape[1]
    row_mask &= state.eligible[leaf]
    if count_ones(row_mask) > MAX_UNFILTERED_ROWS:
        row_mask &= _refine_leaf(state, query, leaf)
    while row_mask:
        lane = count_trailing_zeros(row_mask)
        row_mask &= row_mask - 1
        distance = query_state["base_distance"] + sum_set_bit_weights(
            state.leaves, leaf * n_bytes * LEAF_SIZE + lane, LEAF_SIZE, n_bytes, weights, query * weights.shape[1]
        )
        if distance <= query_state["distance_threshold"]:
            count, position = query_state["candidate_count"], leaf * LEAF_SIZE + lane
            prefetch_line(state.ids, position)
            state.candidate_distances[query, count], state.candidate_ids[query, count] = distance, position
            query_state["candidate_count"] += 1
            query_state["tie_count"] += distance == query_state["distance_threshold"]
            if count + 1 == state.candidate_ids.shape[1]:
                compact_candidates(state, query)


@compile_inline
def update_tables(state: TopKState, query: int) -> int:
    """Bring the query's lookup tables up to date with its threshold, and return their limit."""
    set_threshold(state.luts, query, state.query_states[query]["distance_threshold"])
    return int(state.luts.scales[query]["limit"])


@compile_helper
def _refine_leaf(state: TopKState, query: int, leaf: int) -> int:
    """Return a mask that keeps every row of the leaf that can enter the top k."""
    row_mask = mask_tie_winners(state, query, leaf) if has_many_ties(state, query) else -1
    if row_mask and not state.is_plain:  # the bounds of a plain query have no rounding error
        update_tables(state, query)
        row_mask &= filter_by_lower_bound(state.luts, query, state.leaves, leaf)
    return row_mask


@compile_inline
def has_many_ties(state: TopKState, query: int) -> bool:
    return bool(state.query_states[query]["tie_count"] > MIN_TIES + 2 * state.k)


@compile_inline
def mask_tie_winners(state: TopKState, query: int, leaf: int) -> int:
    """Return all rows, or if the leaf's constant bits alone reach the threshold, those whose ids win a tie."""
    query_state, weights, n_bytes = state.query_states[query], state.luts.signed_weights, state.leaves.shape[1]
    start = leaf // LEAF_SIZE * 2 * n_bytes * LEAF_SIZE + leaf % LEAF_SIZE
    bound = sum_constant_bit_costs(state.constant_bits, start, LEAF_SIZE, n_bytes, weights, query * weights.shape[1])
    if bound < query_state["distance_threshold"]:
        query_state["tie_count"] -= 1  # so that the test ends where it does not help
        return -1
    return int(mask_ids_below(state.ids, leaf * LEAF_SIZE, query_state["id_threshold"]))
