"""Platt scaling for many labels at once, with a Gaussian prior for the labels that have few examples."""

import numpy as np
from scipy.special import expit

from hashlens.hashers.arrays import Mask, Vectors

PRIOR_THRESHOLD = 0.4  # the score whose probability is 0.5 under the prior
PRIOR_MEAN = 10 * np.array([1, -PRIOR_THRESHOLD])  # slope and intercept
PRIOR_PRECISION = np.diag([1 / 4.0**2, 1 / 2.0**2])
NEWTON_ITERATIONS = 8


def fit_sigmoids(scores: Vectors, targets: Mask | Vectors, weights: Vectors) -> Vectors:
    """Return slopes and intercepts, (2, labels). The held-out `scores`, `targets` and `weights` are (rows, labels)."""
    parameters = np.tile(PRIOR_MEAN, (scores.shape[1], 1))
    for _ in range(NEWTON_ITERATIONS):
        slopes, intercepts = parameters.T.astype(np.float32)
        probabilities = expit(scores * slopes + intercepts)
        errors, variances = weights * (probabilities - targets), weights * probabilities * (1 - probabilities)
        cross_terms = variances * scores
        gradient = np.column_stack([np.einsum("ij,ij->j", errors, scores), errors.sum(axis=0)])
        moments = [np.einsum("ij,ij->j", cross_terms, scores), *[cross_terms.sum(axis=0)] * 2, variances.sum(axis=0)]
        hessian = np.column_stack(moments).reshape(-1, 2, 2) + PRIOR_PRECISION
        step = np.linalg.solve(hessian, (gradient + (parameters - PRIOR_MEAN) @ PRIOR_PRECISION)[..., None])[..., 0]
        parameters -= step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 2, 1)  # a full step can overshoot
        parameters[:, 0] = np.maximum(parameters[:, 0], 1)  # the probability must increase with the score
    return parameters.T.astype(np.float32)
