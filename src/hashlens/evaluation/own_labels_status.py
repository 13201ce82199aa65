"""Whether a label's annotations support an estimate of search quality, and whether more annotations would help."""

from collections.abc import Sequence
from enum import StrEnum

from hashlens.evaluation.cross_validation import REFERENCE_ROWS
from hashlens.hashers.arrays import Vectors
from hashlens.hashers.lens.label_groups import compute_concentration

MIN_ANNOTATIONS = 4  # of positives, and of negatives, for any estimate: one per fold
MIN_POSITIVES_FOR_ADVICE = 10
MAX_RANDOM_CONCENTRATION = 4.0  # a random sample averages 1
MAX_MEAN_COSINE = 0.05  # between two annotated rows, estimated as concentration / row count
CRITICAL_Z, MIN_QUANTILE_SHIFT = 3.5, 0.1
GOOD_AVERAGE_PRECISION, MIN_RISING_GAIN = 0.95, 0.02


class EvaluationStatus(StrEnum):
    """The values are documented output of `hashlens evaluate`."""

    GOOD = "good"
    RISING = "rising: label more"
    PLATEAU = "levelling off"
    IMPRECISE = "rough: label more"
    TOO_FEW_POSITIVES = "too few yeses to tell"
    TOO_FEW_NEGATIVES = "too few noes to tell"
    SELECTION_BIASED = "too selective to tell"


CONCLUSIONS = {
    EvaluationStatus.GOOD: "On the annotated images, search is good.",
    EvaluationStatus.RISING: "On the annotated images, quality is still rising: more annotations should help.",
    EvaluationStatus.PLATEAU: "On the annotated images, quality is levelling off. `label suggest` lists doubtful ones.",
    EvaluationStatus.IMPRECISE: "There are too few annotations for precise cross-validation.",
    EvaluationStatus.TOO_FEW_POSITIVES: f"Cross-validation needs a label with at least {MIN_ANNOTATIONS} positives.",
    EvaluationStatus.TOO_FEW_NEGATIVES: f"Cross-validation needs a label with at least {MIN_ANNOTATIONS} negatives.",
    EvaluationStatus.SELECTION_BIASED: "The annotated images are too selective for cross-validation.",
}
BIAS_WARNING = "The annotated images are not a random sample of the collection, so these figures may be too high."
AUDIT_REMINDER = (
    "Annotations that a search selected do not measure quality on the collection. "
    "For a label with no audit, run `hashlens audit DIR LABEL`."
)


def is_skewed(directions: Vectors) -> bool:
    """Return whether unit vectors, centered on the collection's mean, are more concentrated than a random sample."""
    return compute_concentration(directions) > MAX_RANDOM_CONCENTRATION


def has_inflated_scores(quantiles: Vectors) -> bool:
    """Return whether annotated rows score significantly higher than random rows, by a Mann-Whitney test."""
    standard_error = ((1 / len(quantiles) + 1 / REFERENCE_ROWS) / 12) ** 0.5
    return float(quantiles.mean()) - 0.5 > max(CRITICAL_Z * standard_error, MIN_QUANTILE_SHIFT)


def check_annotations(positive_count: int, negative_count: int, directions: Vectors) -> EvaluationStatus | None:
    """Return the reason why a label has no valid estimate, if any. `directions` are those of its annotated rows."""
    if positive_count < MIN_ANNOTATIONS:
        return EvaluationStatus.TOO_FEW_POSITIVES
    if is_skewed(directions) and compute_concentration(directions) > MAX_MEAN_COSINE * len(directions):
        return EvaluationStatus.SELECTION_BIASED
    return EvaluationStatus.TOO_FEW_NEGATIVES if negative_count < MIN_ANNOTATIONS else None


def classify_learning_curve(curve: Sequence[float], positive_count: int) -> EvaluationStatus:
    """Return the status for the last step of `curve`, which doubled the annotations."""
    if positive_count < MIN_POSITIVES_FOR_ADVICE:
        return EvaluationStatus.IMPRECISE
    if curve[-1] >= GOOD_AVERAGE_PRECISION:
        return EvaluationStatus.GOOD
    return EvaluationStatus.RISING if curve[-1] - curve[-2] >= MIN_RISING_GAIN else EvaluationStatus.PLATEAU
