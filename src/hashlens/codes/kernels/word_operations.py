"""Intrinsics on the bits of machine words."""

from collections.abc import Callable

from llvmlite import ir
from numba import types

from hashlens.codes.kernels import llvm_ir
from hashlens.codes.kernels.jit import define_intrinsic, emit_loop, emit_variable
from hashlens.codes.kernels.llvm_ir import I1, I8, I32, I64, Builder, Value

CENTROID_BLOCK_SIZE = 32
CENTROID_INDEX_BITS = 16


@define_intrinsic(types.int64)
def count_ones(builder: Builder, word: Value) -> Value:
    return builder.ctpop(word)


@define_intrinsic(types.int64)
def count_trailing_zeros(builder: Builder, word: Value) -> Value:
    return builder.cttz(word, I1(1))


def _select_by_bits(builder: Builder, byte: Value, weights: Value) -> Value:
    """Return the 8 int32 `weights` with zeros in place of those whose bit in the low byte of `byte` is 0."""
    zeros, bits = llvm_ir.make_constant(I32, [0] * 8), llvm_ir.make_constant(I32, [1 << bit for bit in range(8)])
    is_clear = builder.icmp_unsigned("==", builder.and_(llvm_ir.broadcast(builder, byte, weights.type), bits), zeros)
    return builder.select(is_clear, zeros, weights)


def _sum_over_bytes(builder: Builder, n_bytes: Value, compute_costs: Callable[[Value], Value]) -> Value:
    sums = emit_variable(builder, llvm_ir.make_constant(I32, [0] * 8))
    with emit_loop(builder, n_bytes) as loop:
        builder.store(builder.add(builder.load(sums), compute_costs(loop.index)), sums)
    return builder.sext(llvm_ir.reduce_lanes(builder, "add", builder.load(sums)), I64)


def _load_byte(builder: Builder, data: Value, start: Value, stride: Value, index: Value) -> Value:
    """Return an int32 with the byte at `index` as its low byte. That broadcasts in one load, but reads 3 bytes more."""
    address = builder.gep(data, [builder.add(start, builder.mul(index, stride))])
    return builder.load(builder.bitcast(address, I32.as_pointer()), align=1)


@define_intrinsic(types.int64)
def sum_set_bit_weights(
    builder: Builder, codes: Value, start: Value, stride: Value, n_bytes: Value, weights: Value, offset: Value
) -> Value:
    """Return the sum of weights[offset + j] over the set bits j of the code at `start`, with byte stride `stride`."""

    def compute_costs(byte: Value) -> Value:
        byte_weights = llvm_ir.load_vector(builder, weights, builder.add(offset, builder.mul(byte, I64(8))), 8)
        return _select_by_bits(builder, _load_byte(builder, codes, start, stride, byte), byte_weights)

    return _sum_over_bytes(builder, n_bytes, compute_costs)


@define_intrinsic(types.int64)
def sum_constant_bit_costs(
    builder: Builder, masks: Value, start: Value, stride: Value, n_bytes: Value, weights: Value, offset: Value
) -> Value:
    """Return the cost of a leaf's constant bits: `n_bytes` of ones, then of zeros. `weights` are signed."""

    def compute_costs(byte: Value) -> Value:
        byte_weights = llvm_ir.load_vector(builder, weights, builder.add(offset, builder.mul(byte, I64(8))), 8)
        one_costs = llvm_ir.apply_lanewise(builder, "smax", byte_weights, llvm_ir.make_constant(I32, [0] * 8))
        ones, zeros = (_load_byte(builder, masks, start, stride, index) for index in (byte, builder.add(byte, n_bytes)))
        zero_costs = builder.sub(one_costs, byte_weights)
        return builder.add(_select_by_bits(builder, ones, one_costs), _select_by_bits(builder, zeros, zero_costs))

    return _sum_over_bytes(builder, n_bytes, compute_costs)


@define_intrinsic(types.none)
def negate_set_bits(builder: Builder, weights: Value, offset: Value, byte: Value) -> None:
    """Negate weights[offset + j] for each set bit j of `byte`."""
    byte_weights = llvm_ir.load_vector(builder, weights, offset, 8)
    selected = _select_by_bits(builder, byte, byte_weights)
    llvm_ir.store_vector(builder, builder.sub(builder.sub(byte_weights, selected), selected), weights, offset)


@define_intrinsic(types.none)
def accumulate_bits(builder: Builder, counts: Value, offset: Value, word: Value) -> None:
    """counts[offset + j] += bit j of a word, for j below 32."""
    previous = llvm_ir.load_vector(builder, counts, offset, 32)
    ones = builder.bitcast(builder.trunc(word, ir.IntType(32)), ir.VectorType(I1, 32))
    llvm_ir.store_vector(builder, builder.add(previous, builder.zext(ones, previous.type)), counts, offset)


@define_intrinsic(types.int64)
def find_nearest_centroid(
    builder: Builder, rows: Value, start: Value, n_words: Value, centroids: Value, tags: Value, n_blocks: Value
) -> Value:
    """Return the minimum `distance << CENTROID_INDEX_BITS | tag` from the code at `start` to any centroid."""
    zeros = llvm_ir.make_constant(rows.type.pointee, [0] * CENTROID_BLOCK_SIZE)
    min_keys = emit_variable(builder, builder.not_(zeros))
    byte_zeros = llvm_ir.make_constant(I8, [0] * 4 * CENTROID_BLOCK_SIZE)
    with emit_loop(builder, n_blocks) as block:
        distances = emit_variable(builder, zeros)
        # Bits are counted per byte, and widened once per 16 words: without vpopcntd, widening is most of the cost.
        with emit_loop(builder, builder.lshr(builder.add(n_words, I64(15)), I64(4))) as run:
            start_word, byte_counts = builder.mul(run.index, I64(16)), emit_variable(builder, byte_zeros)
            stop_word = llvm_ir.call_intrinsic(builder, "llvm.smin.i64", I64, builder.add(start_word, I64(16)), n_words)
            with emit_loop(builder, stop_word, start=start_word) as word:
                row_word = builder.load(builder.gep(rows, [builder.add(start, word.index)]))
                offset = builder.mul(
                    builder.add(builder.mul(block.index, n_words), word.index), I64(CENTROID_BLOCK_SIZE)
                )
                centroid_words = llvm_ir.load_vector(builder, centroids, offset, CENTROID_BLOCK_SIZE)
                differing = builder.xor(llvm_ir.broadcast(builder, row_word, zeros.type), centroid_words)
                counts = llvm_ir.apply_lanewise(builder, "ctpop", builder.bitcast(differing, byte_zeros.type))
                builder.store(builder.add(builder.load(byte_counts), counts), byte_counts)
            word_counts = _sum_bytes_of_words(builder, builder.bitcast(builder.load(byte_counts), zeros.type))
            builder.store(builder.add(builder.load(distances), word_counts), distances)
        keys = builder.shl(builder.load(distances), llvm_ir.broadcast(builder, I64(CENTROID_INDEX_BITS), zeros.type))
        keys = builder.or_(
            keys,
            llvm_ir.load_vector(builder, tags, builder.mul(block.index, I64(CENTROID_BLOCK_SIZE)), CENTROID_BLOCK_SIZE),
        )
        builder.store(llvm_ir.apply_lanewise(builder, "umin", builder.load(min_keys), keys), min_keys)
    return builder.zext(llvm_ir.reduce_lanes(builder, "umin", builder.load(min_keys)), I64)


def _sum_bytes_of_words(builder: Builder, words: Value) -> Value:
    for shift, mask in ((8, 0x00FF00FF), (16, 0x0000FFFF)):
        low_bits, high = (
            llvm_ir.broadcast(builder, I32(mask), words.type),
            llvm_ir.shift_right(builder, words, I32(shift)),
        )
        words = builder.add(builder.and_(words, low_bits), builder.and_(high, low_bits))
    return words
