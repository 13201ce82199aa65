"""Intrinsics on vectors with one lane per row of a leaf. They are the same on every instruction set."""

from functools import partial, reduce

from llvmlite import ir
from numba import types

from hashlens.codes.kernels import llvm_ir
from hashlens.codes.kernels.jit import Vector, define_intrinsic
from hashlens.codes.kernels.llvm_ir import I8, I16, I32, I64, Builder, Value

LEAF_SIZE = 64  # rows per leaf: a mask of them is one int64


@define_intrinsic(lambda array, _: Vector(array.dtype.bitwidth, LEAF_SIZE))
def load_lanes(builder: Builder, array: Value, offset: Value) -> Value:
    return llvm_ir.load_vector(builder, array, offset, LEAF_SIZE)


@define_intrinsic(types.none)
def store_lanes(builder: Builder, vector: Value, array: Value, offset: Value) -> None:
    llvm_ir.store_vector(builder, vector, array, offset)


@define_intrinsic(types.none)
def prefetch_line(builder: Builder, array: Value, offset: Value) -> None:
    address = builder.bitcast(builder.gep(array, [offset]), I8.as_pointer())
    # Arguments: read access, locality 1 (the L2 cache), data.
    llvm_ir.call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(1), I32(1))


@define_intrinsic(Vector(8, LEAF_SIZE))
def make_zero_bytes(builder: Builder) -> Value:
    return llvm_ir.make_constant(I8, [0] * LEAF_SIZE)


@define_intrinsic(Vector(16, LEAF_SIZE))
def make_zero_sums(builder: Builder) -> Value:
    return llvm_ir.make_constant(I16, [0] * LEAF_SIZE)


@define_intrinsic(lambda first, _: first)
def add_saturating(builder: Builder, first: Value, second: Value) -> Value:
    """Add, clamping at the largest lane value, so that a lower bound stays one."""
    return llvm_ir.apply_lanewise(builder, "uadd.sat", first, second)


@define_intrinsic(lambda first, _: first)
def add_wrapping(builder: Builder, first: Value, second: Value) -> Value:
    """Add modulo the lane width. More execution ports run this than `add_saturating`."""
    return builder.add(first, second)


@define_intrinsic(lambda first, _: first)
def average_bytes(builder: Builder, first: Value, second: Value) -> Value:
    """Return the lane-wise mean, rounded up."""
    # LLVM matches this form to pavgb or urhadd. It does not do so reliably for a sum of widened lanes.
    return builder.sub(builder.or_(first, second), llvm_ir.shift_right(builder, builder.xor(first, second), I64(1)))


@define_intrinsic(lambda first, _: first)
def min_lanes(builder: Builder, first: Value, second: Value) -> Value:
    return llvm_ir.apply_lanewise(builder, "umin", first, second)


@define_intrinsic(lambda vector, _: vector)
def shift_lanes_right(builder: Builder, vector: Value, bits: Value) -> Value:
    return llvm_ir.shift_right(builder, vector, bits)


@define_intrinsic(lambda vector: Vector(16, vector.count))
def widen_bytes(builder: Builder, vector: Value) -> Value:
    return builder.zext(vector, ir.VectorType(I16, vector.type.count))


@define_intrinsic(types.int64)
def mask_at_most(builder: Builder, vector: Value, limit: Value) -> Value:
    """Return a mask whose bit i is set if lane i is at most `limit`, in any of the vector's leaves."""
    minimum = _compute_minimum(builder, vector, LEAF_SIZE)
    return llvm_ir.pack_mask(
        builder, builder.icmp_unsigned("<=", minimum, llvm_ir.broadcast(builder, limit, minimum.type))
    )


@define_intrinsic(types.boolean)
def has_lane_at_most(builder: Builder, vector: Value, limit: Value) -> Value:
    """Return whether `mask_at_most` is not 0, in fewer instructions."""
    minimum = _compute_minimum(builder, vector, 256 // vector.type.element.width)
    return llvm_ir.reduce_lanes(
        builder, "or", builder.icmp_unsigned("<=", minimum, llvm_ir.broadcast(builder, limit, minimum.type))
    )


def _compute_minimum(builder: Builder, vector: Value, lane_count: int) -> Value:
    """Return the lane-wise minimum of the vector's parts of `lane_count` lanes."""
    return reduce(partial(llvm_ir.apply_lanewise, builder, "umin"), llvm_ir.split_vector(builder, vector, lane_count))


@define_intrinsic(types.int64)
def mask_ids_below(builder: Builder, ids: Value, offset: Value, limit: Value) -> Value:
    """Return a mask whose bit i is set if ids[offset + i] is below `limit`."""
    lanes = llvm_ir.load_vector(builder, ids, offset, LEAF_SIZE)
    return llvm_ir.pack_mask(builder, builder.icmp_signed("<", lanes, llvm_ir.broadcast(builder, limit, lanes.type)))
