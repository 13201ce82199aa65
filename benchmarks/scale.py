"""Single queries on millions of learned 256-bit codes, on one thread, beside FAISS's indexes.

    python -m benchmarks.scale DATA CACHE [--codes lens|bbshr|photos] [-n 10000000] [--only TABLE]... [--hnsw]

CACHE keeps the codes and FAISS's indexes, which take ten minutes to build (HNSW takes half an hour more). A tuned
search uses the fastest setting with a recall of 0.95 at k = 10 on 300 queries, and is measured on 700 others. A result
counts towards recall if it is no farther than the exact kth.
"""

import argparse
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from benchmarks import engine_peers as peers
from benchmarks.scale_codes import load_codes
from benchmarks.timing import format_duration, measure_interleaved, measure_seconds, print_table
from hashlens import CodeIndex, Query
from hashlens.codes import pack_bits, unpack_bits

K, TARGET_RECALL = 10, 0.95
TUNING_QUERIES, SCAN_QUERIES = 300, 20
MAX_ROWS_SETTINGS = [*range(500, 10_000, 500), *range(10_000, 200_000, 2000)]
PEER_SETTINGS = np.unique(np.geomspace(1, 8192, 160).round().astype(int)).tolist()
TABLES = "plain", "weighted", "radius", "filters"

type Search = Callable[[Query], np.ndarray]  # from one query to its ids
type Clock = Callable[[], float]


class Evaluator:
    """Tunes and measures searches against the exact results of some queries."""

    def __init__(self, codes: np.ndarray, query: Query, index: CodeIndex, clock: Clock) -> None:
        self.codes, self.index, self.clock = codes, index, clock
        self.queries = [query[row : row + 1] for row in range(len(query))]
        self.kth_distances = index.search(query, K).distances[:, -1]

    def compute_recall(self, search: Search, rows: Sequence[int]) -> float:
        n_hits = 0
        for row in rows:
            query = self.queries[row]
            ids = search(query).ravel()
            differing = unpack_bits(self.codes[ids] ^ query.codes, self.index.n_bits)
            distances = differing.sum(axis=1) if query.weights is None else differing @ query.weights[0].astype(float)
            n_hits += ((distances <= self.kth_distances[row] * (1 + 1e-5)) & (ids >= 0)).sum()
        return n_hits / (K * len(rows))

    def tune_setting(self, settings: Sequence[int], make_search: Callable[[int], Search]) -> int:
        """Return the first setting that reaches TARGET_RECALL, or else the last."""

        def compute_tuning_recall(setting: int) -> float:
            return self.compute_recall(make_search(setting), range(TUNING_QUERIES))

        return settings[bisect_left(settings, TARGET_RECALL, hi=len(settings) - 1, key=compute_tuning_recall)]

    def measure_searches(self, scans: dict[str, Search], approximate: dict[str, Search]) -> Iterator[list[str]]:
        """Yield a row for each of the peers' searches and for CodeIndex's. Speed is relative to the first scan."""

        def make_search(**options: float) -> Search:
            return lambda query: self.index.search(query, K, **options).ids

        max_rows = self.tune_setting(MAX_ROWS_SETTINGS, lambda max_rows: make_search(max_rows=max_rows))
        scans = scans | {"CodeIndex, exact": make_search()}
        searches = scans | approximate
        searches[f"CodeIndex, `recall={TARGET_RECALL}`"] = make_search(recall=TARGET_RECALL)
        searches[f"CodeIndex, `max_rows={max_rows}`"] = make_search(max_rows=max_rows)
        test_rows = range(TUNING_QUERIES, len(self.queries))
        rows = {name: test_rows[:SCAN_QUERIES] if name in scans else test_rows for name in searches}
        functions = [lambda name=name: [searches[name](self.queries[row]) for row in rows[name]] for name in searches]
        totals = measure_interleaved(functions, 3, self.clock)
        durations = [total / len(rows[name]) for name, total in zip(searches, totals, strict=True)]
        for (name, search), seconds in zip(searches.items(), durations, strict=True):
            recall = self.compute_recall(search, rows[name])
            yield [name, f"{recall:.3f}", format_duration(seconds), f"{durations[0] / seconds:.3g}×"]


def measure_weighted(evaluator: Evaluator) -> Iterator[list[str]]:
    fast_scan = peers.build_fast_scan(evaluator.codes)
    scans = {"IndexPQFastScan": lambda query: fast_scan.search(peers.convert_to_signed_weights(query), K)[1]}
    return evaluator.measure_searches(scans, {})


def measure_plain(evaluator: Evaluator, path_prefix: Path, includes_hnsw: bool) -> Iterator[list[str]]:
    codes, flat, approximate = evaluator.codes, peers.build_flat(evaluator.codes), {}
    max_lists = 1 << round(np.log2(4 * np.sqrt(len(codes))))
    builders = {
        f"ivf-{n_lists}": (f"IndexBinaryIVF, {n_lists:,} lists", partial(peers.build_ivf, codes, n_lists))
        for n_lists in (max_lists // 4, max_lists)
    }
    if includes_hnsw:
        builders["hnsw-16"] = "IndexBinaryHNSW, 16 links", partial(peers.build_hnsw, codes, 16)
    for key, (name, build_index) in builders.items():
        peer = peers.load_or_build(Path(f"{path_prefix}-{key}.faiss"), build_index)
        is_hnsw = isinstance(peer, faiss.IndexBinaryHNSW)
        owner, parameter, settings = (
            (peer.hnsw, "efSearch", PEER_SETTINGS) if is_hnsw else (peer, "nprobe", PEER_SETTINGS[:80])
        )

        def make_search(setting: int, peer=peer, owner=owner, parameter=parameter) -> Search:
            setattr(owner, parameter, setting)
            return lambda query: peer.search(query.codes, K)[1]

        setting = evaluator.tune_setting(settings, make_search)
        approximate[f"{name}, {parameter} {setting}"] = make_search(setting)
    return evaluator.measure_searches({"IndexBinaryFlat": lambda query: flat.search(query.codes, K)[1]}, approximate)


def measure_radius(codes: np.ndarray, index: CodeIndex, path: Path, clock: Clock) -> Iterator[list[str]]:
    """The queries are stored codes, as in a search for near-duplicates."""
    index.save(path)
    flat, hashed, queries = peers.build_flat(codes), CodeIndex.load(path, n_threads=1, n_tables=8), codes[:SCAN_QUERIES]
    for radius in (2, 7, 15):
        counts = [len(matches.ids) for matches in hashed.range_search(queries, radius)]
        assert counts == np.diff(flat.range_search(queries, radius + 1)[0]).tolist()
        functions = [
            lambda searched=searched, limit=limit: [searched.range_search(code[None], limit) for code in queries]
            for searched, limit in ((flat, radius + 1), (index, radius), (hashed, radius))
        ]
        durations = [format_duration(total / len(queries)) for total in measure_interleaved(functions, 2, clock)]
        yield [str(radius), f"{np.mean(counts):.1f}", *durations]


def measure_filters(codes: np.ndarray, index: CodeIndex, clock: Clock) -> Iterator[list[str]]:
    """The queries are linear models: the mean of 20 neighbouring codes as ±1, plus Gaussian noise of equal norm."""
    rng, n_rows = np.random.default_rng(0), len(codes)
    neighbors = index.search(codes[:5], 2000, max_rows=100_000).ids[:, ::100]
    means = np.array([unpack_bits(codes[ids], index.n_bits).mean(axis=0) * 2 - 1 for ids in neighbors])
    models = means + means.std() * rng.standard_normal(means.shape)
    queries = [Query(pack_bits(model > 0), abs(model).astype(np.float32)) for model in models[:, None]]
    filters = {
        "none": {},
        "1% allowed": {"allowed": np.flatnonzero(rng.random(n_rows) < 0.01)},
        "50% allowed": {"allowed": np.flatnonzero(rng.random(n_rows) < 0.5)},
        "10% excluded": {"excluded": np.flatnonzero(rng.random(n_rows) < 0.1)},
    }
    for name, options in filters.items():
        for k in (2000, 5000):

            def search_all(max_rows: int | None, k=k, options=options) -> np.ndarray:
                return np.vstack([index.search(query, k, max_rows=max_rows, **options).distances for query in queries])

            exact_seconds, seconds = measure_interleaved(
                [partial(search_all, None), partial(search_all, 500_000)], 2, clock
            )
            recall = (search_all(500_000) <= search_all(None)[:, -1:]).mean()
            yield [name, f"{k:,}", format_duration(exact_seconds / 5), format_duration(seconds / 5), f"{recall:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--codes", choices=["lens", "bbshr", "photos"], default="lens")
    parser.add_argument("-n", type=int, default=10_000_000)
    parser.add_argument("--hnsw", action="store_true")
    parser.add_argument("--only", choices=TABLES, action="append")
    parser.add_argument(
        "--cpu-time", dest="clock", action="store_const", const=time.thread_time, default=time.perf_counter
    )
    arguments = parser.parse_args()
    codes, query = load_codes(arguments.data, arguments.codes, arguments.n, arguments.cache)
    prefix, clock, tables = (
        arguments.cache / f"{arguments.codes}-{arguments.n}",
        arguments.clock,
        arguments.only or TABLES,
    )
    warm_up, index = CodeIndex(256), CodeIndex(256, n_threads=1)
    warm_up.search(codes[:1], 1, warm_up.add(codes[:5000]))  # compiles the kernels
    print(f"Build: {format_duration(measure_seconds(lambda: (index.add(codes), index.search(codes[:1], 1)), clock))}\n")
    header = ["recall", "per query", "speed"]
    if "plain" in tables:
        print_table(
            ["plain", *header],
            measure_plain(Evaluator(codes, Query(query.codes), index, clock), prefix, arguments.hnsw),
        )
    if "weighted" in tables:
        print_table(["weighted", *header], measure_weighted(Evaluator(codes, query, index, clock)))
    if "radius" in tables:
        rows = measure_radius(codes, index, Path(f"{prefix}.index"), clock)
        print_table(["radius", "matches", "IndexBinaryFlat", "CodeIndex", "`n_tables=8`"], rows)
    if "filters" in tables:
        print_table(["filter", "k", "exact", "`max_rows=500_000`", "its recall"], measure_filters(codes, index, clock))


if __name__ == "__main__":
    main()
