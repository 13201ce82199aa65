"""Cross-validation on a collection's annotations. A held-out row stays in training as an unlabelled row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hashlens.hashers import POSITIVE, UNKNOWN, Hasher, Labels, LensHash, make_hasher
from hashlens.hashers.arrays import Indices, Vectors, sample_rows
from hashlens.hashers.distances import all_distances
from hashlens.metrics import Floats, average_precision
from hashlens.progress import Progress

FOLD_COUNT = 4
CURVE_STRIDES = (4, 2, 1)  # each point of the learning curve keeps every nth training annotation
MAX_QUERIES = 25  # per label and fold
MAX_DATABASE_ROWS = 5000
REFERENCE_ROWS = 1000


class HeldOutResults(NamedTuple):
    training_sizes: list[int]  # labelled rows per fit, at each point of the learning curve
    probabilities: Vectors  # (points, labelled rows, labels), from LensHash
    # (labelled rows, labels): the fraction of the rows that were unlabelled in the fit that get a lower probability.
    # It is uniform on [0, 1] if the labelled rows are a random sample.
    quantiles: Vectors
    example_maps: dict[str, dict[int, float]]  # per method and label column; absent if no fold had two positives


def cross_validate(X: Vectors, labels: Labels, methods: Sequence[str], bits: int, progress: Progress) -> HeldOutResults:
    order, probabilities = (
        _order_by_rarest_label(labels),
        np.zeros((len(CURVE_STRIDES), *labels.matrix.shape), np.float32),
    )
    quantiles = np.zeros(labels.matrix.shape, np.float32)
    precisions: dict[str, dict[int, list[float]]] = {method: {} for method in methods}
    for fold in range(FOLD_COUNT):
        progress("Evaluating", fold, FOLD_COUNT)
        test, train = np.sort(order[fold::FOLD_COUNT]), np.delete(order, slice(fold, None, FOLD_COUNT))
        training_sets = [labels.select_rows(np.sort(train[fold % stride :: stride])) for stride in CURVE_STRIDES]
        for point, training_set in enumerate(training_sets):
            lens = LensHash(bits, random_state=fold).fit(X, training_set)
            probabilities[point, test] = lens.predict_proba(X[labels.rows[test]])
        reference = sample_rows(
            np.delete(np.arange(len(X)), labels.rows[train]), REFERENCE_ROWS, np.random.default_rng(fold)
        )
        quantiles[test] = _compute_quantiles(probabilities[-1, test], lens.predict_proba(X[reference]))
        database = labels.select_rows(sample_rows(test, MAX_DATABASE_ROWS, np.random.default_rng(fold)))
        for method in methods:
            hasher = lens if method == "lens" else make_hasher(method, bits, fold).fit(X, training_sets[-1])
            for column, values in _evaluate_example_queries(hasher, X[database.rows], database):
                precisions[method].setdefault(column, []).extend(values)
    maps = {name: {k: float(np.mean(values)) for k, values in precisions[name].items()} for name in methods}
    return HeldOutResults([len(training_set.rows) for training_set in training_sets], probabilities, quantiles, maps)


def _compute_quantiles(values: Vectors, reference: Vectors) -> Vectors:
    """Return the midrank of each value in the same column of `reference`, as a fraction."""
    ranks = [
        column.searchsorted(queries, "left") + column.searchsorted(queries, "right")
        for column, queries in zip(np.sort(reference.T), values.T, strict=True)
    ]
    return np.asarray(np.transpose(ranks) / (2 * len(reference)), np.float32)


def _order_by_rarest_label(labels: Labels) -> Indices:
    """Return an order of the labelled rows in which every stride is a stratified sample."""
    is_positive = labels.matrix == POSITIVE
    rarest = is_positive[:, np.argsort(is_positive.sum(axis=0), kind="stable")].argmax(axis=1)
    return np.lexsort([np.random.default_rng(0).random(len(is_positive)), rarest, is_positive.any(axis=1)])


def _evaluate_example_queries(hasher: Hasher, X: Vectors, labels: Labels) -> Iterator[tuple[int, Floats]]:
    """Yield each label's column, and the average precisions of its positives as queries on its other annotated rows."""
    codes = hasher.transform(X)
    for column, cells in enumerate(labels.matrix.T):
        annotated = np.flatnonzero(cells != UNKNOWN)
        relevant = cells[annotated] == POSITIVE
        if 1 < relevant.sum() < len(annotated):
            queries = sample_rows(np.flatnonzero(relevant), MAX_QUERIES, np.random.default_rng(column))
            distances = all_distances(hasher.query(X[annotated[queries]]), codes[annotated], hasher.code_bits_)
            is_other = queries[:, None] != np.arange(len(annotated))
            inputs = (
                np.broadcast_to(a, is_other.shape)[is_other].reshape(len(queries), -1) for a in (distances, relevant)
            )
            yield column, average_precision(*inputs)
