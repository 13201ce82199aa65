"""Spherical k-means for the centroids of an inverted file, and the encoding of rows with them."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.linalg import make_read_only, normalize_rows, widen_float16
from hashlens.neighbors.encoding import (
    PADDING,
    count_record_bytes,
    draw_rotation,
    encode_records,
    rotate_vectors,
    transpose_leaves,
)
from hashlens.neighbors.exact import Embeddings, Floats, Rows, take_unit_rows
from hashlens.neighbors.kernels.assignment import assign_rows
from hashlens.neighbors.kernels.fast_scan import Bytes
from hashlens.neighbors.kernels.probing import Quantizer
from hashlens.neighbors.kernels.vectors import accumulate_rows
from hashlens.progress import Progress
from hashlens.threads import get_default_thread_count, run_in_threads

MIN_LIST_SIZE = 128  # on average; it keeps the centroids to an eighth of the size of the codes
MAX_LIST_COUNT = 8192
SAMPLES_PER_LIST = (16, 16, 24, 24, 32, 64)  # in each iteration
CHUNK_VALUES = 1 << 17  # a chunk's temporaries stay in the CPU cache
PROGRESS_ROWS = 1 << 16


def choose_list_count(row_count: int) -> int:
    """Balance the scan of the centroids against that of the probed lists."""
    return max(1, min(row_count // MIN_LIST_SIZE, int(5 * math.sqrt(row_count)), MAX_LIST_COUNT))


def train_quantizer(embeddings: Embeddings, rng: np.random.Generator, progress: Progress) -> Quantizer:
    """Cluster the rows, on a fresh sample in each iteration."""
    row_count, dim = embeddings.shape
    list_count, rotation = choose_list_count(row_count), draw_rotation(dim, rng)
    means = take_unit_rows(embeddings, rng.choice(row_count, list_count, replace=False))
    mean = means.mean(axis=0)
    for iteration, samples_per_list in enumerate(SAMPLES_PER_LIST):
        progress("Clustering", iteration, len(SAMPLES_PER_LIST))
        sample = np.sort(rng.choice(row_count, min(row_count, samples_per_list * list_count), replace=False))
        sums, counts = _sum_clusters(_create_quantizer(rotation, means, mean), embeddings, sample)
        mean = sums.sum(axis=0) / np.float32(len(sample))
        means = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1, dtype=np.float32)[:, None], means)
        if iteration < len(SAMPLES_PER_LIST) - 2:  # a random row is likely to split a large cluster
            is_small = counts < len(sample) / list_count / 4
            means[is_small] = take_unit_rows(embeddings, rng.choice(row_count, is_small.sum(), replace=False))
    progress("Clustering", len(SAMPLES_PER_LIST), len(SAMPLES_PER_LIST))
    return _create_quantizer(rotation, means[counts > 0], mean)


def encode_rows(quantizer: Quantizer, embeddings: Embeddings, progress: Progress) -> tuple[NDArray[np.uint16], Bytes]:
    """Return the list index and the record of every row."""
    rotation = quantizer.permutations, quantizer.signs
    assignments = np.empty(len(embeddings), np.uint16)
    records = np.empty((len(embeddings), count_record_bytes(len(quantizer.rotated_mean))), np.uint8)
    chunk_size = _choose_chunk_size(embeddings)
    chunk_count = -(-len(embeddings) // chunk_size)
    rotated_centroids = rotate_vectors(get_unit_centroids(quantizer) * quantizer.lengths[:, None], *rotation)

    def encode_chunk(first: int, job: int) -> None:
        chunk = slice((first + job) * chunk_size, (first + job + 1) * chunk_size)
        vectors = take_unit_rows(embeddings, chunk)
        assignments[chunk] = nearest = _assign_vectors(quantizer, vectors)
        rotated = rotate_vectors(vectors, *rotation)
        records[chunk] = encode_records(rotated, rotated_centroids[nearest], quantizer.rotated_mean)

    step = max(1, PROGRESS_ROWS // chunk_size)
    for first in range(0, chunk_count, step):
        progress("Encoding embeddings", first * chunk_size, len(embeddings))
        run_in_threads(partial(encode_chunk, first), min(step, chunk_count - first), get_default_thread_count())
    progress("Encoding embeddings", len(embeddings), len(embeddings))
    return assignments, records


def get_unit_centroids(quantizer: Quantizer) -> Floats:
    return normalize_rows(widen_float16(quantizer.centroids.view(np.float16)))


def _create_quantizer(rotation: tuple[NDArray[np.uint32], Floats], means: Floats, mean: Floats) -> Quantizer:
    """Return the quantizer whose centroids are `means`, with their directions rounded to float16."""
    centroids = normalize_rows(means).astype(np.float16)
    rotated_mean = rotate_vectors(mean[None], *rotation)[0]
    rotated = rotate_vectors(normalize_rows(widen_float16(centroids)), *rotation)
    records = np.concatenate([*transpose_leaves(encode_records(rotated, rotated_mean, rotated_mean)), PADDING])
    arrays: list[NDArray[Any]] = [rotated_mean, centroids.view(np.uint16), np.linalg.norm(means, axis=1), records]
    return Quantizer(*rotation, *map(make_read_only, arrays))


def _sum_clusters(quantizer: Quantizer, embeddings: Embeddings, rows: Rows) -> tuple[Floats, Rows]:
    """Return the sum and the count of the unit `rows` that are nearest to each centroid."""
    sums, counts = np.zeros(quantizer.centroids.shape, np.float32), np.zeros(len(quantizer.centroids), np.int64)
    step = get_default_thread_count() * 4 * _choose_chunk_size(embeddings)
    for start in range(0, len(rows), step):
        vectors = take_unit_rows(embeddings, rows[start : start + step])
        assignments = _assign_vectors(quantizer, vectors, get_default_thread_count())
        accumulate_rows(vectors, assignments, sums)
        np.add.at(counts, assignments, 1)
    return sums, counts


def _assign_vectors(quantizer: Quantizer, vectors: Floats, thread_count: int = 1) -> Rows:
    assignments = np.empty(len(vectors), np.int64)
    inputs, outputs = np.array_split(vectors, thread_count), np.array_split(assignments, thread_count)
    run_in_threads(lambda job: assign_rows(tuple(quantizer), inputs[job], outputs[job]), thread_count, thread_count)
    return assignments


def _choose_chunk_size(embeddings: Embeddings) -> int:
    return max(16, CHUNK_VALUES // embeddings.shape[1])
