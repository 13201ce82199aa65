"""`Collection.search_vectors`, untuned, beside FAISS indexes tuned to a recall of 0.95, on one thread.

    OMP_NUM_THREADS=1 python -m benchmarks.neighbors DATA/cifar10-gist.npz:X --rows 100000 --cache CACHE

Build times are CPU seconds. Ours covers the index alone, and a call's time includes mapping rows to string ids.
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.neighbors_data import Dataset, load_dataset, measure_recall
from benchmarks.neighbors_peers import CODECS, K, Peer, tune_hnsw, tune_inverted_files
from benchmarks.timing import format_duration, measure_interleaved, measure_seconds, print_table
from hashlens import Collection
from hashlens.neighbors import IndexUpdater
from hashlens.neighbors.inverted_file import precompile_kernels

QUERY_COUNT = 1000


def open_collection(dataset: Dataset, cache: Path) -> Peer:
    """Return `search_vectors` on a cached store. Deleting the store's index file makes the run time a new build."""
    store, seconds_path = cache / "store", cache / "store.seconds"
    collection = Collection.create(store, exist_ok=True)
    if not len(collection):
        with patch.object(IndexUpdater, "update_file"):  # the index is built, and timed, below
            collection.add([str(row) for row in range(len(dataset.database))], dataset.database)
    if not any(store.rglob("*-neighbors.npz")):
        precompile_kernels()
        seconds_path.write_text(str(measure_seconds(collection.update, time.process_time)))
    byte_count = next(store.rglob("*-neighbors.npz")).stat().st_size + 2 * dataset.database.size
    seconds = float(seconds_path.read_text())
    return Peer("hashlens", lambda queries: collection.search_vectors(queries, K).ids, byte_count, seconds)


def compare_peers(peers: list[Peer], dataset: Dataset, options: argparse.Namespace) -> None:
    """Print a row per index, then our speed relative to the fastest FAISS index in each mode."""
    queries, clock = dataset.queries, time.process_time if options.cpu_time else time.perf_counter
    singles = np.split(queries, len(queries))
    batch_runs = [lambda peer=peer: peer.search(queries) for peer in peers]
    single_runs = [lambda peer=peer: [peer.search(query) for query in singles] for peer in peers]
    batch, single = (np.array(measure_interleaved(runs, options.repeats, clock)) for runs in (batch_runs, single_runs))
    print_table(
        ["index", "recall", "bytes per row", "build", "per query, in a batch", "per query, alone"],
        (
            [
                peer.name,
                f"{measure_recall(peer.search(queries).astype(np.int64), dataset):.3f}",
                f"{peer.byte_count / len(dataset.database):,.0f}",
                *map(format_duration, (peer.build_seconds, batch[i] / len(queries), single[i] / len(queries))),
            ]
            for i, peer in enumerate(peers)
        ),
    )
    if len(peers) > 1:
        print(f"Speed: {batch[1:].min() / batch[0]:.2f}x in a batch, {single[1:].min() / single[0]:.2f}x alone.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+", metavar="FILE.npz:KEY")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--cache", type=Path, required=True, help="directory for data sets, stores and indexes")
    parser.add_argument("--lists", type=int, nargs="*", default=[256, 1024], help="list counts of FAISS's IVF indexes")
    parser.add_argument("--codecs", nargs="*", choices=CODECS, default=CODECS)
    parser.add_argument("--hnsw", nargs="*", default=["HNSW16,SQ8"], help="index factory strings")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="time queries in CPU seconds, for a busy machine")
    options = parser.parse_args()
    for source in options.sources:
        name = Path(source.rpartition(":")[0]).stem
        cache = options.cache / f"{name}-{options.rows}"
        dataset = load_dataset(source, options.rows, QUERY_COUNT, cache)
        peers = [open_collection(dataset, cache)]
        peers += [
            peer for count in options.lists for peer in tune_inverted_files(dataset, count, options.codecs, cache)
        ]
        peers += [tune_hnsw(dataset, description, cache) for description in options.hnsw]
        print(f"{name}, {options.rows:,} x {dataset.database.shape[1]}\n")
        compare_peers(peers, dataset, options)


if __name__ == "__main__":
    main()
