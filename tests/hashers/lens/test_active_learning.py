import numpy as np
import pytest

from hashlens.hashers import LensHash
from hashlens.hashers.lens import active_learning
from hashlens.linalg import normalize_rows
from tests.hashers.lens.synthetic import make_clusters, make_tagged_rows, mask_labels


def test_without_labels_each_cluster_gets_one_suggestion():
    X, classes = make_clusters(class_count=12, separation=2)
    assert sorted(classes[LensHash(32, 0).fit(X).suggest(X, 12)]) == list(range(12))


def test_clusters_labelled_since_the_fit_are_not_suggested():
    X, classes = make_clusters(separation=2)
    assert set(classes[LensHash(32, 0).fit(X).suggest(X, 3, labelled=X[classes < 3][:30])]) == {3, 4, 5}


def test_suggestions_for_one_label_are_near_its_decision_boundary():
    X, is_positive = make_tagged_rows()
    X += np.random.default_rng(1).normal(size=X.shape)
    lens = LensHash(32, 0).fit(X, mask_labels(is_positive, slice(200)))
    margins = np.abs(lens.predict_proba(X[200:])[:, 2] - 0.5)
    assert np.median(margins[lens.suggest(X[200:], 10, label=2, labelled=X[:200])]) < 0.25 < np.median(margins)


@pytest.mark.parametrize(("row_count", "n"), [(0, 5), (3, 5), (100, 0), (100, 60), (100, 500)])
def test_no_row_is_suggested_twice(row_count, n, monkeypatch):
    monkeypatch.setattr(active_learning, "MAX_CANDIDATES", 40)
    X, _ = make_clusters(100)
    rows = LensHash(32, 0).fit(X).suggest(X[:row_count], n)
    assert len(rows) == len(set(rows)) == min(n, row_count)


def test_invalid_arguments_raise_specific_errors():
    X, classes = make_clusters(100)
    lens = LensHash(32, 0).fit(X, np.array(["cat", "dog"])[classes % 2])
    with pytest.raises(ValueError, match="got -1"):
        lens.suggest(X, -1)
    with pytest.raises(ValueError, match='Did you mean "dog"'):
        lens.suggest(X, 1, label="dgo")


def test_selection_matches_brute_force_facility_location():
    rng = np.random.default_rng(0)
    rows, uncertainty = normalize_rows(rng.standard_normal((60, 4), np.float32)), rng.random(50)
    similarities, expected = np.exp(active_learning.GAMMA * (rows[:50] @ rows.T - 1)), list(range(50, 60))
    for _ in range(12):
        coverage = similarities[:, expected].max(axis=1, keepdims=True)
        expected.append((uncertainty @ np.maximum(similarities[:, :50], coverage)).argmax())
    assert active_learning.select_informative_rows(rows[:50], uncertainty, rows[50:], 12, rng).tolist() == expected[10:]
