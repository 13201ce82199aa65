"""Search quality for a collection's own labels: audit estimates, and cross-validation on the annotations."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import betaincinv

from hashlens.collection import Collection, RecallEstimate
from hashlens.evaluation import own_labels_status as statuses
from hashlens.evaluation.cross_validation import HeldOutResults, cross_validate
from hashlens.evaluation.own_labels_status import EvaluationStatus
from hashlens.hashers import NEGATIVE, POSITIVE, UNKNOWN, Labels, make_hasher
from hashlens.hashers.arrays import Vectors, sample_rows
from hashlens.hashers.lens.pca_features import fit_pca
from hashlens.linalg import normalize_rows
from hashlens.metrics import average_precision
from hashlens.progress import Progress, ignore_progress

DEFAULT_METHODS = ("lens", "bbshr", "itq")
DEFAULT_BITS = 256
MAX_UNLABELLED_ROWS = 10_000  # fewer than in training, since an evaluation makes 20 or more fits
BIAS_TEST_DIMENSIONS = 64


@dataclass(frozen=True)
class LabelQuality:
    """One label's results. The cross-validated metrics describe the annotated rows; if absent, `verdict` says why."""

    label: str
    positive_count: int
    negative_count: int
    verdict: EvaluationStatus
    average_precision: float | None = None  # of a keyword search. A random ranking gives the fraction of positives
    interval: list[float] | None = None  # its 90% interval
    curve: list[float] = field(default_factory=list)  # the average precision at each of `Evaluation.sizes`
    precision: float | None = None  # at a probability of 0.5; None if no row reaches it
    recall: float | None = None
    example_maps: dict[str, float] = field(default_factory=dict)  # each method's mAP by example, best first
    audit: RecallEstimate | None = None  # the only field that estimates quality on the whole collection


@dataclass(frozen=True)
class Evaluation:
    """`curve` and `example_maps` are means over the labels that have metrics."""

    labels: list[LabelQuality]  # in descending order of positives
    verdict: EvaluationStatus
    bits: int
    sizes: list[int] = field(default_factory=list)
    curve: list[float] = field(default_factory=list)
    example_maps: dict[str, float] = field(default_factory=dict)
    skewed: bool = False  # the labelled rows fail a test for being a random sample


def evaluate(
    collection: Collection, methods: Sequence[str] = (), *, progress: Progress = ignore_progress
) -> Evaluation:
    """Return each label's audit estimate and four-fold cross-validation results. The collection is not modified.

    `methods` are compared at the collection's code length; by default its own method, LensHash, BBSHR and ITQ.
    """
    if not collection.labels():
        raise ValueError("Nothing has been labelled yet, so there is nothing to evaluate. See `hashlens label add`.")
    info = collection.info()
    methods, bits = list(dict.fromkeys(methods or (info.method, *DEFAULT_METHODS))), info.bits or DEFAULT_BITS
    for method in methods:  # rejects an unknown name before any fit
        make_hasher(method, bits)
    X, labels = _subsample_unlabelled_rows(*collection.training_set())
    directions = normalize_rows(fit_pca(X, BIAS_TEST_DIMENSIONS, np.random.default_rng(0)).transform(X))
    directions, is_known = directions[labels.rows] - directions.mean(axis=0), labels.matrix != UNKNOWN

    counts = np.transpose([(labels.matrix == value).sum(axis=0) for value in (POSITIVE, NEGATIVE)]).tolist()
    column_statuses = {
        column: statuses.check_annotations(counts[column][0], counts[column][1], directions[is_known[:, column]])
        for column in sorted(range(len(counts)), key=lambda column: -counts[column][0])
    }
    held_out = cross_validate(X, labels, methods, bits, progress) if None in column_statuses.values() else None
    qualities, measured = [], {}
    for column, status in column_statuses.items():
        name = str(labels.classes[column])
        quality = LabelQuality(
            name,
            counts[column][0],
            counts[column][1],
            status or EvaluationStatus.SELECTION_BIASED,
            audit=collection.estimate_recall(name),
        )
        if held_out and not (status or statuses.has_inflated_scores(held_out.quantiles[is_known[:, column], column])):
            quality = measured[column] = _add_metrics(quality, held_out, labels, column)
        qualities.append(quality)
    if not (held_out and measured):
        return Evaluation(qualities, qualities[0].verdict if qualities else EvaluationStatus.TOO_FEW_POSITIVES, bits)

    curve = np.mean([quality.curve for quality in measured.values()], axis=0).tolist()
    maps = [quality.example_maps for quality in measured.values() if quality.example_maps]
    return Evaluation(
        qualities,
        statuses.classify_learning_curve(curve, sum(quality.positive_count for quality in measured.values())),
        bits,
        held_out.training_sizes,
        curve,
        _sort_by_value({method: float(np.mean([values[method] for values in maps])) for method in methods if maps}),
        statuses.is_skewed(directions[is_known[:, list(measured)].any(axis=1)]),
    )


def describe_conclusions(evaluation: Evaluation) -> list[str]:
    """Return the overall status and any warnings, as sentences."""
    lacks_audit = any(quality.audit is None for quality in evaluation.labels)
    warnings = [statuses.BIAS_WARNING] * evaluation.skewed + [statuses.AUDIT_REMINDER] * lacks_audit
    return [statuses.CONCLUSIONS[evaluation.verdict], *warnings]


def _subsample_unlabelled_rows(X: Vectors, labels: Labels) -> tuple[Vectors, Labels]:
    unlabelled = sample_rows(np.delete(np.arange(len(X)), labels.rows), MAX_UNLABELLED_ROWS, np.random.default_rng(0))
    rows = np.union1d(labels.rows, unlabelled)
    return X[rows], replace(labels, rows=rows.searchsorted(labels.rows))


def _add_metrics(quality: LabelQuality, held_out: HeldOutResults, labels: Labels, column: int) -> LabelQuality:
    is_known = labels.matrix[:, column] != UNKNOWN
    probabilities, is_positive = (
        held_out.probabilities[:, is_known, column],
        labels.matrix[is_known, column] == POSITIVE,
    )
    curve = average_precision(-probabilities, np.broadcast_to(is_positive, probabilities.shape)).clip(0, 1).tolist()
    is_predicted = probabilities[-1] >= 0.5
    successes = curve[-1] * quality.positive_count  # a Jeffreys interval, as for a proportion of the positives
    low, high = betaincinv(successes + 0.5, quality.positive_count - successes + 0.5, [0.05, 0.95]).tolist()
    return replace(
        quality,
        verdict=statuses.classify_learning_curve(curve, quality.positive_count),
        average_precision=curve[-1],
        interval=[min(low, curve[-1]), max(high, curve[-1])],
        curve=curve,
        precision=float(is_positive[is_predicted].mean()) if is_predicted.any() else None,
        recall=float(is_predicted[is_positive].mean()),
        example_maps=_sort_by_value(
            {name: maps[column] for name, maps in held_out.example_maps.items() if column in maps}
        ),
    )


def _sort_by_value(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda item: -round(item[1], 6)))
