"""The defining property of each of LSH, ITQ, SH, CH and BIQH."""

import numpy as np
import pytest

from hashlens.codes import unpack_bits
from hashlens.hashers import BIQH, CH, ITQ, LSH, SH
from hashlens.hashers.biqh import compute_error_rates
from hashlens.hashers.ch import compute_neighbor_similarity
from hashlens.hashers.labels import parse_labels

X = np.random.default_rng(0).normal(size=(400, 12)) * np.linspace(3, 1, 12) + 5


def compute_bits(hasher, rows):
    return unpack_bits(hasher.transform(rows), hasher.code_bits_)


def test_lsh_distance_estimates_angle_of_centered_vectors():
    bits, centered = compute_bits(LSH(2048, random_state=0).fit(X), X[:20]), X[:20] - X.mean(axis=0)
    directions = centered / np.linalg.norm(centered, axis=1)[:, None]
    assert (bits[1:] != bits[0]).mean(axis=1) == pytest.approx(
        np.arccos(directions[1:] @ directions[0]) / np.pi, abs=0.04
    )


def test_itq_gives_each_corner_of_a_square_its_own_code():
    rng = np.random.default_rng(0)
    corners = np.repeat([[1.1, 0], [0, 1], [-1.1, 0], [0, -1]], 50, axis=0) + rng.normal(size=(200, 2)) / 20
    codes = ITQ(2, random_state=0).fit_transform(corners).reshape(4, 50)  # the principal axes pass through the corners
    assert (codes == codes[:, :1]).all()
    assert sorted(codes[:, 0]) == [0, 1, 2, 3]


def test_sh_assigns_more_bits_to_axis_with_larger_range():
    box = np.stack(np.meshgrid(np.linspace(0, 2.5, 20), np.linspace(0, 1, 20)), axis=-1)
    bits = compute_bits(SH(3, random_state=0).fit(box.reshape(-1, 2)), box.reshape(-1, 2)).reshape(20, 20, 3)
    assert np.diff(bits[0], axis=0).sum(axis=0).tolist() == [1, 2, 0]
    assert np.diff(bits[:, 0], axis=0).sum(axis=0).tolist() == [0, 0, 1]


def test_ch_thresholds_at_median_and_its_tables_differ():
    bits = compute_bits(CH(4, 2, random_state=0).fit(X), X)
    assert bits.mean(axis=0) == pytest.approx(0.5, abs=0.005)
    assert np.abs(np.corrcoef(bits.T)[4:, :4]).max(axis=1).min() < 0.9


def test_ch_similarity_is_symmetric_neighbor_relation():
    is_neighbor = compute_neighbor_similarity(np.float32([[0], [1], [3], [9]]), 0.25) > 0
    assert is_neighbor.astype(int).tolist() == [[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]]


def test_biqh_error_rate_is_fraction_of_neighbors_in_other_classes():
    bits, classes = np.repeat([[True], [False]], 10, axis=0), [0] * 9 + [1] * 11
    assert compute_error_rates(bits, parse_labels(classes, 20).to_positive_matrix()) == pytest.approx(
        [0.1] * 9 + [0.9] + [0] * 10
    )


def test_biqh_ignores_unlabelled_rows():
    y = np.where(np.arange(400) < 100, X[:, 0] > 5, -1)
    with_unlabelled, labelled_only = (
        BIQH(4, 2, random_state=0).fit(X, y),
        BIQH(4, 2, random_state=0).fit(X[:100], y[:100]),
    )
    assert (with_unlabelled.query(X).weights == labelled_only.query(X).weights).all()
