"""A hundred million codes: memory, time to build, and single queries, checked against NumPy.

    python -m benchmarks.scale_largest DATA CACHE [--copies 10]

The codes are the ten million LensHash codes of `benchmarks.scale`, and further copies of them in which each bit is
flipped with a probability of 1 in 16.
"""

import argparse
import resource
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.scale_codes import load_codes
from benchmarks.timing import format_duration, measure_best_seconds, measure_seconds, print_table
from hashlens import CodeIndex, Query

CHUNK_ROWS, K, N_QUERIES = 500_000, 10, 30


def generate_chunks(data: Path, cache: Path, copies: int) -> Iterator[np.ndarray]:
    codes, rng = load_codes(data, "lens", 10_000_000, cache)[0], np.random.default_rng(0)
    for copy in range(copies):
        for chunk in np.split(codes, len(codes) // CHUNK_ROWS):
            flips = np.bitwise_and.reduce(rng.bit_generator.random_raw((4, CHUNK_ROWS, 4))).view(np.uint8)
            yield chunk ^ flips if copy else chunk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    arguments = parser.parse_args()
    query = load_codes(arguments.data, "lens", 10_000_000, arguments.cache)[1][:N_QUERIES]
    index, build_seconds, counts = CodeIndex(256, n_threads=1), 0.0, np.zeros(257, int)
    for chunk in generate_chunks(arguments.data, arguments.cache, arguments.copies):
        build_seconds += measure_seconds(lambda chunk=chunk: index.add(chunk))
        counts += np.bincount(np.bitwise_count(chunk ^ query.codes[0]).sum(axis=1, dtype=int), minlength=257)
    build_seconds += measure_seconds(lambda: index.search(query[:1], K))
    expected_distances = np.searchsorted(counts.cumsum(), np.arange(K), side="right")
    assert (index.search(query.codes[:1], K).distances == expected_distances).all()
    cells = []
    for queries in (query, Query(query.codes)):
        kth_distances = index.search(queries, K).distances[:, -1:]
        for recall in (None, 0.95):
            measured_recall = (index.search(queries, K, recall=recall).distances <= kth_distances).mean()
            seconds = measure_best_seconds(
                lambda q=queries, r=recall: [index.search(q[n : n + 1], K, recall=r) for n in range(N_QUERIES)], 1
            )
            cells.append(format_duration(seconds / N_QUERIES) + (f" (recall {measured_recall:.2f})" if recall else ""))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print_table(
        ["codes", "build", "peak memory", "weighted, exact", "`recall=0.95`", "plain, exact", "`recall=0.95`"],
        [[f"{len(index):,}", format_duration(build_seconds), f"{peak_gb:.2f} GB", *cells]],
    )


if __name__ == "__main__":
    main()
