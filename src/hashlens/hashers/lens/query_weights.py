"""The weights that a query by example puts on label probabilities, relative to a weight of 1 on feature cosine."""

import numpy as np

from hashlens.hashers.arrays import Indices, Vectors

MIN_FEATURE_WEIGHT, FEATURE_WEIGHT_SLOPE = 0.05, 2.5


def append_no_label_column(probabilities: Vectors) -> Vectors:
    """Return `probabilities` and that of no label. Two rows' dot product is the probability of the same class."""
    return np.column_stack([probabilities, np.maximum(1 - probabilities.sum(axis=1), 0)])


def compute_example_weights(probabilities: Vectors, unseen_label_probability: float) -> Vectors:
    """Return weights on `append_no_label_column`. They shrink with the probability that no label fits the example."""
    extended = append_no_label_column(probabilities)
    feature_weights = MIN_FEATURE_WEIGHT + FEATURE_WEIGHT_SLOPE * (extended[:, -1:] + unseen_label_probability)
    return np.asarray(extended / feature_weights)


def estimate_unseen_label_probability(positive_counts: Indices) -> float:
    """Return the Good-Turing probability that the next positive annotation has a new label."""
    return float(((positive_counts == 1).sum() + 1) / (positive_counts.sum() + 1))
