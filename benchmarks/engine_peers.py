"""FAISS's indexes over the same codes: the peers of the engine's benchmarks."""

from collections.abc import Callable
from pathlib import Path

import faiss
import numpy as np

from hashlens import Query
from hashlens.codes import unpack_bits, view_as_words
from hashlens.codes.clustering import assign_rows, update_centroids

faiss.omp_set_num_threads(1)


def build_flat(codes: np.ndarray) -> faiss.IndexBinary:
    index = faiss.IndexBinaryFlat(8 * codes.shape[1])
    index.add(codes)
    return index


def build_fast_scan(codes: np.ndarray) -> faiss.Index:
    """Return an IndexPQFastScan of the same bytes. A nibble's centroids are its bits as ±1, so scores are weighted."""
    n_bits = 8 * codes.shape[1]
    index = faiss.IndexPQ(n_bits, n_bits // 4, 4, faiss.METRIC_INNER_PRODUCT)
    centroids = (np.arange(16)[:, None] >> np.arange(4) & 1) * 2 - 1
    faiss.copy_array_to_vector(np.tile(centroids, (n_bits // 4, 1)).astype(np.float32).ravel(), index.pq.centroids)
    index.is_trained = True
    index.add_sa_codes(codes)
    fast_scan = faiss.IndexPQFastScan(index)
    fast_scan.referenced_objects = [index]
    return fast_scan


def convert_to_signed_weights(query: Query) -> np.ndarray:
    """Return the query for `build_fast_scan`: the highest inner product is the lowest weighted Hamming distance."""
    return np.where(unpack_bits(query.codes, query.weights.shape[1]), query.weights, -query.weights)


def build_ivf(codes: np.ndarray, n_lists: int) -> faiss.IndexBinary:
    """Return an IndexBinaryIVF of shuffled codes, from 8 iterations of k-means on bits.

    FAISS's `train` works in floats and its `add` is slow, so hashlens's kernels compute the same exact assignments.
    """
    words = view_as_words(codes, np.uint32)
    sample, centroids = words[: 40 * n_lists], words[:n_lists].copy()
    for _ in range(8):
        update_centroids(sample, assign_rows(sample, centroids, len(sample)), centroids)
    index = faiss.IndexBinaryIVF(build_flat(centroids.view(np.uint8)), 8 * codes.shape[1], n_lists)
    lists = assign_rows(words, centroids, len(words))
    index.add_core(len(codes), faiss.swig_ptr(codes), None, faiss.swig_ptr(lists))
    return index


def build_hnsw(codes: np.ndarray, n_links: int) -> faiss.IndexBinary:
    index = faiss.IndexBinaryHNSW(8 * codes.shape[1], n_links)
    index.add(codes)
    return index


def load_or_build(path: Path, build_index: Callable[[], faiss.IndexBinary]) -> faiss.IndexBinary:
    if not path.exists():
        faiss.write_index_binary(build_index(), str(path))
    return faiss.read_index_binary(str(path))
