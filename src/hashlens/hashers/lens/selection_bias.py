"""One label group's regression and calibration, corrected for annotations that a search selected.

A search returns the easy positives first. While many unlabelled rows still score like the positives, harder positives
remain, so the decision threshold is lowered. Once few do, the unlabelled rows with middling scores are negatives.
"""

from typing import NamedTuple

import numpy as np

from hashlens.hashers.arrays import Mask, Vectors
from hashlens.hashers.labels import POSITIVE, UNKNOWN, LabelMatrix
from hashlens.hashers.lens.label_groups import LabelGroup
from hashlens.hashers.lens.platt_scaling import PRIOR_THRESHOLD, fit_sigmoids
from hashlens.hashers.lens.ridge import RidgeSolver

# Relative to the mean score of a positive: an unlabelled row above these is a possible, or a confident, positive.
POSSIBLE_SCORE, CONFIDENT_SCORE = 0.4, 0.75
HARD_POSITIVE_SCORE = 0.65  # the remaining positives seldom score higher
FULL_REMAINING_RATIO = 0.2  # confident unlabelled rows per positive at which the threshold is lowered fully


class UnlabelledSample(NamedTuple):
    design: Vectors
    sampling_weight: float  # unlabelled rows per sampled row


def fit_calibrated_regression(
    solver: RidgeSolver, group: LabelGroup, matrix: LabelMatrix, sample: UnlabelledSample
) -> tuple[Vectors, Vectors, Vectors]:
    """Return the coefficients, held-out scores and sigmoids for `matrix`, which has some of the group's columns."""
    is_positive, is_background, bias = matrix == POSITIVE, group.is_background[:, None], group.selection_bias
    is_singleton = is_positive & (is_positive.sum(axis=0) == 1)  # its leave-one-out score is uninformative
    is_missing, targets = (matrix == UNKNOWN) & ~is_background, is_positive.astype(np.float32)
    targets = solver.impute_targets(targets, is_missing) if is_missing.any() else targets
    coefficients, held_out = solver.fit(targets)
    weights = np.where(is_background, np.float32(bias), ~is_missing)
    if not bias:
        scores = np.where(is_singleton, np.float32(PRIOR_THRESHOLD), held_out)
        return coefficients, held_out, fit_sigmoids(scores, is_positive, weights)

    positive_score = _estimate_positive_score(held_out, is_positive & ~is_singleton)
    is_possible = is_background & (held_out > POSSIBLE_SCORE * positive_score)
    coefficients, held_out = solver.fit(np.where(is_possible, np.minimum(held_out / positive_score, 1), targets))
    weights[is_possible] = 0

    sample_scores = sample.design @ coefficients
    confident_counts = sample.sampling_weight * (sample_scores > CONFIDENT_SCORE * positive_score).sum(axis=0)
    remaining = (confident_counts + 1) / (FULL_REMAINING_RATIO * is_positive.sum(axis=0) + 1)
    remaining = np.minimum(remaining, 1).astype(np.float32)
    scores = held_out - bias * remaining * is_positive * np.maximum(held_out - HARD_POSITIVE_SCORE, 0)
    scores[is_singleton] = PRIOR_THRESHOLD
    sample_weights = bias * (1 - remaining) ** 2 * (sample_scores > POSSIBLE_SCORE * positive_score)
    stacked = (scores, sample_scores), (is_positive, np.zeros(sample_scores.shape, bool)), (weights, sample_weights)
    return coefficients, held_out, fit_sigmoids(*map(np.vstack, stacked))


def _estimate_positive_score(held_out: Vectors, is_positive: Mask) -> Vectors:
    """Return each label's mean score of a positive, with one pseudo-observation of 0.5."""
    means = ((held_out * is_positive).sum(axis=0) + 0.5) / (is_positive.sum(axis=0) + 1)
    return np.asarray(np.maximum(means, 0.1), np.float32)
