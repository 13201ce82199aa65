"""SIMD operations on floats. Numba has no float16, so such arrays arrive as uint16."""

from llvmlite import ir
from numba import types

from hashlens.codes.kernels import llvm_ir
from hashlens.codes.kernels.jit import HAS_FLOAT16, define_intrinsic, emit_loop, emit_variable
from hashlens.codes.kernels.llvm_ir import I32, I64, Builder, Value

F32 = ir.FloatType()
MASK_SIZE = 64  # values per call of `mask_above`
HADAMARD_SIZE = 64
FAST = ("reassoc", "contract")


def make_floats(values: list[float]) -> Value:
    return ir.Constant(ir.VectorType(F32, len(values)), values)


def broadcast_float(builder: Builder, value: Value, count: int) -> Value:
    """Return `count` float32 lanes that hold a float32 or float64 `value`."""
    first_lane = builder.insert_element(make_floats([0.0]), builder.fptrunc(value, F32), I32(0))
    return llvm_ir.shuffle_lanes(builder, first_lane, [0] * count)


def multiply_add(builder: Builder, first: Value, second: Value, addend: Value) -> Value:
    return builder.fadd(builder.fmul(first, second, flags=FAST), addend, flags=FAST)


def widen_halves(builder: Builder, halves: Value) -> Value:
    """Convert 16-bit lanes that hold finite float16 values to float32."""
    count = halves.type.count
    if HAS_FLOAT16:
        return builder.fpext(builder.bitcast(halves, ir.VectorType(ir.HalfType(), count)), ir.VectorType(F32, count))
    bits = builder.shl(builder.sext(halves, ir.VectorType(I32, count)), llvm_ir.make_constant(I32, [13] * count))
    bits = builder.and_(bits, llvm_ir.make_constant(I32, [~0x70000000] * count))  # as in linalg.widen_float16
    return builder.fmul(builder.bitcast(bits, ir.VectorType(F32, count)), make_floats([2.0**112] * count))


def compare_above(builder: Builder, vector: Value, threshold: Value) -> Value:
    """Return an int64 whose bit i is set if lane i of 64 exceeds `threshold`."""
    is_above = builder.fcmp_ordered(">", vector, broadcast_float(builder, threshold, vector.type.count))
    return builder.bitcast(is_above, I64)


def _sum_lanes(builder: Builder, vector: Value) -> Value:
    while vector.type.count > 1:
        vector = builder.fadd(*llvm_ir.split_vector(builder, vector, vector.type.count // 2))
    return builder.extract_element(vector, I32(0))


@define_intrinsic(types.int64)
def mask_above(builder: Builder, values: Value, offset: Value, threshold: Value) -> Value:
    return compare_above(builder, llvm_ir.load_vector(builder, values, offset, MASK_SIZE), threshold)


@define_intrinsic(types.none)
def store_lane_maxima(builder: Builder, values: Value, step_count: Value, maxima: Value) -> None:
    """Write the maximum of each column of `values`, taken as `step_count` rows of MASK_SIZE."""
    largest = emit_variable(builder, llvm_ir.load_vector(builder, values, I64(0), MASK_SIZE))
    with emit_loop(builder, step_count) as loop:
        row = llvm_ir.load_vector(builder, values, builder.mul(loop.index, I64(MASK_SIZE)), MASK_SIZE)
        previous = builder.load(largest)
        builder.store(builder.select(builder.fcmp_ordered(">", row, previous), row, previous), largest)
    llvm_ir.store_vector(builder, builder.load(largest), maxima, I64(0))


@define_intrinsic(types.UniTuple(types.float32, 2))
def multiply_row(builder: Builder, halves: Value, offset: Value, query: Value, dim: Value) -> list[Value]:
    """Return the dot products of the float16 row at `offset` with `query` and with itself."""
    totals, start = [F32(0.0), F32(0.0)], I64(0)
    for width in (32, 1):
        sums = [emit_variable(builder, make_floats([0.0] * width)) for _ in totals]
        step_count = builder.udiv(builder.sub(dim, start), I64(width))
        with emit_loop(builder, step_count) as loop:
            column = builder.add(start, builder.mul(loop.index, I64(width)))
            row = widen_halves(builder, llvm_ir.load_vector(builder, halves, builder.add(offset, column), width))
            for sum_, factor in zip(sums, (llvm_ir.load_vector(builder, query, column, width), row), strict=True):
                builder.store(multiply_add(builder, row, factor, builder.load(sum_)), sum_)
        totals = [
            builder.fadd(total, _sum_lanes(builder, builder.load(sum_)))
            for total, sum_ in zip(totals, sums, strict=True)
        ]
        start = builder.add(start, builder.mul(step_count, I64(width)))
    return totals


@define_intrinsic(lambda total, term: total)
def add_unordered(builder: Builder, total: Value, term: Value) -> Value:
    """Add two floats of one type, and allow LLVM to reorder the sum, so that it vectorizes the enclosing loop."""
    return builder.fadd(total, term, flags=FAST)


@define_intrinsic(types.none)
def apply_hadamard(builder: Builder, source: Value, destination: Value, offset: Value) -> None:
    """Write the unnormalized Walsh-Hadamard transform of the HADAMARD_SIZE values at `offset`."""
    vector, lanes = llvm_ir.load_vector(builder, source, offset, HADAMARD_SIZE), range(HADAMARD_SIZE)
    for bit in (1, 2, 4, 8, 16, 32):
        signs = make_floats([-1.0 if lane & bit else 1.0 for lane in lanes])
        partners = llvm_ir.shuffle_lanes(builder, vector, [lane ^ bit for lane in lanes])
        vector = multiply_add(builder, vector, signs, partners)
    llvm_ir.store_vector(builder, vector, destination, offset)
