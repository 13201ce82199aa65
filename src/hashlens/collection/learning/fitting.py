"""Multiple-instance logistic regression that starts from a label's name.

With a text prior t, the weights are w = (1 + a) t + d, and the penalty is λ |d|² + μ a². A name may be meaningless,
such as "class_7", so the model is also fitted with t = 0, and the two fits are mixed by how well each explains the
annotations.
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.learning.features import Floats, pool_scores
from hashlens.collection.learning.label_model import LinearModel, compute_sigmoid
from hashlens.collection.learning.sample import CollectionSample
from hashlens.collection.learning.training_set import TrainingSet

WEIGHT_PENALTY = 0.06  # λ, for embeddings centered and scaled to a mean squared length of 1
PRIOR_SCALE_PENALTY = 4.0  # μ
MAX_EVALUATIONS = 14
ROWS_PER_EVALUATION_BUDGET = 500  # each multiple of this many annotations adds `MAX_EVALUATIONS`
# The parameters are scaled by these factors, which makes their curvatures similar.
WEIGHT_STEP, PRIOR_SCALE_STEP = 2.0, 0.3
# The text prior is kept if its loss is below this fraction of the loss without it, plus this margin.
TEXT_LOSS_RATIO, TEXT_LOSS_MARGIN = 0.85, 0.2
# The two fits are mixed where the losses are about this near to that boundary.
MIXING_WIDTH_RATIO, MIN_MIXING_WIDTH = 0.03, 0.3


def fit_linear_model(data: TrainingSet, sample: CollectionSample, text_prior: LinearModel | None) -> LinearModel:
    """Return the model for a training set that has at least one annotation."""
    if text_prior and not data.is_positive.any():
        return _minimize_loss(data, sample, text_prior)[1]
    plain_loss, plain = _minimize_loss(data.remove_text_targets(), sample, None)
    if text_prior is None:
        return plain
    text_loss, text = _minimize_loss(data, sample, text_prior)
    advantage = TEXT_LOSS_RATIO * plain_loss + TEXT_LOSS_MARGIN - text_loss
    share = np.float32(compute_sigmoid(np.array(advantage / (MIXING_WIDTH_RATIO * plain_loss + MIN_MIXING_WIDTH))))
    weights = share * text.weights + (1 - share) * plain.weights
    return LinearModel(weights, share * text.offsets + (1 - share) * plain.offsets)


def compute_weight_penalty(sample: CollectionSample) -> float:
    """Return λ for embeddings of length 1."""
    return WEIGHT_PENALTY * sample.variances[1]


def _minimize_loss(data: TrainingSet, sample: CollectionSample, prior: LinearModel | None) -> tuple[float, LinearModel]:
    """Return the penalized loss, omitting the rows whose targets come from the text, and the fitted model."""
    from scipy.optimize import minimize

    text_weights = prior.weights if prior else np.zeros(data.features.table.dim, np.float32)
    penalty, step = compute_weight_penalty(sample), WEIGHT_STEP / sample.variances[1] ** 0.5

    def build_model(parameters: NDArray[np.float64]) -> LinearModel:
        scale = 1 + PRIOR_SCALE_STEP * parameters[-2]
        weights: Floats = (scale * text_weights + step * parameters[:-2]).astype(np.float32)
        return LinearModel(weights, sample.compute_offsets(weights) + np.float32(parameters[-1]))

    def compute_loss_and_gradient(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        deviation, scale_change = step * parameters[:-2], PRIOR_SCALE_STEP * parameters[-2]
        logits, shares = pool_scores(build_model(parameters).score_instances(data.features), data.instance_priors)
        losses, errors = data.compute_losses(logits)
        coefficients = shares * errors[:, None]
        gradient = data.features.sum_instances(coefficients)
        gradient -= np.bincount(sample.instance_kinds, coefficients.sum(axis=0), 2) @ sample.centers
        loss = losses.sum() + penalty * deviation @ deviation + PRIOR_SCALE_PENALTY * scale_change**2
        scale_gradient = PRIOR_SCALE_STEP * (gradient @ text_weights + 2 * PRIOR_SCALE_PENALTY * scale_change)
        weight_gradient = step * (gradient + 2 * penalty * deviation)
        return float(loss), np.append(weight_gradient, [scale_gradient, errors.sum()])

    start = np.zeros(len(text_weights) + 2)
    if prior:
        start[-1] = (prior.offsets - sample.compute_offsets(text_weights))[-1]
    options = {"maxfun": MAX_EVALUATIONS * (1 + data.annotated_count // ROWS_PER_EVALUATION_BUDGET)}
    result = minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    model = build_model(result.x)
    text_losses = data.compute_losses(model.compute_logits(data.features))[0][data.targets != data.is_positive]
    return float(result.fun - text_losses.sum()), model
