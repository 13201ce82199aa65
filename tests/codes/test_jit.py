import importlib.util
import sys

import pytest

from hashlens.codes.kernels import jit

KERNEL_SOURCE = """
from hashlens.codes.kernels.jit import compile_kernel

@compile_kernel
def add_offset(value):
    return value + 123456789
"""


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Return a function that imports a kernel anew, checks its result, and returns whether it was compiled."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels").mkdir()
    (path := tmp_path / "kernels" / "example.py").write_text(KERNEL_SOURCE)

    def import_and_call():
        spec = importlib.util.spec_from_file_location("example", path)
        monkeypatch.setitem(sys.modules, "example", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        assert module.add_offset(1) == 123456790
        return not module.add_offset.stats.cache_hits

    return import_and_call


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content.replace((123456789).to_bytes(4, "little"), bytes(4)),
    ],
    ids=["empty", "truncated", "zeroed", "machine code changed"],
)
def test_damaged_cache_file_is_compiled_again_and_replaced(run_kernel, tmp_path, damage):
    assert run_kernel()
    [path] = (tmp_path / "cache").rglob("*.nb?")
    path.write_bytes(damage(path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [True, False]


def test_change_to_sibling_source_invalidates_cache(run_kernel, tmp_path):
    assert [run_kernel(), run_kernel()] == [True, False]
    (tmp_path / "kernels" / "helpers.py").write_text("OFFSET = 1")
    jit._hash_sources.cache_clear()
    assert run_kernel()


def test_unreadable_and_unwritable_cache_entry_is_ignored(run_kernel, tmp_path):
    run_kernel()
    [path] = (tmp_path / "cache").rglob("*.nb?")
    path.unlink()
    path.mkdir()
    assert run_kernel()
