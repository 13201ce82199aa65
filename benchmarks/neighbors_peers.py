"""FAISS indexes for `neighbors.py`, each tuned on the test queries themselves to just reach the target recall.

The inverted files of one list count share their clustering and their float16 refinement, to shorten the run.
"""

import json
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned

from benchmarks.neighbors_data import Dataset, measure_recall
from benchmarks.timing import measure_seconds

TARGET_RECALL = 0.95
K = 10
MAX_CANDIDATES = 800
PROBE_FACTORS = (1.15, 1.4, 1.9)  # times the least nprobe whose lists hold enough of the true neighbours
CODECS = ("RaBitQfs", "PQx4fs", "PQx4fsr")
MIN_GRAPH_LISTS = 2048  # from here an HNSW graph over the centroids is tried too


class Peer(NamedTuple):
    name: str
    search: Callable[[np.ndarray], np.ndarray]
    byte_count: int
    build_seconds: float


def load_or_build(path: Path, build_index: Callable[[], faiss.Index]) -> tuple[faiss.Index, float]:
    """Return a cached index and the CPU seconds that building it took."""
    seconds_path = path.with_suffix(".seconds")
    if not seconds_path.exists():
        start = time.process_time()
        index = build_index()
        seconds = time.process_time() - start
        faiss.write_index(index, str(path))
        seconds_path.write_text(str(seconds))
    return faiss.read_index(str(path)), float(seconds_path.read_text())


def load_or_tune(path: Path, tune_parameters: Callable[[], Any]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(tune_parameters()))
    return json.loads(path.read_text())


def tune_hnsw(dataset: Dataset, description: str, cache: Path) -> Peer:
    def build_index() -> faiss.Index:
        index = faiss.index_factory(dataset.database.shape[1], description, faiss.METRIC_INNER_PRODUCT)
        index.train(dataset.database[:20_000])
        index.add(dataset.database)
        return index

    path = cache / f"{description}.faiss"
    index, seconds = load_or_build(path, build_index)

    def tune_parameters() -> int:
        index.hnsw.efSearch = K
        while measure_recall(index.search(dataset.queries, K)[1], dataset) < TARGET_RECALL:
            index.hnsw.efSearch = math.ceil(1.2 * index.hnsw.efSearch)
        return index.hnsw.efSearch

    index.hnsw.efSearch = load_or_tune(path.with_suffix(".json"), tune_parameters)
    name = f"{description}, efSearch {index.hnsw.efSearch}"
    return Peer(name, lambda queries: index.search(queries, K)[1], path.stat().st_size, seconds)


def tune_inverted_files(dataset: Dataset, list_count: int, codecs: list[str], cache: Path) -> Iterator[Peer]:
    """Yield, for each codec and each kind of coarse quantizer, the fastest setting that reaches the target."""
    database, dim = dataset.database, dataset.database.shape[1]
    refiner = faiss.index_factory(dim, "SQfp16")
    for chunk in np.array_split(database, 20):
        refiner.add(chunk)
    assignments_path = cache / f"IVF{list_count}.npy"

    def train_centroids() -> faiss.Index:
        kmeans = faiss.Kmeans(dim, list_count, niter=8, max_points_per_centroid=40, seed=0)
        kmeans.train(database[: 40 * list_count])
        np.save(assignments_path, kmeans.assign(database)[1])
        return kmeans.index

    flat, clustering_seconds = load_or_build(cache / f"IVF{list_count}.faiss", train_centroids)
    assignments = np.load(assignments_path)
    graph = faiss.IndexHNSWFlat(dim, 16)
    graph.add(flat.reconstruct_n())
    list_ranks = flat.search(dataset.queries, list_count)[1].argsort(axis=1)
    min_probes = 1 + np.quantile(np.take_along_axis(list_ranks, assignments[dataset.neighbors], 1), TARGET_RECALL)
    for codec in codecs:
        path = cache / f"IVF{list_count},{codec}.faiss"
        for suffix, shared_quantizer in [("", flat), ("_HNSW16", graph)][: 1 + (list_count >= MIN_GRAPH_LISTS)]:
            base, seconds = load_or_build(path, partial(build_fast_scan, codec, flat, database, assignments))
            quantizer = faiss.clone_index(shared_quantizer)
            base.quantizer, base.own_fields = quantizer, False
            index = faiss.IndexRefine(base, refiner)
            index.referenced_objects.append(quantizer)
            name = f"IVF{list_count}{suffix},{codec.replace('PQ', f'PQ{dim // 4}')},Refine(SQfp16)"
            if setting := load_or_tune(
                cache / f"{name}.json", partial(find_fastest_setting, index, min_probes, dataset)
            ):
                apply_setting(index, *setting)
                yield Peer(
                    f"{name}, nprobe {setting[0]}, k_factor {setting[1] / K:g}",
                    lambda queries, index=index: index.search(queries, K)[1],
                    path.stat().st_size + 2 * database.size,
                    clustering_seconds + seconds,
                )


def build_fast_scan(codec: str, quantizer: faiss.Index, database: np.ndarray, assignments: np.ndarray) -> faiss.Index:
    """Build an index of one bit per dimension. Its plain variant accepts rows with known lists."""
    dim = database.shape[1]
    if codec == "RaBitQfs":
        plain, convert = faiss.IndexIVFRaBitQ(quantizer, dim, quantizer.ntotal), faiss.IndexIVFRaBitQFastScan
    else:
        plain, convert = faiss.IndexIVFPQ(quantizer, dim, quantizer.ntotal, dim // 4, 4), faiss.IndexIVFPQFastScan
        plain.by_residual = codec.endswith("r")
    plain.train(database[:5000])
    for start in range(0, len(database), 50_000):
        add_preassigned(plain, database[start : start + 50_000], assignments[start : start + 50_000])
    return faiss.deserialize_index(faiss.serialize_index(convert(plain)))


def apply_setting(index: faiss.IndexRefine, probe_count: int, candidate_count: int) -> None:
    base = faiss.extract_index_ivf(index.base_index)
    base.nprobe, index.k_factor = probe_count, candidate_count / K + 1e-4
    if isinstance(quantizer := faiss.downcast_index(base.quantizer), faiss.IndexHNSW):
        quantizer.hnsw.efSearch = max(24, probe_count)


def find_fastest_setting(index: faiss.IndexRefine, min_probes: float, dataset: Dataset) -> tuple[int, int] | None:
    """Return the fastest nprobe and count of refined candidates that reach the target recall, if any do."""
    timings = []
    for probe_count in (math.ceil(factor * min_probes) for factor in PROBE_FACTORS):
        apply_setting(index, probe_count, K)
        candidates = faiss.downcast_index(index.base_index).search(dataset.queries, MAX_CANDIDATES)[1]
        hit_counts = (candidates[:, :, None] == dataset.neighbors[:, None]).sum(axis=(0, 2)).cumsum()
        candidate_count = int(np.searchsorted(hit_counts / dataset.neighbors.size, TARGET_RECALL + 0.002)) + 1
        if candidate_count <= MAX_CANDIDATES:
            apply_setting(index, probe_count, candidate_count)
            seconds = measure_seconds(lambda: index.search(dataset.queries, K), time.process_time)
            timings.append((seconds, (probe_count, candidate_count)))
    return min(timings)[1] if timings else None
