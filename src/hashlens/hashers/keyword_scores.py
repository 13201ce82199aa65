"""The score of a keyword, on the scale of a cosine similarity."""

import numpy as np

from hashlens.hashers.arrays import Vectors

KEYWORD_WEIGHT = 0.42
PROBABILITY_FLOOR = 0.05  # probabilities below it get nearly equal scores


def compute_keyword_scores(probabilities: Vectors) -> Vectors:
    """Return weighted log probabilities, so that a sum over keywords is their conjunction. The range is 1.3 wide."""
    return np.asarray(KEYWORD_WEIGHT * np.log(probabilities + PROBABILITY_FLOOR))
