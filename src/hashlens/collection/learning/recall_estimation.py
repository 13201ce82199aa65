"""Sampling an audit, and estimating from its answers how many positives are missing.

Items are sampled with known unequal probabilities and shown in random order, so any prefix of an audit is itself a
random sample. Totals are Horvitz-Thompson estimates, with gamma intervals for weighted counts.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Advice = Literal["finish_audit", "larger_audit", "annotate_more", "done", "new_audit"]

SAMPLING_EXPONENT = 0.7  # 0.5 is optimal for the count, but 0.7 gives a smaller error of the recall
UNIFORM_SHARE = 0.05  # of the sample, so that no item's inclusion probability is near 0
CONFIDENCE = 0.9
PRIOR_COUNT, PRIOR_COUNT_IF_NONE = 0.2, 0.5
# Recall is convex in the missing count, so an unbiased count overstates it. This fraction of an item offsets that.
BIAS_CORRECTION_COUNT = 0.08
DONE_QUALITY = 0.8  # the recall and precision of search_all that the intervals must clear for "done"
GOOD_QUALITY = 0.9  # an interval below this gives "annotate_more"
MIN_ANSWER_COUNT = 30
MAX_SIZE_CHANGE = 0.1
OUTDATED_SHARE = 0.5  # of the missing positives: once searches have found these, "annotate_more" becomes "new_audit"
MAX_SAMPLE_SIZE = 5000


@dataclass(frozen=True)
class RecallEstimate:
    """Each `_low` and `_high` pair is a 90% interval."""

    found_count: int  # the positive annotations now
    missing_count: float  # the positives that are not annotated
    missing_low: float
    missing_high: float
    recall: float  # the share of all positives that are annotated
    recall_low: float
    recall_high: float
    predicted_recall: float  # of search_all when the audit was sampled
    predicted_recall_low: float
    predicted_recall_high: float
    predicted_precision: float
    predicted_precision_low: float
    predicted_precision_high: float
    answered_count: int
    sample_size: int
    advice: Advice
    recommended_sample_size: int | None  # for "larger_audit"


class AuditPopulation(NamedTuple):
    """The counts when an audit was sampled. The field names are keys of the stored summary."""

    row_count: int
    positive_count: int
    unannotated_count: int
    predicted_count: int  # of the unannotated rows, those that search_all returned


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def compute_inclusion_probabilities(predicted: Array, sample_size: int) -> Array:
    """Return probabilities that sum to `sample_size`, mostly proportional to a power of `predicted`."""
    if sample_size >= len(predicted):
        return np.ones(len(predicted))
    sizes = predicted**SAMPLING_EXPONENT + 1e-12
    inclusion = sample_size * ((1 - UNIFORM_SHARE) * sizes / sizes.sum() + UNIFORM_SHARE / len(sizes))
    while inclusion.max() > 1:
        is_certain = inclusion >= 1
        inclusion = np.where(is_certain, 1, inclusion * (sample_size - is_certain.sum()) / inclusion[~is_certain].sum())
    return np.asarray(inclusion)


def draw_sample(inclusion: Array, random: np.random.Generator) -> NDArray[np.intp]:
    """Return indices in random order. Sampling systematically along the sorted probabilities stratifies by them."""
    order = random.permutation(len(inclusion))
    order = order[np.argsort(inclusion[order], kind="stable")]
    bounds = np.cumsum(inclusion[order])
    points = random.random() + np.arange(round(bounds[-1]))
    return random.permutation(np.unique(order[bounds.searchsorted(points, "right").clip(max=len(order) - 1)]))


def estimate_total(is_counted: NDArray[np.bool_], weights: Array, rates: Array, population_size: float) -> Interval:
    """Estimate how many of a population would be counted, from a sample in which item i stands for `weights[i]`.

    `rates` are the items' predicted probabilities of being counted. The interval adds a fraction of a counted item,
    with the mean weight of those that the sample missed, so that finding none is not certainty.
    """
    from scipy.special import gammaincinv

    observed, unsampled_counts = int(is_counted.sum()), weights - 1
    limit = max(population_size - len(weights), 0)
    if not (unsampled_counts > 0).any():
        return Interval(observed, observed, observed + limit)
    estimate = unsampled_counts @ is_counted
    shares = unsampled_counts * (rates + 1e-12)
    typical_weight = shares @ weights / shares.sum()
    prior_count = PRIOR_COUNT if estimate else PRIOR_COUNT_IF_NONE
    mean = estimate + prior_count * typical_weight
    # The sample is stratified by the rates, which removes that part of the variance.
    variance = (weights * unsampled_counts * (1 - rates)) @ is_counted + prior_count * typical_weight**2
    low, high = gammaincinv(mean**2 / variance, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]) * variance / mean
    estimate += BIAS_CORRECTION_COUNT * typical_weight
    return Interval(*(observed + min(float(value), limit) for value in (estimate, min(low, estimate), high)))


def estimate_recall(
    population: AuditPopulation,
    inclusion: Array,
    predicted: Array,
    answers: NDArray[np.bool_],
    found_count: int,
    row_count: int,
    unannotated_count: int,
) -> RecallEstimate:
    """Return the estimate from `answers`, which are those of the first items of the sample; there is at least one.

    `found_count`, `row_count` and `unannotated_count` are the current counts.
    """
    answered_count, sample_size = len(answers), len(inclusion)
    weights, predicted = sample_size / answered_count / inclusion[:answered_count], predicted[:answered_count]
    total = estimate_total(answers, weights, predicted, population.unannotated_count)
    found_since = max(found_count - population.positive_count, int(answers.sum()))
    is_exceeded = found_since > total.high
    # If searches have since found more than the interval allowed, its width still describes the uncertainty.
    missing_high = total.high - (total.estimate if is_exceeded else found_since)
    missing = Interval(max(total.estimate - found_since, 0), max(total.low - found_since, 0), missing_high)
    missing = Interval(*(min(count, unannotated_count) for count in missing))

    is_above, above_count = predicted >= 0.5, population.predicted_count
    missed = estimate_total(
        answers[~is_above], weights[~is_above], predicted[~is_above], population.unannotated_count - above_count
    )
    above_weights = 1 + (weights[is_above] - 1) * (above_count - is_above.sum()) / max(
        (weights[is_above] - 1).sum(), 1e-12
    )
    wrong = estimate_total(~answers[is_above], above_weights, 1 - predicted[is_above], above_count)
    returned_count = population.positive_count + above_count
    precision = Interval(*(_divide(returned_count - count, count) for count in (wrong.estimate, wrong.high, wrong.low)))
    correct_count = returned_count - wrong.estimate
    predicted_recall = Interval(
        *(_divide(correct_count, count) for count in (missed.estimate, missed.high, missed.low))
    )

    advice: Advice = "larger_audit"
    if not unannotated_count:
        advice = "done"
    elif is_exceeded or abs(row_count - population.row_count) > MAX_SIZE_CHANGE * population.row_count:
        advice = "new_audit"
    elif answered_count < min(MIN_ANSWER_COUNT, population.unannotated_count):
        advice = "finish_audit" if answered_count < sample_size else "larger_audit"
    elif min(predicted_recall.low, precision.low) >= DONE_QUALITY:
        advice = "done"
    elif min(predicted_recall.high, precision.high) < GOOD_QUALITY:
        # The quality is that of the model at sampling, so without this the advice would never change.
        is_outdated = found_since - answers.sum() > OUTDATED_SHARE * max(total.estimate - answers.sum(), 1)
        advice = "new_audit" if is_outdated else "annotate_more"
    elif answered_count < sample_size:
        advice = "finish_audit"
    recommended_size = None
    if advice == "larger_audit":
        # An interval no wider than the gap between the two thresholds always decides.
        width = max(predicted_recall.high - predicted_recall.low, precision.high - precision.low)
        size = 50 * math.ceil(sample_size * max(2, width / (GOOD_QUALITY - DONE_QUALITY)) / 50)
        recommended_size = min(size, MAX_SAMPLE_SIZE, unannotated_count)
    recall = Interval(*(_divide(found_count, count) for count in (missing.estimate, missing.high, missing.low)))
    return RecallEstimate(
        found_count,
        *missing,
        *recall,
        *predicted_recall,
        *precision,
        answered_count,
        sample_size,
        advice,
        recommended_size,
    )


def _divide(count: float, other_count: float) -> float:
    """Return the share of `count` in the sum; 1 if both are 0."""
    return count / (count + other_count) if count + other_count > 0 else 1.0
