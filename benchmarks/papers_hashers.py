"""Every hasher's fit, transform and query, beside a peer and a lower bound: python -m benchmarks.papers_hashers DATA

The rows are DINOv2 vectors of CIFAR-10; the large input repeats them with noise. Times are CPU time on one thread.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.papers_faiss import fit_faiss_itq
from benchmarks.timing import format_duration, measure_best_seconds, measure_seconds, print_table
from hashlens.codes import pack_bits
from hashlens.evaluation.datasets import load_dataset
from hashlens.hashers import METHODS, make_hasher

BITS = 160
SIZES = (2_000, 200), (100_000, 5_000)  # rows, and how many of them are labelled
QUERY_BATCH_SIZE = 1000


def make_training_set(data, row_count, label_count):
    rng, source_rows = np.random.default_rng(0), np.arange(row_count) % len(data.X)
    X = data.X[source_rows] + 0.2 * data.X.std() * rng.standard_normal((row_count, data.X.shape[1]), np.float32)
    return X, np.where(np.arange(row_count) < label_count, data.ground_truth[source_rows].argmax(axis=1), -1)


def measure_operations(fit, X):
    """Return the seconds of fit, transform, one query and a batch. `fit()` returns transform and query functions."""
    fitted = []
    fit_seconds = measure_seconds(lambda: fitted.extend(fit()), time.process_time)
    transform, query = fitted
    calls = (transform, X, 2 if len(X) < 10_000 else 0), (query, X[:1], 30), (query, X[:QUERY_BATCH_SIZE], 2)
    return [fit_seconds, *(measure_cpu_seconds(partial(call, rows), repeats) for call, rows, repeats in calls)]


def measure_cpu_seconds(call, repeats):
    return (
        measure_best_seconds(call, repeats, time.process_time) if repeats else measure_seconds(call, time.process_time)
    )


def fit_hasher(name, X, y):
    hasher = make_hasher(name, BITS, 0).fit(X, y)
    return hasher.transform, hasher.query


def iterate_rows(X, y):
    peer = measure_operations(lambda: 2 * [fit_faiss_itq(X, BITS, 0)], X)
    planes = np.ascontiguousarray(X[:BITS].T)
    lower_bound = measure_operations(lambda: 2 * [lambda rows: pack_bits(rows @ planes > 0)], X)
    yield "lower bound: one product, packed", "", *map(format_duration, lower_bound[1:])
    yield "peer: FAISS's ITQ", *map(format_duration, peer)
    for name, cls in METHODS.items():
        times = zip(measure_operations(partial(fit_hasher, name, X, y), X), peer, strict=True)
        yield (
            cls.__name__,
            *(f"{format_duration(seconds)} ({seconds / peer_seconds:.2g}×)" for seconds, peer_seconds in times),
        )


if __name__ == "__main__":
    data = load_dataset("cifar10-dinov2", Path(sys.argv[1]))
    with threadpool_limits(1):
        for name in METHODS:  # kernels are compiled, or read from disk, before anything is timed
            fit_hasher(name, *make_training_set(data, 400, 40))[1](data.X[:1])
        for row_count, label_count in SIZES:
            header = (
                f"{row_count:,} rows, {label_count:,} labelled",
                "fit",
                "transform",
                "1 query",
                f"{QUERY_BATCH_SIZE:,} queries",
            )
            print_table(header, iterate_rows(*make_training_set(data, row_count, label_count)))
