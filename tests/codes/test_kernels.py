"""Kernels against NumPy references. The search kernels are compared with `reference.py` in `test_search.py`."""

import numpy as np
import pytest

from hashlens.codes import Query, iterate_distance_rows, pack_bits, unpack_bits, view_as_words
from hashlens.codes.clustering import assign_rows, update_centroids
from hashlens.codes.kernels.heap import sort_heap
from hashlens.codes.kernels.id_map import build_id_map, find_positions
from hashlens.codes.kernels.jit import compile_kernel
from hashlens.codes.kernels.selection import select_smallest, sort_pairs
from hashlens.codes.kernels.top_k import EMPTY_ID
from hashlens.linalg import make_read_only
from tests.codes.reference import compute_reference_distances, make_codes


@pytest.mark.parametrize("n_bits", [1, 64, 100])
@pytest.mark.parametrize("weighted", [False, True])
def test_distance_rows_equal_reference(monkeypatch, n_bits, weighted):
    monkeypatch.setattr("hashlens.codes.distances.BLOCK_DISTANCES", 1000)
    rng = np.random.default_rng(0)
    codes = make_codes(rng, 300, n_bits, 0.3)
    query = Query(codes[:9], rng.random((9, n_bits), np.float32) if weighted else None)
    expected = compute_reference_distances(query, codes, n_bits)
    np.testing.assert_allclose([row.copy() for row in iterate_distance_rows(query, codes, n_bits)], expected, atol=1e-3)


@pytest.mark.parametrize("n_bits", [96, 1056])
def test_kmeans_steps_equal_reference(n_bits):
    codes = make_codes(np.random.default_rng(0), 2000, n_bits, 0.2)
    words = view_as_words(codes, np.uint32)
    centroids = words[:40].copy()
    assignments = assign_rows(words, centroids, len(words))
    np.testing.assert_array_equal(
        assignments, compute_reference_distances(Query(codes[:40]), codes, n_bits).argmin(axis=0)
    )
    assert np.bincount(assign_rows(words, centroids, 50)).tolist() == [50] * 40
    update_centroids(words, assignments, centroids)
    means = np.array([unpack_bits(codes[assignments == centroid], n_bits).mean(axis=0) for centroid in range(40)])
    np.testing.assert_array_equal(centroids.view(np.uint8), pack_bits(means > 0.5))


@pytest.mark.parametrize(("step", "is_direct"), [(1, True), (-2, True), (3, False), (2**55, False)])
def test_id_map_equals_dict(step, is_direct):
    ids = np.append((np.random.default_rng(0).permutation(127) - 60) * step, EMPTY_ID)
    query_ids = np.concatenate([np.arange(-70, 80) * step, np.arange(9), [-(2**63), EMPTY_ID - 1]])
    positions, row_mask = np.empty(len(query_ids), np.int64), np.zeros(2, np.int64)
    id_map = build_id_map(make_read_only(ids))
    find_positions(*id_map, ids, query_ids, positions, row_mask)
    expected = {id_: position for position, id_ in enumerate(ids)}
    assert id_map.is_direct == is_direct
    assert positions.tolist() == [expected.get(id_, -1) for id_ in query_ids]
    assert row_mask.tolist() == [-1, 2**63 - 1]


@compile_kernel
def sort_smallest(distances, ids, k):
    select_smallest(distances, ids, len(ids), k)
    kth_id = ids[k - 1]
    sort_pairs(distances, ids, k, np.empty(k + 1, np.int64))
    return kth_id


@pytest.mark.parametrize(("count", "k"), [(1, 1), (9, 9), (16, 10), (3000, 1), (3000, 2000)])
@pytest.mark.parametrize("n_distinct", [1, 5, 10**9])
def test_selection_equals_lexsort(count, k, n_distinct):
    rng = np.random.default_rng(count)
    distances, ids = rng.integers(n_distinct, size=count), rng.permutation(count) * -(2**50)
    expected = ids[np.lexsort((ids, distances))][:k]
    assert sort_smallest(distances, ids, k) == expected[-1]
    np.testing.assert_array_equal(ids[:k], expected)


@compile_kernel
def run_heap_sort(distances, ids):
    sort_heap(distances, ids)


def test_heap_sort_equals_lexsort():
    distances, ids = np.repeat([9.0, 4.0, 1.0], 7), np.arange(21)[::-1] % 7 + 10 * np.repeat([1, 3, 2], 7)
    expected = ids[np.lexsort((ids, distances))]
    run_heap_sort(distances, ids)  # descending order is a valid max-heap
    np.testing.assert_array_equal(ids, expected)
