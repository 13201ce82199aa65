"""Synthetic vectors with known labels, and a hasher's mAP on them."""

import numpy as np

from hashlens.hashers import LensHash
from hashlens.hashers.distances import all_distances
from hashlens.metrics import mean_average_precision


def make_clusters(row_count=900, class_count=6, separation=1.0, nuisance=0.0, class_priors=None, seed=0):
    """Return vectors and classes. `nuisance` scales a class-independent variation that misleads cosine search."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(class_count, row_count, p=class_priors)
    X = separation * rng.normal(size=(class_count, 32))[classes] + rng.normal(size=(row_count, 32))
    X[:, :3] += nuisance * rng.normal(size=(row_count, 3))
    return X.astype(np.float32), classes


def make_tagged_rows(row_count=900, tag_count=4, seed=0):
    """Return vectors and tags. Each tag is independently present with probability 0.3, and adds its own direction."""
    rng = np.random.default_rng(seed)
    tags = rng.random((row_count, tag_count)) < 0.3
    return (tags @ rng.normal(size=(tag_count, 32)) + rng.normal(size=(row_count, 32))).astype(np.float32), tags


def mask_labels(labels, rows):
    """Return a `y` that has `labels` (classes or a matrix) at `rows`, and -1 elsewhere."""
    y = np.full(labels.shape, -1)
    y[rows] = labels[rows]
    return y


def fit_lens(X, y=None, n_bits=128):
    return LensHash(n_bits, random_state=0).fit(X, y)


def compute_map(hasher, query, X, relevant):
    return mean_average_precision(all_distances(query, hasher.transform(X), hasher.code_bits_), relevant)
