"""The one source of an item's probability for a label or word."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hashlens.collection.learning.features import Features, Floats
from hashlens.collection.learning.label_model import LinearModel, Logits, Stacking, compute_sigmoid, convert_to_logits
from hashlens.collection.learning.row_sets import NO_ROWS, is_member, merge_rows
from hashlens.collection.storage.embeddings import Rows
from hashlens.collection.storage.label_state import AnnotatedRows

if TYPE_CHECKING:
    from hashlens.collection.learning.generation import Generation

# An annotation shifts the logit by this much, so that predictions still order the items that are annotated alike.
ANNOTATION_LOGIT = 100.0
MAX_PREDICTED_LOGIT = 40.0
MAX_PREDICTED_PROBABILITY = 0.999  # only an annotation gives 1
NO_ANNOTATIONS = AnnotatedRows(NO_ROWS, NO_ROWS, NO_ROWS, NO_ROWS, NO_ROWS, NO_ROWS, {}, NO_ROWS)


@dataclass(frozen=True, eq=False)
class Predictor:
    word: str
    linear: LinearModel
    stacking: Stacking = Stacking()  # noqa: RUF009 - it is immutable
    annotated: AnnotatedRows = NO_ANNOTATIONS
    generation: Generation | None = None  # set if `stacking` uses its hasher
    text_prior: LinearModel | None = None  # what `linear` started from

    def predict_logits(self, features: Features) -> Logits:
        """Return the model's logits, whatever the rows' own annotations."""
        logits = self.stacking.combine(self.linear.compute_logits(features), self._predict_hasher_logits(features))
        return logits.clip(-MAX_PREDICTED_LOGIT, MAX_PREDICTED_LOGIT)

    def compute_logits(self, features: Features) -> Logits:
        """Return the logits, in which an annotation outranks any prediction."""
        return self.predict_logits(features) + ANNOTATION_LOGIT * self.get_annotation_signs(features.rows)

    def get_annotation_signs(self, rows: Rows) -> Logits:
        """Return 1 for a positive, -1 for an explicit or implied negative, and 0 for any other row."""
        is_negative = is_member(rows, self.annotated.negatives) | is_member(rows, self.annotated.implied_negatives)
        return is_member(rows, self.annotated.positives).astype(np.float64) - is_negative

    def _predict_hasher_logits(self, features: Features) -> Floats | float:
        if self.generation is None or (column := self.generation.find_column(self.word)) is None:
            return 0.0
        return convert_to_logits(self.generation.predict_probabilities(features)[:, column])


def list_annotated_rows(annotated: AnnotatedRows) -> Rows:
    """Return the ascending rows that are positives, or explicit or implied negatives."""
    return merge_rows(annotated.positives, annotated.negatives, annotated.implied_negatives)


def convert_to_probabilities(logits: Logits) -> Logits:
    """Return the reported probabilities: exactly 1 or 0 only where annotations decide."""
    probabilities = np.minimum(compute_sigmoid(logits), MAX_PREDICTED_PROBABILITY)
    return np.where(np.abs(logits) > ANNOTATION_LOGIT / 2, logits > 0, probabilities)


def check_probability(value: float, name: str) -> float:
    if not isinstance(value, int | float | np.floating) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, got {value!r}.")
    return float(value)
