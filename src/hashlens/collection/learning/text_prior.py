"""The model of a word that has no annotations, which is also the starting point for a label that has."""

from collections.abc import Callable

import numpy as np

from hashlens.collection.learning.features import Features, Floats, pool_scores
from hashlens.collection.learning.label_model import LinearModel, compute_sigmoid
from hashlens.collection.learning.sample import CollectionSample

# Subtracting the mean embedding of these removes what all texts share, and with it much of the codes' noise.
NEUTRAL_PHRASES = ("photo", "object", "a photo of a thing.")
# The calibration of the encoder's own logit for "the word rather than a neutral phrase".
LOGIT_SLOPE, LOGIT_BIAS = 0.7, -1.0
FEEDBACK_COUNT = 20
FEEDBACK_WEIGHT = 0.5


def build_text_prior(
    direction: Floats, logit_scale: float, sample: CollectionSample, find_best: Callable[[LinearModel, int], Features]
) -> LinearModel:
    """Return the model for `direction`, a text embedding less the neutral one.

    Pseudo-relevance feedback moves the weights toward the best matching instances, as far as those are probable.
    The result is rescaled to the text's own logits, so that a word which matches nothing stays improbable.
    """
    weights = direction * np.float32(LOGIT_SLOPE * logit_scale)
    text_model = LinearModel(weights, sample.compute_offsets(weights) + sample.centers[1] @ weights + LOGIT_BIAS)
    best = find_best(text_model, FEEDBACK_COUNT)
    best_logits, shares = pool_scores(text_model.score_instances(best))
    shares *= compute_sigmoid(best_logits)[:, None] / FEEDBACK_COUNT
    feedback = best.sum_instances(shares) - shares.sum(axis=0) @ sample.centers[sample.instance_kinds]
    step = FEEDBACK_WEIGHT * np.linalg.norm(weights) * shares.sum() / (np.linalg.norm(feedback) + 1e-20)
    moved = weights + np.float32(step) * feedback

    def measure_logits(model: LinearModel) -> tuple[np.floating, np.floating]:
        median = np.median(model.compute_logits(sample.features))
        return median, model.compute_logits(best).mean() - median

    text_median, text_margin = measure_logits(text_model)
    moved_margin = measure_logits(LinearModel(moved, sample.compute_offsets(moved)))[1]
    if min(text_margin, moved_margin) <= 1:  # the best items are typical ones, as in a very small collection
        return text_model
    moved *= text_margin / moved_margin
    offsets = sample.compute_offsets(moved)
    return LinearModel(moved, offsets + text_median - measure_logits(LinearModel(moved, offsets))[0])
