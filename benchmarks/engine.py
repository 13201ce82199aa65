"""Exact search by CodeIndex beside FAISS's scans, on one thread.

    python -m benchmarks.engine [-n 1000000] [--data DATA --cache CACHE] [--only TEXT] [--avx2] [--cpu-time]

Codes are random unless a case says otherwise, so nothing can be pruned. DATA adds the codes of real images.
Plain queries are compared with IndexBinaryFlat, and weighted ones with IndexPQFastScan, which is not exact.
"""

import argparse
import os
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from unittest.mock import patch

if "--avx2" in sys.argv:  # before either library loads
    os.environ["FAISS_SIMD_LEVEL"], os.environ["NUMBA_CPU_NAME"] = "AVX2", "haswell"
    os.environ["NUMBA_CPU_FEATURES"] = "+avx,+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt"

import faiss
import numpy as np

from benchmarks import engine_peers as peers
from benchmarks.processes import measure_python
from benchmarks.scale_codes import load_codes
from benchmarks.timing import format_duration, measure_interleaved, measure_seconds, print_table
from hashlens import CodeIndex, Query
from hashlens.codes.kernels.jit import INSTRUCTION_SET

BATCH_SIZE, SMALL_ROWS = 256, 14_000


class Workload:
    """Codes and weighted queries, with the indexes that are built on first use."""

    def __init__(self, codes: np.ndarray, query: Query) -> None:
        self.codes, self.query = codes, query

    @cached_property
    def index(self) -> CodeIndex:
        return build_index(self.codes)

    @cached_property
    def flat(self) -> faiss.IndexBinary:
        return peers.build_flat(self.codes)

    @cached_property
    def fast_scan(self) -> faiss.Index:
        return peers.build_fast_scan(self.codes)

    def measure_search(self, weighted: bool, k: int, batch_size: int, clock: Callable[[], float]) -> list[float]:
        """Return the seconds per query of CodeIndex and of its peer."""
        n_queries = BATCH_SIZE if batch_size > 1 or len(self.codes) <= SMALL_ROWS else 16
        query = self.query[:n_queries] if weighted else Query(self.query.codes[:n_queries])
        peer = self.fast_scan if weighted else self.flat
        peer_queries = peers.convert_to_signed_weights(query) if weighted else query.codes
        if not weighted:
            np.testing.assert_array_equal(
                self.index.search(query[:4], k).distances, peer.search(peer_queries[:4], k)[0]
            )

        def search_batches(index: CodeIndex | faiss.Index, queries: Query | np.ndarray) -> Callable[[], object]:
            batches = [queries[start : start + batch_size] for start in range(0, n_queries, batch_size)]
            return lambda: [index.search(batch, k) for batch in batches]

        functions = [search_batches(self.index, query), search_batches(peer, peer_queries)]
        return [seconds / n_queries for seconds in measure_interleaved(functions, 3 if batch_size > 1 else 9, clock)]


def build_index(codes: np.ndarray, n_threads: int = 1) -> CodeIndex:
    index = CodeIndex(8 * codes.shape[1], n_threads=n_threads)
    index.add(codes)
    index.search(codes[:1], 1)
    return index


def make_random_workload(n_rows: int, n_bits: int = 256) -> Workload:
    rng = np.random.default_rng(1)
    codes, queries = (rng.integers(256, size=(n, n_bits // 8), dtype=np.uint8) for n in (n_rows, BATCH_SIZE))
    return Workload(codes, Query(queries, rng.random((BATCH_SIZE, n_bits), np.float32)))


def measure_cases(large: Workload, arguments: argparse.Namespace) -> Iterator[list[str]]:
    n_rows, identical = len(large.codes), Workload(large.codes[:1].repeat(len(large.codes), axis=0), large.query)
    cases = [(f"one query, {SMALL_ROWS:,} codes", make_random_workload(SMALL_ROWS), 10, 1)]
    if arguments.data:
        images = Workload(*load_codes(arguments.data, "photos", SMALL_ROWS, arguments.cache))
        cases.append((f"one query, {SMALL_ROWS:,} codes of images", images, 10, 1))
    cases += [
        (f"one query, {n_rows:,} codes", large, 10, 1),
        (f"one query, {n_rows:,} codes, k = 1,000", large, 1000, 1),
        (f"one query, {n_rows:,} identical codes", identical, 10, 1),
        (f"batch, {n_rows:,} codes", large, 10, BATCH_SIZE),
        (f"batch, {n_rows:,} codes of 64 bits", make_random_workload(n_rows, 64), 10, BATCH_SIZE),
    ]
    for name, workload, k, batch_size in cases:
        for weighted in (False, True):
            if arguments.only in (label := f"{'weighted' if weighted else 'plain'}, {name}"):
                seconds, peer_seconds = workload.measure_search(weighted, k, batch_size, arguments.clock)
                yield [label, format_duration(seconds), format_duration(peer_seconds), f"{peer_seconds / seconds:.2f}×"]


def measure_resources(workload: Workload, clock: Callable[[], float]) -> Iterator[list[str]]:
    codes, words = workload.codes, workload.codes.view(np.uint64).ravel()
    searches = [partial(workload.index.search, codes[:1] ^ 85, 10), partial(np.bitwise_xor.reduce, words)]
    search_seconds, read_seconds = measure_interleaved(
        [lambda f=f: [f() for _ in range(16)] for f in searches], 9, clock
    )
    yield [
        "one query / NumPy's XOR of the same bytes",
        f"{format_duration(search_seconds / 16)} / {format_duration(read_seconds / 16)}",
    ]
    yield ["build", format_duration(measure_seconds(partial(build_index, codes), clock))]
    tracemalloc.start()
    index = build_index(codes)
    yield ["bytes per row", f"{tracemalloc.get_traced_memory()[0] / len(index):.1f}"]
    tracemalloc.stop()


def measure_threads(workload: Workload) -> Iterator[list[str]]:
    indexes, query = [workload.index, build_index(workload.codes, n_threads=2)], workload.query
    for name, queries in {"plain batch": Query(query.codes), "weighted batch": query, "one query": query[:1]}.items():
        one, two = measure_interleaved([partial(index.search, queries, 10) for index in indexes], 9)
        yield [name, format_duration(one), format_duration(two), f"{one / two:.2f}×"]


def measure_first_search() -> Iterator[list[str]]:
    """Yield the time of a process's first search with an empty cache, and after `precompile_in_background`."""
    search = "from hashlens import CodeIndex; index = CodeIndex(8); index.add([[0]]); index.search([[0]], 1)"
    precompile = "from hashlens.codes import precompile_in_background; precompile_in_background().join()"
    for name, scripts in {"empty cache": [search], "after precompiling": [precompile, search]}.items():
        with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, NUMBA_CACHE_DIR=directory):
            usages = [measure_python("-c", script) for script in scripts]
        yield [name, format_duration(usages[-1].seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=1_000_000)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument(
        "--only", default="", help="run the cases whose name contains this; or resources, threads or compile"
    )
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument(
        "--cpu-time", dest="clock", action="store_const", const=time.thread_time, default=time.perf_counter
    )
    arguments = parser.parse_args()
    if arguments.data and not arguments.cache:
        parser.error("--data needs --cache")
    print(f"Instruction set: {INSTRUCTION_SET}\n")
    large = make_random_workload(arguments.n)
    print_table(["case", "CodeIndex", "FAISS", "speed"], measure_cases(large, arguments))
    if arguments.only in ("", "resources"):
        print_table([f"{arguments.n:,} codes", "measured"], measure_resources(large, arguments.clock))
    if arguments.only in ("", "threads") and arguments.clock is time.perf_counter:
        print_table(["search", "one thread", "two threads", "speed"], measure_threads(large))
    if arguments.only in ("", "compile"):
        print_table(["first search, whole process", "time"], measure_first_search())


if __name__ == "__main__":
    main()
