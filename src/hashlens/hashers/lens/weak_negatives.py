"""Weak negatives: tags that a label file omits. They are positive-unlabelled data (Elkan and Noto, KDD 2008).

A true positive is assumed to be omitted with probability c. If the held-out probability that a cell is listed is p, an
omitted cell is positive with probability c / (1 - c) · p / (1 - p). That replaces 0 as the cell's regression target.
"""

import numpy as np

from hashlens.hashers.arrays import Mask, Vectors

OMISSION_RATE = 0.2  # c


def estimate_omitted_positives(held_out: Vectors, sigmoids: Vectors, is_weak: Mask) -> Vectors:
    """Return the posterior probability of a positive in each weak cell, and 0 in the other cells."""
    log_posterior = held_out * sigmoids[0] + sigmoids[1] + np.log(OMISSION_RATE / (1 - OMISSION_RATE))
    return np.asarray(is_weak * np.exp(np.minimum(log_posterior, 0)), np.float32)
