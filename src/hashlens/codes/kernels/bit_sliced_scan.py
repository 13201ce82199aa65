"""The scan for a batch of plain queries, by bit slicing: one vector operation adds one bit of each of 512 codes.

    slices     uint8[bits + 1, 64]    bit j of each of 512 rows; the last slice is all zeros
    counter    9 such vectors         one integer per row, one binary digit per vector, least significant first

The distance is |q| + |x| - 2 q·x, and also |q| - |x| + 2 ~q·x. So a query sums only the slices of its ones, or of
its zeros if those are fewer, with carry-save adders. A row's score is twice that sum, plus 511 - |x|.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from hashlens.codes.kernels import llvm_ir
from hashlens.codes.kernels.jit import (
    INSTRUCTION_SET,
    Vector,
    compile_helper,
    compile_inline,
    define_intrinsic,
    emit_unpack,
)
from hashlens.codes.kernels.llvm_ir import I8, I32, I64, Builder, Value
from hashlens.codes.kernels.top_k import Ids, Masks, TopKState, push_candidates
from hashlens.codes.kernels.vector_operations import LEAF_SIZE, load_lanes, prefetch_line

SLICE_LEAVES = 8
ADDER_INPUTS = 16  # slices per tree of adders
COUNTER_BITS = 9
THRESHOLD_WORDS = COUNTER_BITS + 2
MAX_SLICED_BITS = 2**COUNTER_BITS - 1

_COUNTER = types.UniTuple(Vector(64, SLICE_LEAVES), COUNTER_BITS)
_TERNARY = "llvm.x86.avx512.pternlog.q.512"
_ZEROS = llvm_ir.make_constant(I64, [0] * SLICE_LEAVES)


@compile_helper
def list_slice_offsets(state: TopKState, query: int, n_bits: int, offsets: NDArray[np.uint16]) -> None:
    """Write the offsets of the slices of a query's minority bits, padded with that of the zero slice."""
    signed_weights, count = state.luts.signed_weights[query], 0
    uses_zeros = 2 * state.query_states[query]["base_distance"] > n_bits
    for bit in range(n_bits):
        offsets[count] = bit * SLICE_LEAVES
        count += (signed_weights[bit] > 0) == uses_zeros
    for position in range(count, len(offsets)):
        offsets[position] = n_bits * SLICE_LEAVES


@compile_helper
def scan_slices(
    state: TopKState, queries: Ids, first: int, pending: Masks, slices: Masks, offsets: NDArray[np.uint16],
    thresholds: Masks, n_bits: int,
) -> None:  # fmt: skip
    """Like `scan_tiles`. `offsets` has one row per query, and a last row that lists every slice."""
    width, passed = offsets.shape[1], slices[-SLICE_LEAVES:]
    for query in queries:
        query_popcount = state.query_states[query]["base_distance"]
        distance_threshold = state.query_states[query]["distance_threshold"]
        uses_zeros = 2 * query_popcount > n_bits
        score_limit = MAX_SLICED_BITS + (
            distance_threshold - query_popcount + 1 if uses_zeros else query_popcount - distance_threshold
        )
        for position in range(THRESHOLD_WORDS - 1):
            thresholds[query, position] = (score_limit >> position & 1) - 1
        thresholds[query, THRESHOLD_WORDS - 1] = -1 if uses_zeros else 0
    for tile in range(first, min(first + LEAF_SIZE, len(state.leaves)), SLICE_LEAVES):
        _transpose_tile(state, tile, slices, n_bits)
        row_popcounts = _make_zero_counter()
        for run in range(0, n_bits, ADDER_INPUTS):
            row_popcounts = _add_slices(row_popcounts, slices, offsets, offsets.size - width + run)
        for query in queries:
            query_popcount, count = state.query_states[query]["base_distance"], _initialize_counter(row_popcounts)
            for run in range(0, min(query_popcount, n_bits - query_popcount), ADDER_INPUTS):
                count = _add_slices(count, slices, offsets, query * width + run)
            if _compare_scores(count, row_popcounts, thresholds, query * THRESHOLD_WORDS, passed):
                for part in range(SLICE_LEAVES):
                    if passed[part] and pending[query] >> (tile + part - first) & 1:
                        push_candidates(state, query, tile + part, passed[part])


@compile_inline
def _transpose_tile(state: TopKState, tile: int, slices: Masks, n_bits: int) -> None:
    n_bytes = state.leaves.shape[1]
    for part in range(SLICE_LEAVES):
        for column in range(n_bytes):
            offset = ((tile + part) * n_bytes + column) * LEAF_SIZE
            values = load_lanes(state.leaves, offset)
            prefetch_line(state.leaves, offset + SLICE_LEAVES * n_bytes * LEAF_SIZE)
            for bit in range(8):  # padding bits are 0, so slice n_bits stays zero
                slices[np.uint64((8 * column + bit) * SLICE_LEAVES + part)] = _extract_bit_slice(values, bit)


@define_intrinsic(types.int64)
def _extract_bit_slice(builder: Builder, values: Value, bit: Value) -> Value:
    masked = builder.and_(values, llvm_ir.broadcast(builder, builder.shl(I64(1), bit), values.type))
    return builder.bitcast(builder.icmp_unsigned("!=", masked, llvm_ir.make_constant(I8, [0] * LEAF_SIZE)), I64)


@define_intrinsic(_COUNTER)
def _make_zero_counter(builder: Builder) -> list[Value]:
    return [_ZEROS] * COUNTER_BITS


@define_intrinsic(_COUNTER)
def _initialize_counter(builder: Builder, row_popcounts: Value) -> list[Value]:
    """Return (511 - |x|) // 2."""
    return [*map(builder.not_, emit_unpack(builder, row_popcounts)[1:]), _ZEROS]


@define_intrinsic(_COUNTER)
def _add_slices(builder: Builder, count: Value, slices: Value, offsets: Value, first: Value) -> list[Value]:
    digits = emit_unpack(builder, count)

    def compute_carry(position: int, start: int) -> Value:
        """Add 2 ** position slices to the digits below `position`, and return the carry."""
        if position == 0:
            offset = builder.load(builder.gep(offsets, [builder.add(first, I64(start))]))
            return llvm_ir.load_vector(builder, slices, builder.zext(offset, I64), SLICE_LEAVES)
        low, high, digit = (
            compute_carry(position - 1, start),
            compute_carry(position - 1, start + 2 ** (position - 1)),
            digits[position - 1],
        )
        digits[position - 1], carry = _emit_full_adder(builder, digit, low, high, first_level=position == 1)
        return carry

    carry = compute_carry(first_level := ADDER_INPUTS.bit_length() - 1, 0)
    for position in range(first_level, COUNTER_BITS):
        digits[position], carry = builder.xor(digits[position], carry), builder.and_(digits[position], carry)
    return digits  # type: ignore[no-any-return]


def _emit_full_adder(builder: Builder, a: Value, b: Value, c: Value, first_level: bool) -> tuple[Value, Value]:
    """Return (sum, carry). AVX-512 needs two ternary instructions, which AMD runs at half rate, so forms are mixed."""
    odd = builder.xor(b, c)
    if not INSTRUCTION_SET.startswith("avx512"):
        return builder.xor(a, odd), builder.or_(builder.and_(b, c), builder.and_(a, odd))
    if first_level:
        return builder.xor(a, odd), llvm_ir.call_intrinsic(builder, _TERNARY, a.type, odd, a, b, I32(0xCA))
    # vpternlog overwrites a, so the carry is computed from the sum.
    total = llvm_ir.call_intrinsic(builder, _TERNARY, a.type, a, b, c, I32(0x96))
    return total, llvm_ir.call_intrinsic(builder, _TERNARY, a.type, b, c, total, I32(0xD4))


@define_intrinsic(types.boolean)
def _compare_scores(
    builder: Builder, count: Value, row_popcounts: Value, thresholds: Value, first: Value, passed: Value
) -> Value:
    """Write the mask of rows whose score passes the limit to `passed`, and return whether any does.

    From `first`, `thresholds` has all-ones or all-zeros words: the limit's inverted binary digits, then ones if scores
    must be below the limit and zeros if at least the limit.
    """
    words = [
        builder.load(builder.gep(thresholds, [builder.add(first, I64(position))]))
        for position in range(THRESHOLD_WORDS)
    ]
    *inverses, below = (llvm_ir.broadcast(builder, word, _ZEROS.type) for word in words)
    digits = [builder.not_(builder.extract_value(row_popcounts, 0)), *emit_unpack(builder, count)]
    rows = builder.not_(_ZEROS)
    for digit, inverse in zip(digits, inverses, strict=True):  # the carry out of score + ~limit + 1
        rows = builder.or_(builder.and_(rows, digit), builder.and_(inverse, builder.or_(rows, digit)))
    llvm_ir.store_vector(builder, rows := builder.xor(rows, below), passed, I64(0))
    return llvm_ir.reduce_lanes(builder, "or", builder.icmp_unsigned("!=", rows, _ZEROS))
