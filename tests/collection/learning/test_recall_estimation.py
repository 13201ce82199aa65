import numpy as np
import pytest

from hashlens.collection.learning.recall_estimation import (
    AuditPopulation,
    compute_inclusion_probabilities,
    draw_sample,
    estimate_recall,
)


def run_audit(random, predicted, is_positive, sample_size, answered_count=None, found_count=50):
    inclusion = compute_inclusion_probabilities(predicted, sample_size)
    sample = draw_sample(inclusion, random)
    answers = is_positive[sample[:answered_count]]
    population = AuditPopulation(len(predicted), found_count, len(predicted), int((predicted >= 0.5).sum()))
    counts = found_count + answers.sum(), len(predicted), len(predicted) - len(answers)
    return estimate_recall(population, inclusion[sample], predicted[sample], answers, *counts)


def test_items_are_sampled_with_their_inclusion_probabilities():
    random = np.random.default_rng(0)
    inclusion = compute_inclusion_probabilities(random.random(40) ** 12, 20)
    assert (inclusion.sum(), inclusion.max()) == (pytest.approx(20), 1)
    samples = np.array([draw_sample(inclusion, random) for _ in range(3000)])
    np.testing.assert_allclose(np.bincount(samples.ravel()) / 3000, inclusion, atol=0.03)
    np.testing.assert_allclose(np.bincount(samples[:, :10].ravel()) / 3000, inclusion / 2, atol=0.03)


@pytest.mark.parametrize("answered_count", [100, 40])
@pytest.mark.parametrize("miscalibration", [-1, 1])
def test_estimate_is_unbiased_and_intervals_cover(answered_count, miscalibration):
    random = np.random.default_rng(1)
    logits = random.normal(-5, 2.5, 3000)
    predicted = 1 / (1 + np.exp(-logits))
    is_positive = random.random(3000) < 1 / (1 + np.exp(-logits - miscalibration))
    estimates = [run_audit(random, predicted, is_positive, 100, answered_count) for _ in range(300)]
    total, correct_count = 50 + is_positive.sum(), 50 + is_positive[predicted >= 0.5].sum()
    assert np.mean([each.found_count + each.missing_count for each in estimates]) == pytest.approx(total, rel=0.06)
    recall, precision = correct_count / total, correct_count / (50 + (predicted >= 0.5).sum())
    for is_covered in (
        [each.recall_low <= each.found_count / total <= each.recall_high for each in estimates],
        [each.predicted_recall_low <= recall <= each.predicted_recall_high for each in estimates],
        [each.predicted_precision_low <= precision <= each.predicted_precision_high for each in estimates],
    ):
        assert np.mean(is_covered) >= 0.87


def test_finding_no_positive_is_not_certainty_unless_everything_was_checked():
    random, predicted, is_positive = np.random.default_rng(2), np.full(3000, 0.001), np.zeros(3000, bool)
    estimate = run_audit(random, predicted, is_positive, 100)
    assert (estimate.recall < 1, estimate.advice) == (True, "larger_audit")
    assert estimate.missing_high > 50
    assert estimate.recommended_sample_size > 100
    estimate = run_audit(random, predicted, is_positive, 3000)
    assert (estimate.missing_high, estimate.advice) == (0, "done")


def test_a_model_that_misses_most_positives_needs_more_annotations():
    random = np.random.default_rng(3)
    assert run_audit(random, np.full(3000, 0.01), random.random(3000) < 0.2, 100).advice == "annotate_more"


@pytest.mark.parametrize(("later_found_count", "expected"), [(100, "annotate_more"), (400, "new_audit")])
def test_advice_changes_once_searches_have_found_most_of_the_missing(later_found_count, expected):
    population, answers = AuditPopulation(3000, 0, 3000, 0), np.arange(100) < 20  # about 600 positives
    found_count = 20 + later_found_count
    estimate = estimate_recall(population, np.full(100, 1 / 30), np.full(100, 0.01), answers, found_count, 3000, 2000)
    assert estimate.advice == expected
