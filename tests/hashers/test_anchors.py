import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hashlens.hashers.anchors import compute_gaussian_weights, find_nearest, fit_anchors


@pytest.mark.parametrize("k", [1, 3, 20, 99])
def test_find_nearest_matches_brute_force_for_one_or_several_anchor_sets(k):
    rng = np.random.default_rng(0)
    X, sets = rng.standard_normal((50, 5), np.float32), rng.standard_normal((2, 30, 5), np.float32)
    batched_result = find_nearest(X, sets, k)
    for index, anchors in enumerate(sets):
        expected = cdist(X, anchors, "sqeuclidean")
        for columns, squared in find_nearest(X, anchors, k), (part[:, index] for part in batched_result):
            assert (columns == expected.argsort()[:, :k]).all()
            assert squared == pytest.approx(np.sort(expected)[:, :k], abs=1e-4)


def test_gaussian_weights_sum_to_one_at_large_distances():
    assert compute_gaussian_weights(np.float32([[1e6, 1e6 + 2]]), 2)[0] == pytest.approx(
        np.array([np.e, 1]) / (np.e + 1)
    )


def test_fit_anchors_returns_cluster_means():
    centroids = fit_anchors(np.float32([[0], [2], [20], [24]]), 2, np.random.default_rng(0))
    assert sorted(centroids.ravel()) == [1, 22]
