"""BSH's triplets, loss, sharing and bit selection, on cases small enough to compute by hand."""

import numpy as np
import pytest

from hashlens.codes import unpack_bits
from hashlens.hashers import BSH
from hashlens.hashers.bsh import select_bits
from hashlens.hashers.bsh_boosting import Booster
from hashlens.hashers.bsh_triplets import Triplets, build_triplets
from hashlens.hashers.distances import all_distances
from hashlens.metrics import mean_average_precision

LABEL_NAMES = np.array(["cat", "pet", "sky"])


def make_two_triplets():
    """Row 0 shares the label with row 1, and not with row 2."""
    return Triplets(np.array([0]), np.array([[1, 2]]), np.float32([[1, -1]]))


def make_tagged_rows(seed, n=300):
    """Every cat is a pet and nothing else is; sky has an axis of its own."""
    rng = np.random.default_rng(seed)
    tags = (rng.random((n, 2)) < 0.4)[:, [0, 0, 1]]
    return np.hstack([4 * tags[:, 1:], np.zeros((n, 6))]) + rng.normal(size=(n, 8)), tags


def fit_bsh(**parameters):
    X, tags = make_tagged_rows(0)
    return BSH(12, 4, random_state=0, **parameters).fit(X, [LABEL_NAMES[row].tolist() for row in tags])


def test_triplets_pair_rows_with_nearest_positives_and_negatives():
    X, matrix = np.float32([[0], [1], [5], [2], [7], [20]]), np.int8([[1], [1], [1], [0], [0], [0]])
    (triplets,) = build_triplets(X, matrix, 1, 2, np.random.default_rng(0))
    assert triplets.rows.tolist() == [0, 1, 2]
    assert triplets.neighbors.tolist() == [[1, 3, 4], [0, 3, 4], [1, 4, 3]]
    assert triplets.weights.tolist() == [[1, -0.5, -0.5]] * 3  # both signs have the same total weight


def test_the_loss_is_the_sum_of_exp_of_minus_z_f():
    triplets = make_two_triplets()
    assert (triplets.compute_loss(), triplets.compute_edge(np.array([True, True, False]))) == (2, 2)
    triplets.update_weights(np.array([True, True, False]), 1)  # F = (1, -1): both correct
    assert triplets.compute_loss() == pytest.approx(2 / np.e)
    triplets.update_weights(np.array([True, True, True]), 0.5)  # F = (1.5, -0.5)
    assert triplets.compute_loss() == pytest.approx(np.exp(-1.5) + np.exp(-0.5))


def test_relaxed_objective_matches_hand_computation():
    # x0·x1' - x0·x2' = [[0, 2], [0, 0]] - [[3, 0], [0, 0]], plus its transpose.
    assert make_two_triplets().compute_objective(np.float32([[1, 0], [0, 2], [3, 0]])).tolist() == [[-6, 2], [2, 0]]


def test_bit_has_best_threshold_and_reweights_only_its_labels():
    booster = Booster(np.float32([[0], [1], [5]]), [make_two_triplets(), make_two_triplets()], max_step=0.5)
    bit = booster.fit_bit([0])
    assert (bit.threshold / bit.w[0], bit.step, bit.gain) == pytest.approx((3, 0.5, 2 - 2 * np.exp(-0.5)))
    booster.add_bit(bit)
    assert booster.losses == pytest.approx([2 * np.exp(-0.5), 2])


def test_greedy_sharing_groups_only_correlated_labels():
    hasher = fit_bsh()
    cat, pet, sky = hasher.association_
    assert (cat == pet).all()
    assert (cat & ~sky).any()
    assert (sky & ~cat).any()
    assert hasher.losses_[-1] < hasher.losses_[0] < 1


def test_all_and_random_sharing_have_expected_set_sizes():
    assert fit_bsh(sharing="all").association_.all()
    association = fit_bsh(sharing="random", n_shared=2).association_
    assert (association.sum(axis=0) == 2).all()
    assert len(np.unique(association, axis=1).T) > 1


@pytest.mark.parametrize(("n", "expected"), [(1, [2]), (2, [2, 3]), (3, [1, 2, 3]), (4, [0, 1, 2, 3]), (9, range(6))])
def test_bits_are_chosen_by_jaccard_index_and_then_by_confidence(n, expected):
    # With the keywords {a, b}:  {a} 1/2, {b} 1/2, {a, b} 1, {a, b, c} 2/3, {a, c} 1/3, {c} 0.
    association = np.array([[1, 0, 1, 1, 1, 0], [0, 1, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1]], bool)
    chosen = select_bits(association, np.array([[True, True, False]]), n, np.float32([[0, 1, -1, -1, 5, 5]]))
    assert chosen[0].nonzero()[0].tolist() == list(expected)


def test_keywords_select_which_bits_of_the_example_are_compared():
    hasher, (X, _) = fit_bsh(), make_tagged_rows(1, 20)
    query = hasher.query(X, [["sky"]] * 20)
    assert (unpack_bits(query.codes, 12) == unpack_bits(hasher.transform(X), 12)).all()
    assert (np.sort(query.weights) == [0] * 8 + [1] * 4).all()
    assert hasher.query(X).weights.all()


def test_keyword_ranks_positives_first_and_exclusion_ranks_negatives_first():
    hasher, (X, tags) = fit_bsh(), make_tagged_rows(1)
    query = hasher.query(keywords=[["cat"], []], exclude=[[], ["cat"]])
    distances = all_distances(query, hasher.transform(X), 12)
    assert mean_average_precision(distances, [tags[:, 0], ~tags[:, 0]]) > 0.85
