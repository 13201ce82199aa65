"""Compiling the search kernels in a background process, so that the first search finds them in the cache."""

import pkgutil
import subprocess
import sys
import threading

import numpy as np
from filelock import FileLock

from hashlens.codes.index import CodeIndex
from hashlens.codes.kernels.jit import get_cache_directory, is_compiled
from hashlens.codes.kernels.search import search_segment
from hashlens.codes.query import Query
from hashlens.codes.segment import Segment


def precompile_in_background(*warm_up_functions: str) -> threading.Thread | None:
    """Start a process that compiles the search kernels, and return the daemon thread that waits for it.

    Each of `warm_up_functions`, as "module:function", is called there first, to compile other packages' kernels.
    The process may outlive the caller. Nothing is started if the search is compiled or no cache is writable.
    """
    if is_compiled(search_segment) or get_cache_directory(search_segment) is None:
        return None
    command = [sys.executable, "-P", "-m", __name__, *warm_up_functions]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    thread = threading.Thread(target=subprocess.call, args=(command,), kwargs=streams, daemon=True)
    thread.start()
    return thread


def _compile_kernels(warm_up_functions: list[str]) -> None:
    codes = np.zeros((1, 4), np.uint8)
    Segment.build(codes.repeat(128, axis=0), np.arange(128), cluster=True)
    for name in warm_up_functions:
        pkgutil.resolve_name(name)()
    index = CodeIndex(32)
    index.search(Query(codes, np.ones((1, 32), np.float32)), 1, allowed=index.add(codes))


if __name__ == "__main__":
    with FileLock(f"{get_cache_directory(search_segment)}/precompile.lock", timeout=0):  # a second process exits
        _compile_kernels(sys.argv[1:])
