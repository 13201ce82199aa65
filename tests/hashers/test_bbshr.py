"""Pseudo-labels and Eq. 10 to 13, on cases small enough to compute by hand."""

import numpy as np
import pytest

from hashlens import CodeIndex
from hashlens.hashers import BBSHR
from hashlens.hashers.bbshr import assign_pseudo_labels
from hashlens.hashers.category_weights import CategoryWeightedHasher, compute_category_weights
from hashlens.hashers.distances import all_distances
from hashlens.hashers.labels import parse_labels

#                 table 1  table 2
BITS = np.array([[1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 0, 1], [1, 0, 1, 0, 1, 0], [1, 1, 0, 0, 1, 1],  # cats
                 [0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1]])  # fmt: skip
CATEGORIES = np.array([0, 0, 0, 0, 1, 1])
CAT, DOG = np.array([[1, 0.5, 0, 1, 0, 0], [1, 0, 1, 1, 1, 1]])


class IdentityHasher(CategoryWeightedHasher):
    """A hasher whose input vectors are its bits."""

    n_bits, n_tables, random_state = 3, 2, 0

    def __init__(self, radius=0, count=1):
        self.radius, self.count = radius, count

    def _fit(self, X, labels, rng):
        self._fit_category_weights(X, labels.rows, labels.matrix.argmax(axis=1))

    def _bits(self, X):
        return X > 0

    def _get_neighborhood_size(self):
        return self.radius, self.count


def test_category_weights_match_eq_10_and_11():
    # Three cats of four have the second bit: v = 3/4, and (3/4 - 1/2) · 2 = 1/2. An empty category has weights 0.
    assert compute_category_weights(BITS > 0, CATEGORIES, 3).tolist() == [CAT.tolist(), DOG.tolist(), [0] * 6]


@pytest.mark.parametrize(
    ("neighborhood", "cat_fractions"),
    [
        ((0, 1), [1, 1 / 3]),  # table 2 has no equal code, so its radius grows
        ((1, 1), [4 / 5, 1 / 3]),
        ((0, 3), [4 / 5, 1 / 3]),
        ((3, 1), [4 / 6, 4 / 6]),
        ((0, 99), [4 / 6, 4 / 6]),
    ],
)
def test_eq_12_averages_weights_of_neighbors_in_each_table(neighborhood, cat_fractions):
    # In table 1 the rows lie at 0, 1, 1, 1, 1 and 2 from the query; in table 2 at 2, 3, 1, 2, 1 and 1.
    fraction = np.repeat(cat_fractions, 3)
    query = IdentityHasher(*neighborhood).fit(BITS, CATEGORIES).query([[1, 1, 1, 1, 1, 0]])
    assert query.weights[0] == pytest.approx(fraction * CAT + (1 - fraction) * DOG)


def test_eq_13_sums_the_weights_of_the_bits_that_differ():
    hasher = IdentityHasher().fit(BITS, CATEGORIES)
    query, codes = hasher.query(BITS[:1]), hasher.transform(BITS)  # both tables find only a cat
    expected = [0, 0, 0.5, 0, 2, 2.5]
    assert all_distances(query, codes, 6)[0].tolist() == expected
    index = CodeIndex(6)
    index.add(codes)
    matches = index.search(query, 6)
    assert (matches.ids[0].tolist(), matches.distances[0].tolist()) == ([0, 1, 3, 2, 4, 5], sorted(expected))


@pytest.mark.parametrize(("vote_count", "expected"), [(1, [0, 1]), (2, [0, 1]), (3, [1, 1]), (5, [0, 0])])
def test_pseudo_label_is_majority_with_ties_broken_by_nearest_row(vote_count, expected):
    labelled, labels = np.float32([[0], [2], [3], [8], [9]]), parse_labels([0, 1, 1, 0, 0], 5)
    assert assign_pseudo_labels(np.float32([[0.5], [2.4]]), labelled, labels, vote_count).tolist() == expected


def test_only_unlabelled_rows_get_pseudo_labels():
    X = np.random.default_rng(0).normal(size=(60, 4)) + np.repeat([[0], [20]], 30, axis=0)
    y = np.where(np.arange(60) % 3 == 0, np.arange(60) // 30, -1)
    y[0] = 1  # a label that its neighbors would outvote
    assert np.diff(BBSHR(4, 2, random_state=0).fit(X, y).category_starts_).tolist() == [29, 31]
