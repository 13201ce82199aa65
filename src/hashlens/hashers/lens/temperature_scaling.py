"""Calibration for exclusive classes: one logit scale (inverse temperature), fitted on leave-one-out scores."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from hashlens.hashers.arrays import Indices, Vectors

MAX_LOGIT_SCALE = 40.0


def compute_softmax(logits: Vectors) -> Vectors:
    """Return the softmax of each row, with one allocation."""
    probabilities: Vectors = logits - logits.max(axis=1, keepdims=True)
    np.exp(probabilities, out=probabilities)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def fit_logit_scale(scores: Vectors, y: Indices) -> tuple[float, Vectors]:
    """Return the maximum likelihood scale and the rows' log losses at it. One uniform pseudo-observation bounds it."""
    is_usable = np.bincount(y)[y] > 1  # leave-one-out cannot predict the only example of a class
    scores, y = (scores[is_usable], y[is_usable]) if is_usable.any() else (scores, y)
    true_cells = np.arange(len(y)), y
    mean_true_score = (scores[true_cells].sum() + scores.mean()) / (len(y) + 1)

    def compute_gradient(scale: float) -> float:
        return float((compute_softmax(scale * scores) * scores).sum(axis=1).mean() - mean_true_score)

    scale = _find_bounded_root(compute_gradient, 1.0, MAX_LOGIT_SCALE)
    return scale, -np.log(compute_softmax(scale * scores)[true_cells] + 1e-3)


def fit_ensemble_weights(logits: Vectors, log_likelihoods: Vectors) -> tuple[float, float]:
    """Return weights that give both inputs equal variance and preserve the mean confidence of `logits`.

    The weights are not fitted to the labels: PPCA is trained on pseudo-labels, so it has no held-out predictions.
    """
    ratio = float(np.sqrt(logits.var(axis=1).mean()) / max(log_likelihoods.std(), 1e-3))
    combined = np.asarray(logits + ratio * log_likelihoods, np.float32)
    confidence = compute_softmax(logits).max(axis=1).mean()
    weight = _find_bounded_root(lambda w: float(compute_softmax(w * combined).max(axis=1).mean() - confidence), 0.25, 1)
    return weight, weight * ratio


def _find_bounded_root(function: Callable[[float], float], low: float, high: float) -> float:
    """Return the root of an increasing function, clipped to [low, high]."""
    if function(low) >= 0:
        return low
    return high if function(high) <= 0 else float(brentq(function, low, high, rtol=1e-2))
