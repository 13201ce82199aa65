"""An omitted tag trains the model, but does not hide a row that has the tag."""

import numpy as np
import pytest

from hashlens.hashers import Labels
from hashlens.hashers.lens.weak_negatives import estimate_omitted_positives
from tests.hashers.lens.synthetic import fit_lens, make_clusters


@pytest.mark.parametrize("exclusive", [False, True])
def test_features_override_a_weak_negative_but_not_an_explicit_one(exclusive):
    X, classes = make_clusters(600, separation=1.5)
    matrix = (classes[:300, None] == np.arange(4)).astype(np.int8)  # classes 4 and 5 have only negatives
    omitted, rejected = np.flatnonzero(classes == 0)[:6].reshape(2, 3)
    matrix[[*omitted, *rejected], 0] = 0
    is_weak = matrix == 0
    is_weak[rejected] = False
    probabilities = fit_lens(X, Labels(np.arange(300), matrix, np.arange(4), exclusive, is_weak)).predict_proba(X)
    assert probabilities[rejected, 0].max() < 0.3 < 0.7 < probabilities[omitted, 0].min()
    assert probabilities[classes != 0, 0].max() < 0.3


def test_posterior_follows_the_odds_and_is_zero_outside_weak_cells():
    logits = np.log(np.float32([[1 / 9], [1], [99], [99]]))
    posterior = estimate_omitted_positives(logits, np.float32([[1], [0]]), np.array([[True]] * 3 + [[False]]))
    assert posterior.ravel() == pytest.approx([1 / 36, 1 / 4, 1, 0])


def test_weak_mask_of_another_shape_is_rejected():
    labels = Labels(np.arange(2), np.eye(2, dtype=np.int8), np.arange(2), False, np.ones((1, 2), bool))
    with pytest.raises(ValueError, match=r"y.weak must have the shape .*\(1, 2\)"):
        fit_lens(np.eye(2), labels)


@pytest.mark.parametrize(("exclusive", "expected"), [(False, [[0, 1], [1, 0]]), (True, [[0, 0], [1, 0]])])
def test_only_negatives_that_no_class_implies_are_weak(exclusive, expected):
    labels = Labels(np.arange(2), np.int8([[1, 0], [0, -1]]), np.arange(2), exclusive, np.ones((2, 2), bool))
    assert labels.get_weak_mask().tolist() == expected
