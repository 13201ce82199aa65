"""Small data sets in the format that the studies read."""

import numpy as np
from sklearn.datasets import load_digits

TAGS = np.array(["sky", "<b>sea</b>", "=1+1", "$x^$"])


def write_datasets(directory):
    """Write digits.npz, with classes, and tagged.npz, and return `directory`."""
    X, y = load_digits(return_X_y=True)
    np.savez(directory / "digits.npz", X=X[:200], y=y[:200])
    rng = np.random.default_rng(0)
    tags = rng.random((200, 4)) < 0.5
    X = tags @ rng.normal(size=(4, 16)) + rng.normal(size=(200, 16)) / 2
    np.savez(directory / "tagged.npz", X=X, tags=[";".join(TAGS[row]) for row in tags])
    return directory
