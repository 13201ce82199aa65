"""SPLH, DCH, BSPLH and BBSH: Eq. 9 on a worked case, and whole tables against a reference Algorithm 1."""

from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_digits

from benchmarks.papers_reference import run_algorithm_1
from hashlens.hashers import BBSH, BBSHR, BSH, BSPLH, DCH, SPLH, projections, sequential
from hashlens.hashers.labels import parse_labels
from hashlens.hashers.lanczos import compute_top_eigenvector
from hashlens.hashers.pairs import compute_similarity_matrix, drop_best_hashed_pairs

X, CLASSES = load_digits(return_X_y=True)
X, CLASSES = X[:600], CLASSES[:600]
LABELLED = np.arange(0, 600, 4)
Y = np.where(np.arange(600) % 4 == 0, CLASSES, -1)

S = np.float32([[1, 1, -1], [1, 1, -1], [-1, -1, 1]])  # rows 0 and 1 are similar, and row 2 is not
PAIRS = (1, 2, 2), (0, 0, 1)


def test_eq_9_weights_a_pair_by_all_previous_bits():
    update_pairs = BSPLH(alpha=0.5, beta=-0.5)._make_pair_update(S)
    # D = (-1, 1, -1). A = (0.5 + 1) / 2 for the first pair; B = (-0.5 - 1) / 2 for the second; the third's B is over 0.
    assert update_pairs(np.float32([3, -1, 2]))[PAIRS].tolist() == [1.75, -1.75, -1]
    # D = (0, 0, -2). A = (1 - 0) / 4; B = (-1 - 0) / 4. ΔS is added to the first S, not to the last.
    assert update_pairs(np.float32([1, 1, -1]))[PAIRS].tolist() == [1.25, -1.25, -1]


def test_unknown_pair_keeps_zero_weight():
    pairs = compute_similarity_matrix(np.int8([[1, -1], [-1, 1], [0, 1]]))
    assert pairs[PAIRS].tolist() == [0, -1, 1]
    for hasher in BSPLH(), SPLH():
        assert hasher._make_pair_update(pairs)(np.float32([1, -1, 1]))[1, 0] == 0


def test_splh_accumulates_errors_of_single_bits():
    update_pairs = SPLH(step=0.5)._make_pair_update(S)
    assert update_pairs(np.float32([2, -2, 2]))[PAIRS].tolist() == [1.5, -1.5, -1]
    assert update_pairs(np.float32([2, 2, 2]))[PAIRS].tolist() == [1.5, -2, -1.5]


def test_best_hashed_pairs_are_dropped():
    pairs = np.ones((3, 3), np.float32)
    kept = drop_best_hashed_pairs(pairs, np.array([[1, 1], [1, 1], [0, 0]], bool), 0.6)
    assert kept.tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


class BagRecordingBBSH(BBSH):
    def _sample_bag(self, row_count, labels, rng):
        self.bags_ = [*getattr(self, "bags_", []), super()._sample_bag(row_count, labels, rng)]
        return self.bags_[-1]


@pytest.mark.parametrize(("alpha", "beta", "regularization"), [(1, -1, 0.18), (0.5, -0.2, 0.05)])
def test_bbsh_projections_match_reference_implementation(alpha, beta, regularization, monkeypatch):
    # One flipped sign changes all later bits, so the Lanczos method must converge fully here.
    monkeypatch.setattr(projections, "compute_top_eigenvector", partial(compute_top_eigenvector, tolerance=1e-6))
    parameters = {"alpha": alpha, "beta": beta, "regularization": regularization}
    hasher = BagRecordingBBSH(8, 2, n_anchors=None, deflation=0, random_state=0, **parameters).fit(X, Y)
    expected = run_algorithm_1(X, LABELLED, CLASSES[LABELLED], hasher.bags_, 8, alpha, beta, regularization)
    cosines = np.einsum("tdk,tdk->tk", hasher.axes_ @ hasher.projections_, expected)
    assert np.abs(cosines).min() > 0.9999
    means = np.array([X[bag].mean(axis=0) for bag in hasher.bags_])
    bits = np.hstack((X - means[:, None]) @ (expected * np.sign(cosines)[:, None]) > 0)
    assert (np.packbits(bits, axis=1, bitorder="little") == hasher.transform(X)).mean() > 0.995


def test_bag_has_all_labelled_rows_and_its_own_bootstrap_sample():
    first, second = BagRecordingBBSH(2, 2, regularization=0.1, random_state=0).fit(X, Y).bags_
    drawn = first[~np.isin(first, LABELLED)]
    assert np.isin(LABELLED, first).all()
    assert len(drawn) == 0.4 * 450 > len(set(drawn))
    assert set(first) != set(second)


@pytest.mark.parametrize("cls", [SPLH, BSPLH, BBSHR, BSH])
def test_truncated_hasher_equals_fit_with_fewer_bits(cls):
    truncated, refitted = cls(20, random_state=0).fit(X, Y).truncate_bits(9), cls(9, random_state=0).fit(X, Y)
    words = [[3]] * len(X) if cls is BSH else None
    actual, expected = truncated.query(X, words), refitted.query(X, words)
    assert (actual.codes == expected.codes).all()
    assert actual.weights is expected.weights or np.allclose(actual.weights, expected.weights)


def test_dch_equals_splh_only_in_its_first_table():
    dch, undropped = (DCH(8, 2, drop_share=fraction, random_state=0).fit(X, Y) for fraction in (0.5, 0))
    assert (dch.transform(X)[:, :1] == SPLH(8, random_state=0).fit(X, Y).transform(X)).all()
    cosines = np.abs(np.einsum("dk,dk->k", dch.projections_[1], undropped.projections_[1]))
    assert cosines.min() < 0.5
    with pytest.raises(ValueError, match="Refit with n_bits=4"):
        dch.truncate_bits(4)


def test_anchored_form_outperforms_linear_form_on_digits():
    anchored, linear = (BSPLH(16, n_anchors, random_state=0).fit(X, Y) for n_anchors in (100, None))
    unlabelled = X[Y < 0], CLASSES[Y < 0]
    assert anchored.score(*unlabelled) > linear.score(*unlabelled) + 0.1


def test_lanczos_finds_algebraically_largest_eigenvalue():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(40, 40)))[0].astype(np.float32)
    matrix = axes * np.float32([3, *np.linspace(2, -10, 39)]) @ axes.T
    assert abs(compute_top_eigenvector(matrix.__matmul__, np.ones(40, np.float32)) @ axes[:, 0]) > 0.999


def test_similarity_matrix_omits_unlabelled_rows():
    assert compute_similarity_matrix(parse_labels([0, -1, 0, 1], 4).matrix).tolist() == S.tolist()


def test_regularization_is_selected_by_validation_map(monkeypatch):
    monkeypatch.setattr(sequential, "REGULARIZATION_GRID", (1e5, 0.03, 1e4))  # the large values ignore the labels
    assert BSPLH(4, n_anchors=None, random_state=0).fit(X, Y).regularization_ == 0.03
