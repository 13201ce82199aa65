"""Exclusive classes: a softmax over regression scores and PPCA log-likelihoods, scaled by 1 - P(novel class)."""

from typing import NamedTuple

import numpy as np

from hashlens.hashers.arrays import Indices, Vectors, sample_rows
from hashlens.hashers.labels import NEGATIVE, POSITIVE, UNKNOWN, LabelMatrix, Labels
from hashlens.hashers.lens.anchor_graph import AnchorEdges
from hashlens.hashers.lens.class_ppca import ClassPPCA, fit_class_ppca
from hashlens.hashers.lens.kernel import (
    MAX_LANDMARKS,
    Hyperparameters,
    KernelInputs,
    KernelRegressor,
    NystromBasis,
    sample_balanced_rows,
)
from hashlens.hashers.lens.novelty import NoveltyDetector, fit_novelty_detector
from hashlens.hashers.lens.query_weights import estimate_unseen_label_probability
from hashlens.hashers.lens.ridge import RidgeSolver
from hashlens.hashers.lens.temperature_scaling import compute_softmax, fit_ensemble_weights, fit_logit_scale
from hashlens.hashers.lens.tuning import MAX_TUNING_ROWS, tune_hyperparameters
from hashlens.hashers.lens.weak_negatives import OMISSION_RATE

MIN_POSITIVES = 10
MAX_PSEUDO_LABELLED_ROWS = 20_000
MAX_CALIBRATION_ROWS = 3000
TUNING_CLASS_BATCH = 20  # tuning samples this many classes at a time, so that each class has several rows


class MulticlassClassifier(NamedTuple):
    regressor: KernelRegressor  # one output for each of `columns`, and optionally a last one for "other"
    ppca: ClassPPCA
    novelty: NoveltyDetector
    columns: Indices  # the labels that have a positive
    label_count: int
    regressor_weight: float
    ppca_weight: float
    unseen_label_probability: float  # that a query is of an unlabelled class which `novelty` does not detect

    def predict_proba(self, features: Vectors, edges: AnchorEdges) -> Vectors:
        scores, log_likelihoods = self.regressor.predict_scores(features, edges), self.ppca.score_classes(features)
        probabilities = compute_softmax(self.regressor_weight * scores + self.ppca_weight * log_likelihoods)
        return self.scatter_columns(probabilities * (1 - self.novelty.predict_proba(edges)[:, None]))

    def scatter_columns(self, outputs: Vectors) -> Vectors:
        """Return (rows, label_count) probabilities, from one column per output of the regressor."""
        probabilities = np.zeros((len(outputs), self.label_count), np.float32)
        probabilities[:, self.columns] = outputs[:, : len(self.columns)]
        return probabilities


def can_fit_multiclass(labels: Labels) -> bool:
    """Return whether a softmax can be calibrated. That needs two classes, and at most half the positives singletons."""
    counts = (labels.matrix == POSITIVE).sum(axis=0)
    has_enough_positives = counts.sum() >= max(MIN_POSITIVES, 2 * (counts == 1).sum())
    return bool(labels.exclusive and has_enough_positives and (counts > 1).sum() >= 2)


def fit_multiclass(
    inputs: KernelInputs, labels: Labels, rng: np.random.Generator
) -> tuple[MulticlassClassifier, Vectors]:
    """Return the classifier, and the labelled rows' leave-one-out probabilities."""
    is_positive = labels.matrix == POSITIVE
    columns, has_class = np.flatnonzero(is_positive.any(axis=0)), is_positive.any(axis=1)
    rows, y = labels.rows[has_class], columns.searchsorted(is_positive.argmax(axis=1)[has_class])
    counts = np.bincount(y, minlength=len(columns))

    hyperparameters = _tune_on_sample(inputs, rows, y, rng)
    landmarks = sample_balanced_rows(labels.matrix, MAX_LANDMARKS, rng)
    basis = NystromBasis(inputs, labels.rows[landmarks], hyperparameters)
    is_weak = labels.get_weak_mask()
    landmark_labels = np.where(is_weak, UNKNOWN, labels.matrix)[np.ix_(landmarks, columns)]
    regressor, held_out = fit_regressor(basis, landmark_labels, rows, y)
    calibration = sample_rows(np.arange(len(rows)), MAX_CALIBRATION_ROWS, rng)
    logit_scale, _ = fit_logit_scale(held_out[calibration], y[calibration])

    sample = sample_rows(np.arange(len(inputs.features)), MAX_PSEUDO_LABELLED_ROWS, rng)
    scores = inputs.predict_scores(regressor, sample)
    class_sizes = np.bincount(scores.argmax(axis=1), minlength=len(columns)) + 1
    detector = fit_novelty_detector(inputs, rows, (class_sizes / counts).astype(np.float32)[y], counts[y] == 1)
    novelty = detector.predict_proba(inputs.edges)

    if not has_class.all():  # a row with only negatives is trained as its most probable class, given them
        negative_rows, cells = labels.rows[~has_class], np.ix_(~has_class, columns)
        likelihoods = np.where(is_weak[cells], np.float32(OMISSION_RATE), labels.matrix[cells] != NEGATIVE)
        probabilities = compute_softmax(logit_scale * inputs.predict_scores(regressor, negative_rows))
        y, annotated_y = np.empty(len(has_class), np.intp), y
        y[has_class], y[~has_class] = annotated_y, _impute_classes(probabilities * likelihoods, novelty[negative_rows])
        regressor, held_out = fit_regressor(basis, landmark_labels, labels.rows, y)
        scores = inputs.predict_scores(regressor, sample)

    is_pseudo_labelled = (novelty[sample] < 0.5) & ~np.isin(sample, labels.rows)
    members = inputs.features[np.concatenate([labels.rows, sample[is_pseudo_labelled]])]
    ppca = fit_class_ppca(members, np.concatenate([y, scores[is_pseudo_labelled].argmax(axis=1)]), scores.shape[1])
    calibration = sample_rows(np.arange(len(sample)), MAX_CALIBRATION_ROWS, rng)
    log_likelihoods = ppca.score_classes(inputs.features[sample[calibration]])
    weight, ppca_weight = fit_ensemble_weights(logit_scale * scores[calibration], log_likelihoods)

    unseen = estimate_unseen_label_probability(counts) + float(novelty.mean()) / 2  # about half goes undetected
    classifier = MulticlassClassifier(
        regressor, ppca, detector, columns, len(labels.classes), weight * logit_scale, ppca_weight, unseen
    )
    held_out *= logit_scale
    return classifier, classifier.scatter_columns(compute_softmax(held_out))


def fit_regressor(
    basis: NystromBasis, landmark_labels: LabelMatrix, rows: Indices, y: Indices
) -> tuple[KernelRegressor, Vectors]:
    """Return the regression on one-hot `y`, and its leave-one-out scores."""
    class_count = max(landmark_labels.shape[1], int(y.max()) + 1)
    padded = np.pad(landmark_labels, ((0, 0), (0, class_count - landmark_labels.shape[1])), constant_values=UNKNOWN)
    design = basis.compute_design_matrix(rows)
    solver = RidgeSolver(design, basis.hyperparameters.noise + basis.compute_residual_variance(rows, design))
    coefficients, held_out = solver.fit(_to_one_hot(y, class_count))
    return basis.build_regressor(coefficients, padded), held_out


def _tune_on_sample(inputs: KernelInputs, rows: Indices, y: Indices, rng: np.random.Generator) -> Hyperparameters:
    batch_indices = rng.permutation(y.max() + 1)[y] // TUNING_CLASS_BATCH
    sample = np.argsort(batch_indices + rng.random(len(rows)))[:MAX_TUNING_ROWS]
    classes, y = np.unique(y[sample], return_inverse=True)
    targets, weights = _to_one_hot(y, len(classes)), np.ones(len(sample), np.float32)
    return tune_hyperparameters(inputs, rows[sample], targets, weights, lambda scores: fit_logit_scale(scores, y)[1])


def _to_one_hot(y: Indices, class_count: int) -> Vectors:
    return np.asarray(y[:, None] == np.arange(class_count), np.float32)


def _impute_classes(probabilities: Vectors, novelty: Vectors) -> Indices:
    """Return each row's most probable class or, if none is probable, the extra class "other"."""
    return np.asarray(
        np.column_stack([probabilities * (1 - novelty[:, None]), np.maximum(novelty, 0.1)]).argmax(axis=1)
    )
