"""Anchors: k-means centroids, and the sparse representation of a row by weights on its nearest anchors.

Distances are computed from float32 dot products, so the rows must be centered first.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hashlens.hashers.arrays import Indices, Vectors, sample_rows

BLOCK_CELLS = 2**17


def find_nearest(X: Vectors, anchors: Vectors, k: int) -> tuple[Indices, Vectors]:
    """Return the indices and squared distances of each row's (up to) k nearest anchors, nearest first.

    For several anchor sets, (sets, anchors, features), both results are (rows, sets, k).
    """
    *set_shape, anchor_count, feature_count = anchors.shape
    anchors, shape = anchors.reshape(-1, feature_count), (*set_shape, min(k, anchor_count))
    indices, squared_distances = np.empty((len(X), *shape), np.intp), np.empty((len(X), *shape), np.float32)
    half_norms = np.einsum("ij,ij->i", anchors, anchors) / 2
    chunk_rows = max(BLOCK_CELLS // len(anchors), 256)
    for start in range(0, len(X), chunk_rows):
        chunk = slice(start, start + chunk_rows)
        block = X[chunk] @ anchors.T
        selected = select_smallest(np.subtract(half_norms, block, out=block).reshape(-1, anchor_count), shape[-1])
        indices[chunk], smallest = (array.reshape(-1, *shape) for array in selected)
        squared_distances[chunk] = (2 * smallest.T + np.einsum("ij,ij->i", X[chunk], X[chunk])).T
    return indices, np.maximum(squared_distances, 0, out=squared_distances)


def select_smallest(values: Vectors, k: int) -> tuple[Indices, Vectors]:
    """Return the columns and values of each row's k smallest entries, ascending. `values` is overwritten."""
    rows = np.arange(len(values))
    if k > 16:
        columns = values.argpartition(k - 1, axis=1)[:, :k]
        columns = np.take_along_axis(columns, values[rows[:, None], columns].argsort(axis=1), axis=1)
        return columns, values[rows[:, None], columns]
    # For a small k, repeated argmin is several times as fast as a partition.
    columns, smallest = np.empty((len(values), k), np.intp), np.empty((len(values), k), np.float32)
    for rank in range(k):
        columns[:, rank] = best = values.argmin(axis=1)
        smallest[:, rank] = values[rows, best]
        values[rows, best] = np.inf
    return columns, smallest


def fit_anchors(
    X: Vectors, anchor_count: int, rng: np.random.Generator, iteration_count: int = 8, rows_per_anchor: int = 40
) -> Vectors:
    """Return up to `anchor_count` centroids, from Lloyd iterations on a sample. Anchors need not have converged."""
    X = sample_rows(X, rows_per_anchor * anchor_count, rng)
    centroids = sample_rows(X, anchor_count, rng).copy()
    for _ in range(iteration_count):
        membership = to_sparse(find_nearest(X, centroids, 1)[0], np.ones((len(X), 1), np.float32), len(centroids)).T
        counts = membership.sum(axis=1)[:, None]
        np.divide(membership @ X, counts, out=centroids, where=counts > 0)
    return centroids


def estimate_bandwidth(squared_distances: Vectors) -> float:
    """Return a Gaussian bandwidth: the square of the mean distance to the last of the nearest anchors."""
    return float(np.sqrt(squared_distances[:, -1]).mean() ** 2) or 1.0


def compute_gaussian_weights(squared_distances: Vectors, bandwidth: ArrayLike) -> Vectors:
    """Return exp(-distance² / bandwidth) for each row's nearest anchors, normalized to sum to 1."""
    weights = np.exp((squared_distances[..., :1] - squared_distances) / np.asarray(bandwidth, np.float32))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def to_sparse(columns: Indices, weights: Vectors, column_count: int) -> sparse.csr_array:
    """Return the (len(columns), column_count) matrix whose row i has `weights[i]` at `columns[i]`."""
    row_starts = np.arange(len(columns) + 1) * columns.shape[1]
    return sparse.csr_array((weights.ravel(), columns.ravel(), row_starts), shape=(len(columns), column_count))
