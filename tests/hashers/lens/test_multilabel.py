import numpy as np
import pytest

from hashlens.hashers import Labels
from hashlens.hashers.distances import all_distances
from hashlens.hashers.lens import label_groups
from tests.hashers.lens.synthetic import compute_map, fit_lens, make_clusters, make_tagged_rows, mask_labels

X, TAGS = make_tagged_rows()


@pytest.fixture(scope="module")
def lens():
    return fit_lens(X, mask_labels(TAGS, slice(250)))


def test_keywords_are_a_conjunction_and_exclusions_a_negation(lens):
    assert compute_map(lens, lens.query(keywords=[[0, 1]]), X, [TAGS[:, 0] & TAGS[:, 1]]) > 0.95
    assert compute_map(lens, lens.query(keywords=[[0]], exclude=[[1]]), X, [TAGS[:, 0] & ~TAGS[:, 1]]) > 0.95
    assert compute_map(lens, lens.query(exclude=[[2]]), X, [~TAGS[:, 2]]) > 0.98


def test_keywords_outweigh_the_example(lens):
    negatives, positives = X[~TAGS[:, 0]][:20], X[TAGS[:, 0]][:20]
    assert compute_map(lens, lens.query(negatives, [[0]] * 20), X, [TAGS[:, 0]] * 20) > 0.9
    assert compute_map(lens, lens.query(positives, exclude=[[0]] * 20), X, [~TAGS[:, 0]] * 20) > 0.9


def test_example_orders_the_rows_that_have_the_keyword(lens):
    rows = np.flatnonzero(TAGS[:, 0])[-20:]
    distances = all_distances(lens.query(X[rows], [[0]] * 20), lens.transform(X), 128)
    assert (distances.argmin(axis=1) == rows).mean() > 0.8


def test_several_examples_retrieve_their_common_label(lens):
    examples = X[TAGS[:, 3]][:12]
    single_example_map = compute_map(lens, lens.query(examples), X, [TAGS[:, 3]] * 12)
    assert compute_map(lens, lens.query(examples[None]), X, [TAGS[:, 3]]) > max(single_example_map + 0.05, 0.9)


def test_look_alikes_find_a_noisy_copy(lens):
    copies = X[:50] + 0.1 * np.random.default_rng(0).normal(size=(50, 32))
    assert all_distances(lens.look_alikes(copies), lens.transform(X), 128).argmin(axis=1).tolist() == list(range(50))


def test_kinship_is_zero_for_a_duplicate_and_lower_for_other_labels(lens):
    row = np.flatnonzero(TAGS.sum(axis=1) == 1)[-1]
    kinship = lens.kinship(lens.predict_proba(X), lens.predict_proba(X[[row]]))
    has_same_tag = TAGS[:, TAGS[row]].ravel()
    assert kinship[row] == pytest.approx(0, abs=1e-3)
    assert kinship[~has_same_tag].mean() < kinship[has_same_tag].mean() - 1


@pytest.mark.parametrize("max_unshared_rows", [600, 0], ids=["separate", "shared"])
def test_unknown_cell_is_not_trained_as_negative(max_unshared_rows, monkeypatch):
    monkeypatch.setattr(label_groups, "MAX_UNSHARED_ROWS", max_unshared_rows)
    y = mask_labels(TAGS, slice(400))
    y[np.random.default_rng(1).random(y.shape) < 0.35] = -1
    probabilities = fit_lens(X, y).predict_proba(X[400:])
    assert ((probabilities > 0.5) == TAGS[400:]).mean() > 0.97
    assert probabilities.mean() == pytest.approx(TAGS[400:].mean(), abs=0.02)


@pytest.mark.parametrize("positive_count", [3, 40])
def test_positives_alone_give_precise_predictions(positive_count):
    rows, classes = make_clusters(1500, class_count=15, separation=1.5)
    is_positive = classes[:, None] == 0
    is_predicted = (
        fit_lens(rows, mask_labels(is_positive, np.flatnonzero(is_positive)[:positive_count])).predict_proba(rows)
        >= 0.5
    )
    assert min(is_positive[is_predicted].mean(), is_predicted[is_positive].mean()) > 0.9


def test_threshold_rises_when_few_positives_remain():
    rows, classes = make_clusters(1500, class_count=15, separation=1.5)
    is_positive = classes[:, None] == 0
    early, late = (fit_lens(rows, mask_labels(is_positive, np.flatnonzero(is_positive)[:n])) for n in (30, None))
    assert (
        -early.classifier_intercepts_ / early.classifier_slopes_
        < -late.classifier_intercepts_ / late.classifier_slopes_ - 0.05
    )


def test_hard_negatives_separate_a_neighboring_cluster():
    rows, classes = make_clusters(1500, class_count=15, separation=1.5)
    is_hard_negative = (classes == 0) & (np.arange(len(rows)) % 2 == 0)
    rows[is_hard_negative, :4] += 1.5
    is_positive = ((classes == 0) & ~is_hard_negative)[:, None]
    positives, negatives = np.flatnonzero(is_positive)[:10], np.flatnonzero(is_hard_negative)[:10]
    before, after = (
        fit_lens(rows, mask_labels(is_positive, annotated)).predict_proba(rows)
        for annotated in (positives, [*positives, *negatives])
    )
    assert after[is_hard_negative].mean() < 0.2 < 0.5 < before[is_hard_negative].mean()
    assert after[is_positive].mean() > 0.7


@pytest.mark.parametrize("exclusive", [False, True])
def test_fit_accepts_rows_and_labels_with_only_negatives(exclusive):
    rows, classes = make_clusters(separation=1.5)
    matrix = np.column_stack([classes[:200, None] == np.arange(3), np.zeros(200)]).astype(np.int8)
    probabilities = fit_lens(rows, Labels(np.arange(200), matrix, np.arange(4), exclusive)).predict_proba(rows[200:])
    assert ((probabilities[:, :3] > 0.5) == (classes[200:, None] == np.arange(3))).mean() > 0.99
    assert probabilities[:, 3].max() < 0.05


def test_keyword_search_works_with_more_tags_than_bits():
    rows, classes = make_clusters(1500, class_count=250, separation=2)
    lens = fit_lens(rows, classes[:, None].tolist())
    words = lens.classes_[:, None]
    assert compute_map(lens, lens.query(keywords=words.tolist()), rows, words == classes) > 0.8
