"""Held-out logits of a linear model, and their stacking with a hasher's."""

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.learning.features import Floats, has_regions, pool_scores
from hashlens.collection.learning.fitting import compute_weight_penalty
from hashlens.collection.learning.label_model import LinearModel, Stacking, compute_sigmoid
from hashlens.collection.learning.sample import CollectionSample
from hashlens.collection.learning.training_set import TrainingSet

MAX_PRIOR_HASHER_SHARE = 0.7
STACKING_PENALTIES = np.array([4.0, 4.0, 1.0])  # on the two weights and the bias, around their prior values
MIN_LINEAR_WEIGHT = 0.05
MIN_HASHER_WEIGHT = 0.02  # a smaller one is not worth the hasher's time


def compute_held_out_logits(model: LinearModel, data: TrainingSet, sample: CollectionSample) -> Floats:
    """Return each row's logit under a fit without that row, by one Newton step (Rad and Maleki, JRSS B 2020)."""
    logits, shares = pool_scores(model.score_instances(data.features), data.instance_priors)
    inputs = data.features.average_instances(shares) - shares @ sample.centers[sample.instance_kinds]
    inputs = np.column_stack([inputs, np.full(len(inputs), 10, np.float32)])  # the bias is nearly unpenalized
    probabilities = compute_sigmoid(logits)
    curvatures = (data.sample_weights * probabilities * (1 - probabilities)).clip(min=1e-6)
    scaled = inputs * np.sqrt(curvatures / np.float32(2 * compute_weight_penalty(sample)))[:, None]
    if len(scaled) <= scaled.shape[1]:
        leverages = 1 - np.linalg.inv((scaled @ scaled.T).astype(float) + np.eye(len(scaled))).diagonal()
    else:
        inverse = np.linalg.inv((scaled.T @ scaled).astype(float) + np.eye(scaled.shape[1]))
        leverages = ((scaled @ inverse) * scaled).sum(axis=1)
    errors = data.compute_losses(logits)[1]
    return np.asarray(logits + errors / curvatures * leverages / (1 - leverages).clip(min=1e-3), np.float32)


def fit_stacking(data: TrainingSet, linear_logits: Floats, hasher_logits: Floats, hasher_coverage: float) -> Stacking:
    """Fit a logistic regression on two held-out logits.

    `hasher_coverage` is the share of the annotations that the hasher was trained on. A hasher sees no regions, so
    where there are regions it must earn all of its weight.
    """
    from scipy.optimize import minimize

    share = 0 if has_regions(data.features.table) else MAX_PRIOR_HASHER_SHARE * hasher_coverage
    prior = np.array([1 - share, share, 0])
    inputs = np.column_stack([linear_logits, hasher_logits, np.ones(len(linear_logits))])

    def compute_loss_and_gradient(coefficients: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        (losses, errors), deviation = data.compute_losses(inputs @ coefficients), coefficients - prior
        return losses.sum() + STACKING_PENALTIES @ deviation**2, errors @ inputs + 2 * STACKING_PENALTIES * deviation

    bounds = [(MIN_LINEAR_WEIGHT, None), (0, None), (None, None)]
    linear_weight, hasher_weight, bias = minimize(compute_loss_and_gradient, prior, jac=True, bounds=bounds).x.tolist()
    return Stacking(linear_weight, hasher_weight if hasher_weight >= MIN_HASHER_WEIGHT else 0.0, bias)
