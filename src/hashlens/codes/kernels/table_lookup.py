"""Table lookups on many rows at once: the only code that differs between instruction sets.

A group of a code's bytes (a, b, c) is split into four table indices. One instruction looks up one index of every
row in a register.

    AVX-512 VBMI    3 bytes    a5..a0 | b5..b0 | c5..c0 | c7 c6 b7 b6 a7 a6     64-entry tables, vpermb
    all others      2 bytes    a3..a0 | a7..a4 | b3..b0 | b7..b4                16-entry tables, pshufb or tbl
"""

from itertools import chain

from llvmlite import ir
from numba import types

from hashlens.codes.kernels import llvm_ir
from hashlens.codes.kernels.jit import INSTRUCTION_SET, Vector, define_intrinsic, emit_loop, emit_variable
from hashlens.codes.kernels.llvm_ir import I8, I16, I32, I64, Builder, Value
from hashlens.codes.kernels.vector_operations import LEAF_SIZE

INDICES_PER_GROUP = 4
_SHUFFLE_INTRINSIC, REGISTER_BYTES = {
    "avx512vbmi": ("llvm.x86.avx512.permvar.qi.512", 64),
    "avx512bw": ("llvm.x86.avx512.pshuf.b.512", 64),
    "avx2": ("llvm.x86.avx2.pshuf.b", 32),
    "ssse3": ("llvm.x86.ssse3.pshuf.b.128", 16),
    "neon": ("llvm.aarch64.neon.tbl1.v16i8", 16),
    "generic": ("", 16),
}[INSTRUCTION_SET]
if INSTRUCTION_SET == "avx512vbmi":
    GROUP_BYTES, _INDEX_BITS = 3, [[*range(6)], [*range(8, 14)], [*range(16, 22)], [6, 7, 14, 15, 22, 23]]
else:
    GROUP_BYTES, _INDEX_BITS = 2, [[*range(start, start + 4)] for start in (0, 4, 8, 12)]
TABLE_SIZE = 1 << len(_INDEX_BITS[0])
TILE_SIZE = 4 * REGISTER_BYTES
QUERIES_PER_PASS = 2 if INSTRUCTION_SET.startswith(("avx512", "neon")) else 1  # two queries' sums need 32 registers


@define_intrinsic(types.UniTuple(Vector(8, LEAF_SIZE), INDICES_PER_GROUP))
def extract_indices(builder: Builder, leaves: Value, offset: Value) -> list[Value]:
    """Return the indices of the group at `offset`. A leaf's last group may read past it; those bits have weight 0."""
    columns = [
        llvm_ir.load_vector(builder, leaves, builder.add(offset, I64(LEAF_SIZE * column)), LEAF_SIZE)
        for column in range(GROUP_BYTES)
    ]

    def extract_field(column: Value, shift: int, mask: int) -> Value:
        pairs = builder.bitcast(column, ir.VectorType(I16, LEAF_SIZE // 2))  # x86 has no 8-bit shift
        shifted_bytes = builder.bitcast(llvm_ir.shift_right(builder, pairs, I64(shift)), column.type)
        return builder.and_(shifted_bytes, llvm_ir.make_constant(I8, [mask] * LEAF_SIZE))

    if GROUP_BYTES == 2:
        return [extract_field(column, shift, 0x0F) for column in columns for shift in (0, 4)]
    a, b, c = columns  # vpermb ignores the top two bits of an index
    return [
        a,
        b,
        c,
        builder.or_(builder.or_(extract_field(a, 6, 0x03), extract_field(b, 4, 0x0C)), extract_field(c, 2, 0xF0)),
    ]


@define_intrinsic(lambda tables, offset, indices: indices)
def look_up_entries(builder: Builder, tables: Value, offset: Value, indices: Value) -> Value:
    """Return tables[offset + indices] in each lane."""
    table, registers = _load_table(builder, tables, offset), llvm_ir.split_vector(builder, indices, REGISTER_BYTES)
    return llvm_ir.concatenate_vectors(builder, [shuffle_bytes(builder, table, register) for register in registers])


@define_intrinsic(Vector(8, TILE_SIZE))
def load_tile(builder: Builder, data: Value, offset: Value) -> Value:
    return llvm_ir.load_vector(builder, data, offset, TILE_SIZE)


@define_intrinsic(Vector(8, QUERIES_PER_PASS * TILE_SIZE))
def sum_tile_entries(
    builder: Builder, tables: Value, offset_a: Value, offset_b: Value, planes: Value, start: Value, stop: Value
) -> Value:
    """Return the sums of the entries of a tile's groups [start, stop): query a's, then b's if QUERIES_PER_PASS is 2.

    Groups are added with saturation. The sum within a group may wrap, which leaves it a lower bound.
    """
    zeros, registers = llvm_ir.make_constant(I8, [0] * REGISTER_BYTES), range(0, TILE_SIZE, REGISTER_BYTES)
    offsets = [offset_a, offset_b][:QUERIES_PER_PASS]
    totals = [[emit_variable(builder, zeros) for _ in registers] for _ in offsets]
    with emit_loop(builder, stop, start=start) as loop:
        group_sums = [[zeros for _ in registers] for _ in offsets]
        for index in range(INDICES_PER_GROUP):
            plane = builder.add(builder.mul(loop.index, I64(INDICES_PER_GROUP)), I64(index))
            for offset, sums in zip(offsets, group_sums, strict=True):
                table = _load_table(builder, tables, builder.add(offset, builder.mul(plane, I64(TABLE_SIZE))))
                for number, lane in enumerate(registers):
                    address = builder.add(builder.mul(plane, I64(TILE_SIZE)), I64(lane))
                    indices = llvm_ir.load_vector(builder, planes, address, REGISTER_BYTES)
                    sums[number] = builder.add(sums[number], shuffle_bytes(builder, table, indices))
        for total, group_sum in zip(chain(*totals), chain(*group_sums), strict=True):
            builder.store(llvm_ir.apply_lanewise(builder, "uadd.sat", builder.load(total), group_sum), total)
    return llvm_ir.concatenate_vectors(builder, [builder.load(total) for total in chain(*totals)])


def _load_table(builder: Builder, tables: Value, offset: Value) -> Value:
    """Return the table at `offset`, repeated to fill a register."""
    table = llvm_ir.load_vector(builder, tables, offset, TABLE_SIZE)
    return llvm_ir.shuffle_lanes(builder, table, [lane % TABLE_SIZE for lane in range(REGISTER_BYTES)])


def shuffle_bytes(builder: Builder, table: Value, indices: Value) -> Value:
    if _SHUFFLE_INTRINSIC:
        return llvm_ir.call_intrinsic(builder, _SHUFFLE_INTRINSIC, table.type, table, indices)
    entries = table
    for lane in map(I32, range(REGISTER_BYTES)):
        entry = builder.extract_element(table, builder.extract_element(indices, lane))
        entries = builder.insert_element(entries, entry, lane)
    return entries


@define_intrinsic(types.none)
def fill_tables(
    builder: Builder,
    costs: Value,
    start: Value,
    max_entry: Value,
    tables: Value,
    unit_offset: Value,
    fraction_offset: Value,
) -> None:
    """Write a group's four tables of whole units, clamped to `max_entry`, and four of the remaining sixteenths.

    From `start`, `costs` holds the cost of each bit as 0 and as 1, in 1/256 units.
    """
    for table, bits in enumerate(_INDEX_BITS):
        sums = llvm_ir.make_constant(I16, [0] * TABLE_SIZE)
        for position, bit in enumerate(bits):
            bit_costs = llvm_ir.load_vector(builder, costs, builder.add(start, I64(2 * bit)), 2)
            cost = llvm_ir.shuffle_lanes(builder, bit_costs, [value >> position & 1 for value in range(TABLE_SIZE)])
            sums = llvm_ir.apply_lanewise(builder, "uadd.sat", sums, cost)
        units, fractions = (
            builder.trunc(llvm_ir.shift_right(builder, sums, I64(n)), ir.VectorType(I8, TABLE_SIZE)) for n in (8, 4)
        )
        units = llvm_ir.apply_lanewise(builder, "umin", units, llvm_ir.broadcast(builder, max_entry, units.type))
        for entries, offset in (
            (units, unit_offset),
            (builder.and_(fractions, llvm_ir.make_constant(I8, [15] * TABLE_SIZE)), fraction_offset),
        ):
            llvm_ir.store_vector(builder, entries, tables, builder.add(offset, I64(TABLE_SIZE * table)))
