"""The records, their layout and the SIMD scan, against NumPy."""

import numpy as np
import pytest

from hashlens.neighbors.encoding import append_records, create_empty_lists, draw_rotation, rotate_vectors
from hashlens.neighbors.inverted_file import InvertedFile
from hashlens.neighbors.kernels.range_search import DEVIATIONS, mark_candidates
from hashlens.neighbors.training import get_unit_centroids
from tests.neighbors.brute_force import generate_embeddings, normalize_vectors


def read_records(lists, record_bytes):
    """Return the records and the list indices in row order, read leaf by leaf."""
    records, assignments = np.empty((len(lists.rows), record_bytes), np.uint8), np.empty(len(lists.rows), int)
    for index, (start, end) in enumerate(zip(lists.starts, lists.starts[1:], strict=False)):
        assignments[lists.rows[start:end]] = index
        for first in range(start, end, 64):
            last = min(first + 64, end)
            leaf = lists.records[first * record_bytes : last * record_bytes]
            records[lists.rows[first:last]] = leaf.reshape(record_bytes, -1).T
    return records, assignments


@pytest.mark.parametrize("dim", [1, 64, 100, 384])
def test_rotation_is_orthogonal_and_spreads_every_axis(dim):
    matrix = rotate_vectors(np.eye(dim, dtype=np.float32), *draw_rotation(dim, np.random.default_rng(0)))
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(dim), atol=1e-5)
    assert np.abs(matrix).sum(axis=1).min() > 0.65 * np.sqrt(matrix.shape[1])  # 0.8 for a Gaussian


def test_appending_in_parts_keeps_every_record():
    rng = np.random.default_rng(0)
    records = rng.integers(256, size=(900, 12), dtype=np.uint8)
    assignments = rng.choice(np.array([0, 1, 3, 4], np.uint16), 900, p=[0.6, 0.3, 0.09, 0.01])
    lists = create_empty_lists(6)
    for part in np.split(np.arange(900), [1, 200, 201, 530]):
        lists = append_records(lists, assignments[part], records[part])
    stored_records, stored_assignments = read_records(lists, 12)
    np.testing.assert_array_equal(stored_records, records)
    np.testing.assert_array_equal(stored_assignments, assignments)


@pytest.mark.parametrize("mean_length", [0, 10])
def test_scan_matches_the_estimator_and_its_error_model(mean_length):
    embeddings = generate_embeddings(2000, 100, mean_length=mean_length)
    inverted_file = InvertedFile.build(embeddings)
    quantizer, lists = inverted_file.quantizer, inverted_file.lists
    records, assignments = read_records(lists, 128 // 8 + 4)
    signs = np.unpackbits(records[:, :-4], axis=1, bitorder="little") * 2.0 - 1
    scales, offsets = records[:, -4:].copy().view("<f2").T.astype(float)
    unit_centroids = get_unit_centroids(quantizer)
    assert np.mean(assignments == (normalize_vectors(embeddings) @ unit_centroids.T).argmax(axis=1)) > 0.97
    centroids, standard_errors = (unit_centroids * quantizer.lengths[:, None])[assignments], []
    for query in normalize_vectors(generate_embeddings(20, 100, seed=1, mean_length=mean_length)).astype(np.float32):
        nearest = (unit_centroids @ query).argmax()
        gamma = min(1.5, unit_centroids[nearest] @ query / quantizer.lengths[nearest])
        weights = (
            rotate_vectors(query[None], quantizer.permutations, quantizer.signs)[0] - gamma * quantizer.rotated_mean
        )
        estimates = centroids @ query + gamma * offsets + scales * (signs @ weights)
        deviations = 0.6 * scales * np.linalg.norm(query - gamma * centroids, axis=1)
        standard_errors.append((estimates - normalize_vectors(embeddings) @ query) / deviations)

        bounds, is_marked = estimates + DEVIATIONS * deviations, np.zeros(2000, bool)
        threshold = float(np.median(bounds))
        mark_candidates(tuple(quantizer), tuple(lists), 2000, query, threshold, is_marked)
        is_clear = np.abs(bounds - threshold) > 0.6 * deviations  # of the rounding of the tables
        assert is_clear.mean() > 0.5
        np.testing.assert_array_equal(is_marked[is_clear], bounds[is_clear] > threshold)
    assert abs(np.mean(standard_errors)) < 0.2
    assert 0.85 < np.std(standard_errors) < 1.15
