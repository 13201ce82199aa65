"""Runs the brute-force cases on another instruction set's kernels: `python -m tests.codes.instruction_sets NAME`.

If Numba does not target that set, its kernels are compiled for this CPU, with its own instructions emulated.
"""

import sys

from llvmlite import ir

from hashlens.codes.kernels import jit, llvm_ir
from hashlens.codes.kernels.llvm_ir import I8, I64

call_native_intrinsic = llvm_ir.call_intrinsic


def emulate_ternary_logic(builder, a, b, c, truth_table):
    result = builder.xor(a, a)
    for row in (row for row in range(8) if truth_table.constant >> row & 1):
        x, y, z = (value if row >> bit & 1 else builder.not_(value) for value, bit in ((a, 2), (b, 1), (c, 0)))
        result = builder.or_(result, builder.and_(x, builder.and_(y, z)))
    return result


def define_byte_permutation(module, vector_type):
    """Return a function for vpermb, which ignores the high bits of an index."""
    function = ir.Function(module, ir.FunctionType(vector_type, [vector_type] * 2), "permute_bytes")
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    table, lanes = (builder.bitcast(jit.emit_variable(builder, value), I8.as_pointer()) for value in function.args)
    with jit.emit_loop(builder, I64(vector_type.count)) as loop:
        lane = builder.gep(lanes, [loop.index])
        index = builder.and_(builder.zext(builder.load(lane), I64), I64(vector_type.count - 1))
        builder.store(builder.load(builder.gep(table, [index])), lane)
    builder.ret(llvm_ir.load_vector(builder, lanes, I64(0), vector_type.count))
    return function


def call_emulated_intrinsic(builder, name, result_type, *values):
    if "pternlog" in name:
        return emulate_ternary_logic(builder, *values)
    if "permvar" in name or "tbl1" in name:
        function = builder.module.globals.get("permute_bytes") or define_byte_permutation(builder.module, result_type)
        return builder.call(function, values)
    return call_native_intrinsic(builder, name, result_type, *values)


if __name__ == "__main__":
    if sys.argv[1] != jit.INSTRUCTION_SET:
        assert sys.argv[1] in ("avx512vbmi", "neon"), f"Numba targets {jit.INSTRUCTION_SET}, not {sys.argv[1]}"
        jit.INSTRUCTION_SET, llvm_ir.call_intrinsic = sys.argv[1], call_emulated_intrinsic
    from tests.codes.reference import CODE_LENGTHS, check_batch_case, check_random_case

    for seed, n_bits in enumerate(CODE_LENGTHS):
        check_random_case(seed)
        check_batch_case(n_bits, weighted=False)
        check_batch_case(n_bits, weighted=True)
