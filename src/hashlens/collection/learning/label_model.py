"""The model that gives an item its probability for one label or word."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.learning.features import Features, Floats, pool_scores

type Logits = NDArray[np.float64]

MAX_HASHER_LOGIT = 9.0


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A multiple-instance linear classifier: an item's logit pools `weights . instance + offset` over its instances."""

    weights: Floats  # (dim,)
    offsets: Floats  # (instances,); they include the bias

    def score_instances(self, features: Features) -> Floats:
        return features.score_instances(self.weights) + self.offsets

    def compute_logits(self, features: Features) -> Floats:
        return pool_scores(self.score_instances(features))[0]


@dataclass(frozen=True)
class Stacking:
    """The coefficients that combine the linear model's logit with the hasher's."""

    linear_weight: float = 1.0
    hasher_weight: float = 0.0
    bias: float = 0.0

    def combine(self, linear_logits: Floats, hasher_logits: Floats | float) -> Logits:
        return np.asarray(self.linear_weight * linear_logits + self.hasher_weight * hasher_logits + self.bias, float)


def compute_sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def convert_to_logits(probabilities: Floats) -> Floats:
    """Return the logits of a hasher's probabilities, limited to ±`MAX_HASHER_LOGIT`."""
    floor = np.float32(np.exp(-MAX_HASHER_LOGIT))
    return np.asarray(np.log(probabilities + floor) - np.log((1 - probabilities).clip(min=0) + floor))
