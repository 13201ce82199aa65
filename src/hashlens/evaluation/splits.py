"""One run's random split into queries, labelled rows and unlabelled rows. Queries are excluded from training."""

from typing import Any, NamedTuple

import numpy as np

from hashlens.evaluation.datasets import Dataset
from hashlens.hashers import Labels
from hashlens.hashers.arrays import Indices, Mask, Vectors, sample_rows

QUERY_COUNT = 1000
NEAREST_COUNT = 20
UNSEEN_CLASS_FRACTION = 0.3

# Relevance criteria
SAME_CLASS = "same class"
BOTH_TAGS = "has both tags"
NEAREST_WITH_BOTH_TAGS = f"has both tags, and is among the {NEAREST_COUNT} closest that do"


class Split(NamedTuple):
    X: Vectors  # both the training set and the database
    labels: Labels  # for a semi-supervised method
    all_labels: Labels  # for a fully supervised method
    queries: Vectors
    keywords: list[list[Any]] | None
    relevant: dict[str, Mask]  # (queries, rows) for each relevance criterion
    seed: int


def split_by_class(
    data: Dataset, seed: int, labelled_count: int, *, keywords: bool = False, unseen: bool = False
) -> Split:
    """Return a split in which a query's class is relevant. With `keywords`, the query also names that class.

    With `unseen`, some classes have no labels, and the queries come from those.
    """
    rng, y = np.random.default_rng(seed), data.ground_truth.argmax(axis=1)
    is_queried = is_seen = np.ones(len(data.classes), bool)
    if unseen:
        is_queried = rng.permutation(len(data.classes)) < max(round(UNSEEN_CLASS_FRACTION * len(data.classes)), 1)
        is_seen = ~is_queried
    queries, rows = _sample_queries(is_queried[y], rng)
    seen_rows = np.flatnonzero(is_seen[y[rows]])
    matrix = data.ground_truth[rows[seen_rows]][:, is_seen].astype(np.int8)
    all_labels = Labels(seen_rows, matrix, data.classes[is_seen], exclusive=True)
    labels = all_labels.sample_rows(min(labelled_count, len(seen_rows) // 2), rng)
    words = data.classes[y[queries], None].tolist() if keywords else None
    relevant = {SAME_CLASS: y[queries, None] == y[rows]}
    return Split(data.X[rows], labels, all_labels, data.X[queries], words, relevant, seed)


def split_by_tags(data: Dataset, seed: int, labelled_count: int) -> Split:
    """Return a split in which each query is an image with two of its tags, sampled at random."""
    rng, has_two_tags = np.random.default_rng(seed), data.ground_truth.sum(axis=1) >= 2
    if has_two_tags.sum() < 4:
        raise ValueError(f"{data.name} needs at least 4 rows with two of its most frequent tags, to use as queries.")
    queries, rows = _sample_queries(has_two_tags, rng)
    X, tags = data.X[rows], data.ground_truth[rows]
    pairs = np.array([rng.choice(np.flatnonzero(row), 2, replace=False) for row in data.ground_truth[queries]])
    has_both = tags.T[pairs].all(axis=1)
    is_nearest = np.zeros_like(has_both)
    for query, vector in enumerate(data.X[queries]):
        candidates = np.flatnonzero(has_both[query])
        is_nearest[query, candidates[np.linalg.norm(X[candidates] - vector, axis=1).argsort()[:NEAREST_COUNT]]] = True
    all_labels = Labels(np.arange(len(X)), tags.astype(np.int8), data.classes, exclusive=False)
    labels = all_labels.sample_rows(min(labelled_count, len(X) // 2), rng)
    relevant = {NEAREST_WITH_BOTH_TAGS: is_nearest, BOTH_TAGS: has_both}
    return Split(X, labels, all_labels, data.X[queries], data.classes[pairs].tolist(), relevant, seed)


def _sample_queries(is_eligible: Mask, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Return the queries and the other rows. Queries are at most half of the eligible rows and a quarter of all."""
    count = min(QUERY_COUNT, int(is_eligible.sum()) // 2, len(is_eligible) // 4)
    queries = sample_rows(np.flatnonzero(is_eligible), count, rng)
    return queries, np.delete(np.arange(len(is_eligible)), queries)
