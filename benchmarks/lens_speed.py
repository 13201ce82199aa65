"""LensHash's speed beside BBSHR's, and how a fit's time and memory grow with the labels.

python -m benchmarks.lens_speed DATA
"""

import argparse
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.lens_data import load_classes, load_corel
from benchmarks.timing import format_duration, measure_best_seconds, measure_interleaved, measure_seconds, print_table
from hashlens.hashers import BBSHR, Labels, LensHash


def iterate_timing_rows(data: Path) -> Iterator[list[str]]:
    """Yield CPU times on MNIST. BBSHR has 5 tables of 51 bits."""
    X, classes = load_classes(data, "mnist")
    X, hashers = X.astype(np.float32), (LensHash(random_state=0), BBSHR(n_bits=51, random_state=0))
    y = np.where(np.arange(len(X)) < 1000, classes, -1)
    calls = {
        "fit: 5,000 rows, 100 labels": (lambda hasher: hasher.fit(X[900:5900], y[900:5900]), 2),
        "fit: 70,000 rows, 1,000 labels": (lambda hasher: hasher.fit(X, y), 2),
        "transform: 70,000 rows": (lambda hasher: hasher.transform(X), 1),
        "query: 1 row": (lambda hasher: hasher.query(X[-1:]), 200),
    }
    for name, (call, repeats) in calls.items():
        functions = [lambda call=call, hasher=hasher: call(hasher) for hasher in hashers]
        lens_seconds, bbshr_seconds = measure_interleaved(functions, repeats, time.process_time)
        yield [
            name,
            format_duration(lens_seconds),
            format_duration(bbshr_seconds),
            f"{lens_seconds / bbshr_seconds:.2f}×",
        ]
    for name, call in {
        "predict_proba: 200 rows": lambda: hashers[0].predict_proba(X[-200:]),
        "suggest: 20 of 20,000 rows": lambda: hashers[0].suggest(X[-20_000:], 20, labelled=X[:1000]),
    }.items():
        yield [name, format_duration(measure_best_seconds(call, 5, time.process_time)), "", ""]


def iterate_scaling_rows(data: Path) -> Iterator[list[str]]:
    """Yield each fit's CPU time and memory. The synthetic tags are random partitions of Corel5k's 50 most frequent."""
    X, classes = load_classes(data, "mnist")
    training_sets = {
        f"MNIST, {n:,} labels": (X, np.where(np.arange(len(X)) < n, classes, -1)) for n in (5000, 20_000, 50_000)
    }
    corel_vectors, tag_matrix, _ = load_corel(data)
    for tag_count in (250, 500, 1000):
        rows, tags = tag_matrix[:, :50].nonzero()
        matrix = np.zeros((len(tag_matrix), tag_count), np.int8)
        matrix[rows, tags + 50 * np.random.default_rng(0).integers(tag_count // 50, size=len(rows))] = 1
        labels = Labels(np.arange(len(tag_matrix)), matrix, np.arange(tag_count), exclusive=False)
        training_sets[f"Corel5k all labelled, {tag_count:,} synthetic tags"] = corel_vectors, labels
    blob_classes = np.random.default_rng(0).integers(1000, size=50_000)
    blobs = np.random.default_rng(1).standard_normal((51_000, 128), np.float32)
    blobs = blobs[:50_000] + blobs[50_000:][blob_classes]
    training_sets["50,000 synthetic rows, all labelled, 1,000 classes"] = blobs, blob_classes
    training_sets["the same, as 1,000 tags"] = blobs, blob_classes[:, None].tolist()
    for name, training_set in training_sets.items():
        tracemalloc.start()
        seconds = measure_seconds(
            lambda training_set=training_set: LensHash(random_state=0).fit(*training_set), time.process_time
        )
        yield [name, format_duration(seconds), f"{tracemalloc.get_traced_memory()[1] / 1e9:.2f} GB"]
        tracemalloc.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    print_table(("CPU time", "LensHash", "BBSHR", "ratio"), iterate_timing_rows(data_directory))
    print_table(("fit", "CPU time", "peak memory"), iterate_scaling_rows(data_directory))
