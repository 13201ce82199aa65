"""Upper bounds on the scores of RaBitQ codes, by table lookups on a leaf of 64 rows at once.

    record    the sign bits of a rotated residual, then its scale and its offset as little-endian float16
    leaf      uint8[record bytes, m]     the transposed records of m = LEAF_SIZE rows
    list      leaves, back to back       the last one has m <= LEAF_SIZE, so that no byte is padding
    tables    uint8[bits / 4, 16]        for each value of a nibble, the weight of its bits that agree with the query

The sum of a row's table entries is a weighted Hamming similarity. With the terms of `encoding.py`,

    query . row = query . centroid + gamma * offset + scale * (rotate(query - gamma * mean) . signs)

up to a nearly Gaussian error whose standard deviation is ERROR_FACTOR * scale * |query - gamma * centroid|. That holds
for any gamma: about 1 is best for a query near the data, and about 0 for the weights of a linear model.
"""

import math
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from hashlens.codes.kernels import llvm_ir
from hashlens.codes.kernels.jit import compile_helper, compile_inline, define_intrinsic, emit_loop, emit_variable
from hashlens.codes.kernels.llvm_ir import I8, I16, I32, I64, Builder, Value
from hashlens.codes.kernels.table_lookup import REGISTER_BYTES, shuffle_bytes
from hashlens.codes.kernels.vector_operations import LEAF_SIZE
from hashlens.neighbors.kernels.float_vectors import (
    F32,
    add_unordered,
    broadcast_float,
    compare_above,
    make_floats,
    multiply_add,
    widen_halves,
)
from hashlens.neighbors.kernels.vectors import Floats

type Bytes = NDArray[np.uint8]

FACTOR_BYTES = 4
MAX_ENTRY = 63  # four entries add up within a byte
ERROR_FACTOR = 0.6  # sqrt(1 - 2 / pi)
FACTOR_VARIANCE = 1e-4  # covers the rounding of a record's factors to float16


class TableScale(NamedTuple):
    """`rotate(query - gamma * mean) . signs` is `step * (sum of entries) + bias`, with this rounding variance."""

    gamma: float
    step: float
    bias: float
    variance: float


@define_intrinsic(types.none)
def _fill_table(builder: Builder, weights: Value, table: Value, factor: Value, tables: Value) -> None:
    entries, zeros = make_floats([0.0] * 16), make_floats([0.0] * 16)
    for bit in range(4):
        weight = builder.load(builder.gep(weights, [builder.add(builder.mul(table, I64(4)), I64(bit))]))
        signs = make_floats([1.0 if nibble >> bit & 1 else -1.0 for nibble in range(16)])
        signed = builder.fmul(broadcast_float(builder, weight, 16), signs)
        entries = builder.fadd(entries, builder.select(builder.fcmp_ordered(">", signed, zeros), signed, zeros))
    entries = multiply_add(builder, entries, broadcast_float(builder, factor, 16), make_floats([0.5] * 16))
    rounded = builder.trunc(builder.fptosi(entries, ir.VectorType(I32, 16)), ir.VectorType(I8, 16))
    llvm_ir.store_vector(builder, rounded, tables, builder.mul(table, I64(16)))


@compile_helper
def build_tables(rotated: Floats, rotated_mean: Floats, gamma: float, weights: Floats, tables: Bytes) -> TableScale:
    """Fill `tables` for a rotated query. `weights` is scratch space."""
    table_count = len(rotated) // 4
    total, largest = np.float32(0), np.float32(1e-12)
    for bit in range(len(rotated)):
        weights[bit] = rotated[bit] - np.float32(gamma) * rotated_mean[bit]
        total = add_unordered(total, abs(weights[bit]))
    for table in range(table_count):
        a, b, c, d = weights[4 * table], weights[4 * table + 1], weights[4 * table + 2], weights[4 * table + 3]
        largest = max(largest, abs(a) + abs(b) + (abs(c) + abs(d)))
    factor = min(MAX_ENTRY, 0xFFFF // table_count) / largest  # sums have 16 bits
    for table in range(table_count):
        _fill_table(weights, table, factor, tables)
    step = 2 / float(factor)
    return TableScale(gamma, step, -np.float64(total), step**2 * table_count / 12 + FACTOR_VARIANCE)


def _prefetch_column(builder: Builder, leaf: Value, column: Value) -> None:
    address = builder.gep(leaf, [builder.mul(column, I64(LEAF_SIZE))])
    llvm_ir.call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))  # into L1


def _sum_entries(
    builder: Builder, records: Value, start: Value, stride: Value, code_bytes: Value, tables: Value, ahead: Value
) -> Value:
    """Emit the loop over a leaf's code bytes, which also prefetches the leaf at `ahead`."""
    pair_type = ir.VectorType(I16, LEAF_SIZE // 2)
    low_nibbles = llvm_ir.make_constant(I8, [15] * LEAF_SIZE)
    # A 16-bit lane holds the bytes of two rows. Summing the lanes and their high bytes avoids unpacking them.
    pair_sums, odd_sums = (emit_variable(builder, ir.Constant(pair_type, None)) for _ in range(2))
    with emit_loop(builder, builder.lshr(code_bytes, I64(1))) as loop:
        byte_sums = llvm_ir.make_constant(I8, [0] * LEAF_SIZE)
        for parity in range(2):
            column = builder.add(builder.mul(loop.index, I64(2)), I64(parity))
            _prefetch_column(builder, ahead, column)
            low = llvm_ir.load_vector(builder, records, builder.add(start, builder.mul(column, stride)), LEAF_SIZE)
            high = builder.bitcast(llvm_ir.shift_right(builder, builder.bitcast(low, pair_type), I64(4)), low.type)
            for half, nibbles in enumerate((low, high)):
                table = llvm_ir.load_vector(
                    builder, tables, builder.add(builder.mul(column, I64(32)), I64(16 * half)), 16
                )
                table = llvm_ir.shuffle_lanes(builder, table, [lane % 16 for lane in range(REGISTER_BYTES)])
                parts = llvm_ir.split_vector(builder, builder.and_(nibbles, low_nibbles), REGISTER_BYTES)
                entries = llvm_ir.concatenate_vectors(builder, [shuffle_bytes(builder, table, part) for part in parts])
                byte_sums = builder.add(byte_sums, entries)
        pairs = builder.bitcast(byte_sums, pair_type)
        builder.store(builder.add(builder.load(pair_sums), pairs), pair_sums)
        builder.store(builder.add(builder.load(odd_sums), llvm_ir.shift_right(builder, pairs, I64(8))), odd_sums)
    for column in range(FACTOR_BYTES):
        _prefetch_column(builder, ahead, builder.add(code_bytes, I64(column)))
    odd = builder.load(odd_sums)
    even = builder.sub(builder.load(pair_sums), builder.shl(odd, llvm_ir.broadcast(builder, I64(8), pair_type)))
    return _interleave_lanes(builder, even, odd)


def _interleave_lanes(builder: Builder, even: Value, odd: Value) -> Value:
    lanes = [lane // 2 + lane % 2 * even.type.count for lane in range(2 * even.type.count)]
    return builder.shuffle_vector(even, odd, llvm_ir.make_constant(I32, lanes))


@define_intrinsic(types.int64)
def _bound_leaf(
    builder: Builder, records: Value, start: Value, stride: Value, code_bytes: Value, tables: Value, ahead: Value,
    base: Value, gamma: Value, step: Value, bias: Value, threshold: Value, bounds: Value, count: Value,
) -> Value:  # fmt: skip
    sums = _sum_entries(builder, records, start, stride, code_bytes, tables, builder.gep(records, [ahead]))
    offsets = [builder.add(start, builder.mul(builder.add(code_bytes, I64(n)), stride)) for n in range(FACTOR_BYTES)]
    columns = [llvm_ir.load_vector(builder, records, offset, LEAF_SIZE) for offset in offsets]
    row_scales, row_offsets = (
        widen_halves(builder, builder.bitcast(_interleave_lanes(builder, low, high), sums.type))
        for low, high in (columns[:2], columns[2:])
    )
    base, gamma, step, bias = (broadcast_float(builder, value, LEAF_SIZE) for value in (base, gamma, step, bias))
    products = multiply_add(builder, builder.uitofp(sums, ir.VectorType(F32, LEAF_SIZE)), step, bias)
    scores = multiply_add(builder, products, row_scales, multiply_add(builder, row_offsets, gamma, base))
    llvm_ir.store_vector(builder, scores, bounds, count)
    return compare_above(builder, scores, threshold)


@compile_inline
def compute_margin(scale: TableScale, centroid_score: float, squared_length: float, deviations: float) -> float:
    """Return `deviations` standard deviations of the error of a list's estimates, per unit of a row's scale."""
    squared_distance = max(0.0, 1 - 2 * scale.gamma * centroid_score + scale.gamma**2 * squared_length)
    return deviations * math.sqrt(ERROR_FACTOR**2 * squared_distance + scale.variance)


@compile_inline
def bound_leaf(
    records: Bytes, list_start: int, list_size: int, index: int, prefetch_position: int, tables: Bytes,
    scale: TableScale, centroid_score: float, margin: float, threshold: float, bounds: Floats, count: int,
) -> int:  # fmt: skip
    """Write to `bounds[count:]` the bounds of the leaf that starts at row `index` of a list.

    Return the mask of the rows whose bounds exceed `threshold`. Lanes past the list's end get arbitrary values.
    """
    code_bytes, leaf_size = len(tables) >> 5, min(LEAF_SIZE, list_size - index)
    record_bytes = code_bytes + FACTOR_BYTES
    mask: int = _bound_leaf(
        records, (list_start + index) * record_bytes, leaf_size, code_bytes, tables, prefetch_position * record_bytes,
        centroid_score, scale.gamma, scale.step, scale.bias + margin, threshold, bounds, count,
    )  # fmt: skip
    return mask if leaf_size == LEAF_SIZE else mask & ((1 << leaf_size) - 1)
