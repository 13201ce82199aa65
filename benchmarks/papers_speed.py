"""BBSH's training against a NumPy transcription of its Algorithm 1: python -m benchmarks.papers_speed DATA"""

import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.papers_faiss import compute_map
from benchmarks.papers_reference import run_algorithm_1
from benchmarks.timing import format_duration, measure_best_seconds, print_table
from hashlens.codes import pack_bits
from hashlens.evaluation.bbshr_study import STANDARD_SPLIT
from hashlens.evaluation.datasets import load_dataset
from hashlens.hashers import BBSH, BBSHR

BITS = 32
REGULARIZATION = 0.1
CASES = ("usps", 5), ("mnist", 1)  # the transcription takes half a minute for each table of MNIST


def fit_reference_encoder(X, labels, n_tables):
    rng, unlabelled = np.random.default_rng(0), np.delete(np.arange(len(X)), labels.rows)
    bags = [np.r_[labels.rows, rng.choice(unlabelled, round(0.4 * len(unlabelled)))] for _ in range(n_tables)]
    W = run_algorithm_1(X, labels.rows, labels.matrix.argmax(axis=1), bags, BITS, 1, -1, REGULARIZATION)
    return lambda rows: pack_bits((rows - X.mean(axis=0)) @ np.hstack(W).astype(np.float32) > 0)


def iterate_comparison_rows(name, n_tables, data_directory):
    split = STANDARD_SPLIT(load_dataset(name, data_directory), 0)
    start = time.process_time()
    encode = fit_reference_encoder(split.X, split.labels, n_tables)
    reference_seconds = time.process_time() - start
    yield (
        f"{name}, {n_tables} × {BITS} bits",
        "reference NumPy",
        format_duration(reference_seconds),
        "",
        format_map(encode, n_tables, split),
    )
    as_printed = BBSH(BITS, n_tables, n_anchors=None, deflation=0, regularization=REGULARIZATION, random_state=0)
    for title, hasher in (
        ("`BBSH`, as printed", as_printed),
        ("`BBSHR`, defaults", BBSHR(BITS, n_tables, random_state=0)),
    ):
        seconds = measure_best_seconds(lambda hasher=hasher: hasher.fit(split.X, split.labels), 1, time.process_time)
        yield (
            "",
            title,
            format_duration(seconds),
            f"{reference_seconds / seconds:.0f}×",
            format_map(hasher.transform, n_tables, split),
        )


def format_map(encode, n_tables, split):
    return f"{compute_map(encode, split, n_tables * BITS):.3f}"


if __name__ == "__main__":
    with threadpool_limits(1):
        print_table(
            ["data", "training", "CPU time", "speed", "mAP, unweighted"],
            (row for name, n_tables in CASES for row in iterate_comparison_rows(name, n_tables, Path(sys.argv[1]))),
        )
