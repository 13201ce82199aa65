"""Numba's decorators, target and disk cache: the only module that uses Numba's internals.

`NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` select another target than this CPU.
"""

# mypy: allow-untyped-calls

import inspect
import logging
import pickle
import platform
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event, serialize
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic, models, register_jitable, register_model

from hashlens.files import write_atomically

carray: Any = vars(numba)["carray"]
emit_loop: Any = cgutils.for_range
emit_variable: Any = cgutils.alloca_once_value
emit_unpack: Any = cgutils.unpack_tuple


def _detect_cpu_features() -> list[str]:
    if platform.machine().lower() in ("aarch64", "arm64"):
        return ["+neon"]
    configured = vars(numba.config)["CPU_FEATURES"]
    return str(get_host_cpu_features() if configured is None else configured).split(",")


_FEATURES = _detect_cpu_features()
_INSTRUCTION_SETS = "neon", "avx512vbmi", "avx512bw", "avx2", "ssse3"
INSTRUCTION_SET = next((name for name in _INSTRUCTION_SETS if f"+{name}" in _FEATURES), "generic")
HAS_FLOAT16 = "+neon" in _FEATURES or "+f16c" in _FEATURES  # conversion from float16 is an instruction


class _HelperLibrary(JITCodeLibrary):
    """A helper's LLVM IR. Numba would optimize it and emit machine code again at each level of the call graph."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps the copy that kernels link
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # no machine code is emitted


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}
_UNCOUNTED_OPTIONS: dict[str, Any] = _HELPER_OPTIONS | {"_nrt": False}  # no reference counting


@cache
def _hash_sources(directory: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(directory.glob("*.py"))))


def _hash_repr(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:12]


class _KernelCache(FunctionCache):
    """One file per signature and CPU: a SHA-256 of the sources' version and the pickle, then the pickle.

    Numba's own files have no checksum, and go stale when a helper in another source file changes.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return None if the file is missing, stale or damaged, so that Numba compiles the kernel again."""
        rtsys.initialize(context)  # not context.refresh(), which imports the whole compiler
        payload = self._read_payload(self._get_path(signature, context.codegen()))
        return payload and self._impl.rebuild(context, pickle.loads(payload))

    def has_overload(self, codegen: Any) -> bool:
        pattern = f"{self._impl.filename_base}.{_hash_repr(codegen.magic_tuple())}.*.nbc"
        return any(map(self._read_payload, Path(self.cache_path).glob(pattern)))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._impl.check_cachable(compiled):
            payload = serialize.dumps(self._impl.reduce(compiled))
            # A full disk must not fail a search.
            with suppress(OSError), write_atomically(self._get_path(signature, compiled.codegen)) as file:
                file.write(self._compute_checksum(payload) + payload)

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        name = f"{self._impl.filename_base}.{_hash_repr(codegen.magic_tuple())}.{_hash_repr(signature)}.nbc"
        return Path(self.cache_path, name)

    def _read_payload(self, path: Path) -> bytes | None:
        with suppress(OSError):
            content = path.read_bytes()
            if content[:32] == self._compute_checksum(content[32:]):
                return content[32:]
        return None

    def _compute_checksum(self, payload: bytes) -> bytes:
        directories = {Path(__file__).parent, Path(inspect.getfile(self._py_func)).parent}
        sources = sorted(_hash_sources(directory) for directory in directories if directory.name == "kernels")
        return sha256(
            repr((numba.__version__, self._impl.locator.get_source_stamp(), sources)).encode() + payload
        ).digest()


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, without the GIL, and cache it if a directory is writable.

    The cache follows the kernel's file, this directory, and the kernel's directory if that is named `kernels`.
    """
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def compile_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels. It must not allocate, since it counts no references."""
    return cast(Function, numba.njit(function, **_UNCOUNTED_OPTIONS))


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_helper`, but always inlined."""
    return cast(Function, numba.njit(function, forceinline=True, **_UNCOUNTED_OPTIONS))


def compile_allocating_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels, where it may allocate. Python calls the uncompiled function."""
    return register_jitable(**_HELPER_OPTIONS)(function)


def get_cache_directory(kernel: Any) -> str | None:
    """Return the directory in which `kernel` is cached, or None if none is writable."""
    return cast(str | None, kernel.stats.cache_path)


def is_compiled(kernel: Any) -> bool:
    """Return whether `kernel` is compiled for this CPU, in this process or in the cache."""
    return bool(
        kernel.signatures or (get_cache_directory(kernel) and kernel._cache.has_overload(kernel.targetctx.codegen()))
    )


def log_compilation(kernel: Callable[..., Any], message: str) -> None:
    """Log `message` whenever `kernel` is compiled, as opposed to loaded from the cache."""

    class Listener(event.Listener):
        def on_start(self, compile_event: Any) -> None:
            if compile_event.data["dispatcher"] is kernel:
                logging.getLogger("hashlens").info(message)

        def on_end(self, compile_event: Any) -> None:
            pass

    event.register("numba:compile", Listener())


class Vector(types.Type):
    """The Numba type of `count` unsigned integers of `bits` bits."""

    def __init__(self, bits: int, count: int) -> None:
        self.bits, self.count = bits, count
        super().__init__(f"Vector({bits}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.IntType(vector.bits), vector.count))


def _cast_to_pointer(_: Any, address: Any) -> Any:
    return types.voidptr(types.int64), lambda _, builder, __, values: builder.inttoptr(values[0], cgutils.voidptr_t)


cast_to_pointer: Any = intrinsic(_cast_to_pointer)  # from an address, for `carray`


def define_intrinsic(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(builder, *values)` into a function of those values that kernels can call.

    `result` is its Numba type, or a function from the argument types to that type. Integers arrive as int64, and
    arrays as data pointers, so an offset counts items from the array's start, whatever its shape.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            operands = [
                context.make_array(type_)(context, builder, value).data if isinstance(type_, types.Array) else value
                for type_, value in zip(signature.args, values, strict=True)
            ]
            output = emit(builder, *operands)
            return (
                cgutils.pack_array(builder, output) if isinstance(output, list) else output or context.get_dummy_value()
            )

        def infer_type(_: Any, *argument_types: Any) -> Any:
            widened = [types.int64 if isinstance(type_, types.Integer) else type_ for type_ in argument_types]
            return (result if isinstance(result, types.Type) else result(*widened))(*widened), generate_code

        infer_type.__name__ = emit.__name__
        infer_type.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return intrinsic(infer_type)

    return decorate
