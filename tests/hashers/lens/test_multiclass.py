from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from hashlens.hashers import ITQ
from hashlens.hashers.lens import hasher, multiclass
from hashlens.metrics import mean_average_precision
from tests.hashers.lens import synthetic
from tests.hashers.lens.synthetic import compute_map, make_clusters, mask_labels

fit_lens = partial(synthetic.fit_lens, n_bits=256)


@pytest.mark.parametrize("as_tags", [False, True])
def test_codes_outperform_logistic_regression_on_digits(as_tags):
    X, classes = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    (queries, X), (query_classes, classes) = np.split(X[order], [300]), np.split(classes[order], [300])
    y, relevant = mask_labels(classes, slice(100)), query_classes[:, None] == classes
    lens = fit_lens(X, [None if k < 0 else [k] for k in y] if as_tags else y)
    baseline = LogisticRegression(max_iter=1000).fit(X[:100], classes[:100])
    baseline_map = mean_average_precision(-baseline.predict_proba(queries) @ baseline.predict_proba(X).T, relevant)
    assert compute_map(lens, lens.query(queries), X, relevant) > baseline_map + 0.02


def test_labels_suppress_nuisance_variation():
    X, classes = make_clusters(nuisance=6)
    assert fit_lens(X).score(X, classes) < 0.5
    assert fit_lens(X, mask_labels(classes, slice(200))).score(X[200:], classes[200:]) > 0.9


def test_probabilities_are_calibrated():
    X, classes = make_clusters(3000, separation=0.3)
    probabilities = fit_lens(X, mask_labels(classes, slice(500))).predict_proba(X[500:])
    accuracy = (probabilities.argmax(axis=1) == classes[500:]).mean()
    assert 0.4 < accuracy < 0.9
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)
    assert probabilities.sum(axis=1).max() < 1 + 1e-5


def test_unlabelled_class_gets_low_probabilities_and_is_still_retrieved():
    X, classes = make_clusters(1200)
    lens, itq = fit_lens(X, mask_labels(classes, np.flatnonzero(classes < 4)[:200])), ITQ(random_state=0).fit(X)
    total_probability = lens.predict_proba(X).sum(axis=1)
    assert total_probability[classes >= 4].mean() < 0.2 < 0.8 < total_probability[classes < 4].mean()
    queries, relevant = X[classes >= 4], classes[classes >= 4, None] == classes
    assert compute_map(lens, lens.query(queries), X, relevant) > 0.98 * compute_map(
        itq, itq.query(queries), X, relevant
    )


def test_stratified_labels_are_not_detected_as_novelty():
    X, classes = make_clusters(1500, class_priors=[0.6, 0.2, 0.08, 0.04, 0.04, 0.04])
    rows = np.concatenate([np.flatnonzero(classes == k)[:10] for k in range(6)])
    assert fit_lens(X, mask_labels(classes, rows)).predict_proba(X).sum(axis=1).mean() > 0.95


def test_singleton_classes_raise_novelty_of_unlabelled_classes():
    X, classes = make_clusters(1200, class_count=40, separation=2)
    lens = fit_lens(X, mask_labels(classes, slice(50)))
    total_probability, is_seen = lens.predict_proba(X).sum(axis=1), np.isin(classes, classes[:50])
    assert lens.label_type_ == "multiclass"
    assert total_probability[~is_seen].mean() < total_probability[is_seen].mean() - 0.3


@pytest.mark.parametrize("label_count", [1, 5, 20, 100])
@pytest.mark.parametrize("labelled_class_count", [2, 6])
def test_few_labels_do_not_reduce_map(label_count, labelled_class_count):
    X, classes = make_clusters(600, separation=0.7)
    y = mask_labels(classes, np.flatnonzero(classes < labelled_class_count)[:label_count])
    assert fit_lens(X, y).score(X, classes) > fit_lens(X).score(X, classes) - 0.01


def test_wrong_label_is_fitted_but_has_lowest_held_out_probability():
    X, classes = make_clusters()
    y = mask_labels(classes, slice(150))
    y[7] = (y[7] + 1) % 6
    lens = fit_lens(X, y)
    assert lens.held_out_proba_[np.arange(150), y[:150]].argmin() == 7
    assert lens.predict_proba(X[7:8])[0, y[7]] > 10 * lens.held_out_proba_[7, y[7]]


def test_subsampling_preserves_accuracy_and_rare_classes(monkeypatch):
    monkeypatch.setattr(multiclass, "MAX_LANDMARKS", 60)
    monkeypatch.setattr(hasher, "MAX_LABELLED_ROWS", 300)
    monkeypatch.setattr(hasher, "MAX_UNLABELLED_ROWS", 100)
    X, classes = make_clusters(class_priors=[0.49, 0.2, 0.1, 0.1, 0.1, 0.01])
    lens = fit_lens(X, mask_labels(classes, slice(600)))
    assert (lens.held_out_proba_.argmax(axis=1) == classes[:600]).mean() > 0.97
    assert lens.predict_proba(X[classes == 5])[:, 5].mean() > 0.8  # the rare class survives subsampling


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_probabilities_are_invariant_to_scale(scale):
    X, classes = make_clusters(300)
    y = mask_labels(classes, slice(60))
    np.testing.assert_allclose(
        fit_lens(X * scale, y).predict_proba(X * scale), fit_lens(X, y).predict_proba(X), atol=0.02
    )


def test_refit_discards_previous_state():
    X, classes = make_clusters(200)
    refitted = fit_lens(X, classes).fit(X)
    assert vars(refitted).keys() == vars(fit_lens(X)).keys()
    assert refitted.predict_proba(X).shape == (200, 0)
