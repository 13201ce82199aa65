"""Builders of LLVM vector instructions, for the bodies of `jit.define_intrinsic` functions.

A vector may have any lane count: LLVM splits it over as many registers as the target needs.
"""

from collections.abc import Sequence

from llvmlite import ir

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))

type Builder = ir.IRBuilder
type Value = ir.Value


def call_intrinsic(builder: Builder, name: str, result: ir.Type, *values: Value) -> Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, signature, name), values)


def apply_lanewise(builder: Builder, name: str, *vectors: Value) -> Value:
    """Call a lane-wise LLVM intrinsic, such as "uadd.sat", on vectors of one type."""
    vector_type = vectors[0].type
    return call_intrinsic(
        builder, f"llvm.{name}.v{vector_type.count}i{vector_type.element.width}", vector_type, *vectors
    )


def reduce_lanes(builder: Builder, name: str, vector: Value) -> Value:
    vector_type = vector.type
    return call_intrinsic(
        builder,
        f"llvm.vector.reduce.{name}.v{vector_type.count}i{vector_type.element.width}",
        vector_type.element,
        vector,
    )


def make_constant(element: ir.Type, values: Sequence[int]) -> Value:
    return ir.Constant(ir.VectorType(element, len(values)), list(values))


def broadcast(builder: Builder, value: Value, vector_type: ir.VectorType) -> Value:
    """Return a vector with `value` in every lane, truncated to the lane width."""
    first_lane = builder.insert_element(
        make_constant(vector_type.element, [0]), builder.trunc(value, vector_type.element), I32(0)
    )
    return shuffle_lanes(builder, first_lane, [0] * vector_type.count)


def shift_right(builder: Builder, vector: Value, bits: Value) -> Value:
    return builder.lshr(vector, broadcast(builder, bits, vector.type))


def shuffle_lanes(builder: Builder, vector: Value, lanes: Sequence[int]) -> Value:
    return builder.shuffle_vector(vector, vector, make_constant(I32, lanes))


def split_vector(builder: Builder, vector: Value, size: int) -> list[Value]:
    return [shuffle_lanes(builder, vector, range(start, start + size)) for start in range(0, vector.type.count, size)]


def concatenate_vectors(builder: Builder, parts: list[Value]) -> Value:
    while len(parts) > 1:
        lanes = make_constant(I32, range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(low, high, lanes) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def load_vector(builder: Builder, data: Value, offset: Value, count: int) -> Value:
    vector_type = ir.VectorType(data.type.pointee, count)
    return builder.load(builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer()), align=1)


def store_vector(builder: Builder, vector: Value, data: Value, offset: Value) -> None:
    builder.store(vector, builder.bitcast(builder.gep(data, [offset]), vector.type.as_pointer()), align=1)


def pack_mask(builder: Builder, flags: Value) -> Value:
    """Return 64 booleans as an int64.

    The empty assembly is a barrier: LLVM otherwise carries the booleans across branches, one byte at a time.
    """
    return builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [builder.bitcast(flags, I64)], side_effect=False)
