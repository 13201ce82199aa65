"""Two-level k-means on bits: codes into cells, then each cell into leaves of 64 rows.

An exact search's result does not depend on the clustering. With about 2 √leaves cells, both levels cost the same.
"""

import math
from typing import NamedTuple

import numpy as np

from hashlens.codes.kernels.kmeans import (
    FULL_TAG,
    INDEX_MASK,
    Indices,
    Words,
    assign_nearest,
    assign_with_capacity,
    count_set_bits,
)
from hashlens.codes.kernels.vector_operations import LEAF_SIZE
from hashlens.codes.kernels.word_operations import (
    CENTROID_BLOCK_SIZE,
    CENTROID_INDEX_BITS,
)
from hashlens.codes.query import Codes, view_as_words

SAMPLES_PER_CELL = 64
CELL_ITERATIONS = 6
FREE_ITERATIONS = 2  # within a cell, with no limit on a leaf's size
BALANCED_ITERATIONS = 4  # then with at most 64 rows per leaf
MAX_CELL_RATIO = 4  # times the mean size; without it, many identical codes take quadratic time


class Clustering(NamedTuple):
    order: Indices  # (leaves, 64): the row at each position, or -1 for padding, which is never a leaf's first
    centroids: Codes  # of the leaves
    cell_centroids: Codes
    cell_starts: Indices  # the first leaf of each cell, then the leaf count


def group_in_order(codes: Codes) -> Clustering:
    order = np.arange(-(-len(codes) // LEAF_SIZE) * LEAF_SIZE)
    order[len(codes) :] = -1
    return Clustering(
        order.reshape(-1, LEAF_SIZE), codes[::LEAF_SIZE], codes[:1], np.array([0, len(order) // LEAF_SIZE])
    )


def cluster_codes(codes: Codes) -> Clustering:
    words, rng = view_as_words(codes, np.uint32), np.random.default_rng(0)
    n_cells = max(1, min(round(2 * math.sqrt(len(codes) / LEAF_SIZE)), len(codes) // (32 * LEAF_SIZE)))
    sample = words[rng.choice(len(words), min(len(words), SAMPLES_PER_CELL * n_cells), replace=False)]
    centroids = sample[:n_cells].copy()
    for _ in range(CELL_ITERATIONS):
        update_centroids(sample, assign_rows(sample, centroids, len(sample)), centroids)
    row_cells = assign_rows(words, centroids, len(words)).astype(np.uint16)
    members = np.split(np.argsort(row_cells, kind="stable"), np.bincount(row_cells).cumsum()[:-1])
    max_cell_rows = MAX_CELL_RATIO * -(-len(codes) // n_cells // LEAF_SIZE) * LEAF_SIZE + LEAF_SIZE
    cells = [
        (cell, rows[start : start + max_cell_rows])
        for cell, rows in enumerate(members)
        for start in range(0, len(rows), max_cell_rows)
    ]
    starts = np.cumsum([0] + [-(-len(rows) // LEAF_SIZE) for _, rows in cells])
    order, leaf_centroids = np.full(LEAF_SIZE * starts[-1], -1), np.empty((starts[-1], words.shape[1]), np.uint32)
    for (_, rows), start, stop in zip(cells, starts, starts[1:], strict=False):
        positions, leaf_centroids[start:stop] = _cluster_cell(words.take(rows, axis=0), rng)
        order[LEAF_SIZE * start + positions] = rows
    trimmed = (
        array.view(np.uint8)[:, : codes.shape[1]] for array in (leaf_centroids, centroids[[cell for cell, _ in cells]])
    )
    return Clustering(order.reshape(-1, LEAF_SIZE), next(trimmed), next(trimmed), starts)


def _cluster_cell(words: Words, rng: np.random.Generator) -> tuple[Indices, Words]:
    """Return each row's position within the cell, and the centroids of the cell's leaves."""
    centroids = words[rng.choice(len(words), -(-len(words) // LEAF_SIZE), replace=False)]
    for capacity in [len(words)] * FREE_ITERATIONS + [LEAF_SIZE] * BALANCED_ITERATIONS:
        row_leaves = assign_rows(words, centroids, capacity)
        update_centroids(words, row_leaves, centroids)
    order, sizes = np.argsort(row_leaves.astype(np.uint16), kind="stable"), np.bincount(row_leaves)
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order)) + np.repeat(
        LEAF_SIZE * np.arange(len(sizes)) - (sizes.cumsum() - sizes), sizes
    )
    return positions, centroids


def assign_rows(words: Words, centroids: Words, capacity: int) -> Indices:
    """Return each row's nearest centroid. A centroid takes at most `capacity` rows, the nearest first."""
    n_blocks = -(-len(centroids) // CENTROID_BLOCK_SIZE)
    blocks = np.resize(centroids, (n_blocks, CENTROID_BLOCK_SIZE, centroids.shape[1])).transpose(0, 2, 1).copy()
    tags = np.arange(n_blocks * CENTROID_BLOCK_SIZE, dtype=np.uint32)
    tags[len(centroids) :] = FULL_TAG
    keys = np.empty(len(words), np.int64)
    assign_nearest(words, blocks, tags, keys)
    if capacity < len(words):
        by_distance = np.argsort((keys >> CENTROID_INDEX_BITS).astype(np.uint16), kind="stable")
        assign_with_capacity(words, blocks, tags, keys, by_distance, np.full(len(centroids), capacity))
    keys &= INDEX_MASK
    return keys


def update_centroids(words: Words, assignments: Indices, centroids: Words) -> None:
    """Set each centroid to the bitwise majority of its rows."""
    bit_counts = np.zeros((len(centroids), 32 * words.shape[1]), np.int32)
    count_set_bits(words, assignments, bit_counts)
    sizes = np.bincount(assignments, minlength=len(centroids))[:, None]
    majority = np.packbits(bit_counts > (sizes // 2).astype(np.int32), axis=1, bitorder="little").view(np.uint32)
    np.copyto(centroids, majority, where=sizes > 0)
