"""The score of a row for one group of examples and the keyword conditions, and the sources of rows that score high.

With d the distance to the examples and D the typical distance:

    examples alone     1 - d, with d adjusted by the hasher's predicted labels
    keywords alone     the logit that all conditions hold
    both               -d / D + the sum of the conditions' keyword scores
"""

import numpy as np

from hashlens import hashers
from hashlens.collection.learning.features import Features, Floats
from hashlens.collection.learning.label_model import Logits, compute_sigmoid
from hashlens.collection.learning.predictor import ANNOTATION_LOGIT
from hashlens.collection.learning.row_sets import is_member, merge_rows
from hashlens.collection.retrieval.candidates import (
    CandidateSource,
    SearchScope,
    make_hasher_source,
    make_linear_sources,
)
from hashlens.collection.retrieval.conditions import Conditions, conjoin_logits
from hashlens.collection.retrieval.predictors import PredictorFactory
from hashlens.collection.retrieval.similarity import ExampleGroup, LabelAffinity
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows
from hashlens.linalg import normalize_rows

UNLIKE_WEIGHT = 0.6
FAR_DISTANCE_SLOPE = 0.1
KEYWORD_SHARPNESS = 2.0  # beside an example a keyword acts as a filter, even if its logits are small
LOGITS_PER_DISTANCE = 10.0  # converts a typical distance to the scale of a keyword's logit
# The weights of the keywords' direction beside the examples', one candidate source each.
KEYWORD_DIRECTION_WEIGHTS = (0.5, 1.5)
MAX_REQUIRED_ROWS = 512


class Scorer:
    def __init__(
        self,
        factory: PredictorFactory,
        conditions: Conditions,
        like: ExampleGroup | None,
        unlike: list[ExampleGroup],
        ignore_labels: bool,
    ) -> None:
        self._table, self._conditions, self._like, self._unlike = factory.table, conditions, like, unlike
        self._annotated_matches = conditions.find_annotated_matches()
        self._annotated_row_sets = [self._annotated_matches]  # these may score high whatever their codes
        if not np.array_equal(positives := conditions.find_positives(), self._annotated_matches):
            self._annotated_row_sets.append(positives)
        self._affinity = _make_affinity(factory, conditions, like) if like and not ignore_labels else None

    def compute_scores(self, features: Features) -> Logits:
        if not len(features.rows):
            return np.empty(0)
        # Beside other terms, only a distance to an unlike example that is below the typical one has an effect.
        unlikeness = [1 - group.compute_distances(features) / group.mean_distance for group in self._unlike]
        penalties = UNLIKE_WEIGHT * np.max(unlikeness, axis=0).astype(float) if unlikeness else np.zeros(1)
        if self._like is None and not self._conditions:
            return -penalties
        penalties = penalties.clip(min=0)
        logits = self._conditions.compute_logits(features)
        if self._like is None:
            bonus = 2 * ANNOTATION_LOGIT * is_member(features.rows, self._annotated_matches)
            return np.asarray(conjoin_logits(logits) + bonus - LOGITS_PER_DISTANCE * penalties)
        distances = self._like.compute_distances(features)
        if not self._conditions:
            distances = self._affinity.adjust_distances(features, distances) if self._affinity else distances
            return 1 - distances - (self._like.mean_distance * penalties if self._unlike else penalties)
        probabilities = compute_sigmoid(KEYWORD_SHARPNESS * logits)
        if self._affinity and not self._affinity.generation.predictor:  # BSH answers this query by its own bits
            distances = self._affinity.adjust_distances(features, distances)
        keyword_scores = hashers.compute_keyword_scores(probabilities).sum(axis=0)
        distances /= self._like.mean_distance
        # Beyond the typical distance all rows are unrelated, and none should lose to one that fails a keyword.
        return np.asarray(keyword_scores - np.minimum(distances, 1 + FAR_DISTANCE_SLOPE * (distances - 1)) - penalties)

    def list_required_rows(self) -> Rows:
        """Return the rows to score whatever their codes: copies of the examples, and small sets of annotated rows."""
        row_sets = [rows for rows in self._annotated_row_sets if len(rows) <= MAX_REQUIRED_ROWS]
        return merge_rows(*row_sets, *([self._like.copy_rows] if self._like else []))

    def build_sources(self) -> list[CandidateSource]:
        """Return the sources over all rows, and again over each annotated set that is too large to score in full."""
        keyword_directions = self._conditions.list_directions()
        sources = build_keyword_sources(self._table, self._conditions, keyword_directions)
        use_regions = self._like.is_region if self._like else bool(self._conditions)
        for direction in self._list_example_directions(keyword_directions):
            sources += make_linear_sources(self._table, direction, use_regions)
        if self._affinity:
            sources.append(make_hasher_source(self._affinity.generation, self._affinity.query))
        large_row_sets = [rows for rows in self._annotated_row_sets if len(rows) > MAX_REQUIRED_ROWS]
        return sources + [_restrict_source(source, rows) for rows in large_row_sets for source in sources]

    def _list_example_directions(self, keyword_directions: list[Floats]) -> list[Floats]:
        """Return the directions that involve a like or unlike example."""
        away = -sum((normalize_rows(group.weights) for group in self._unlike), np.zeros(self._table.dim, np.float32))
        away *= UNLIKE_WEIGHT / max(len(self._unlike), 1)
        if self._like is None:
            return [each + away for each in keyword_directions or [away]] if self._unlike else []
        toward = normalize_rows(self._like.weights)
        branches = keyword_directions[: max(1, len(self._conditions.alternatives))]
        mixed = [toward + away + np.float32(weight) * each for each in branches for weight in KEYWORD_DIRECTION_WEIGHTS]
        return [toward, *([toward + away] if self._unlike else []), *mixed]


def build_keyword_sources(
    table: EmbeddingTable, conditions: Conditions, directions: list[Floats]
) -> list[CandidateSource]:
    """Return the linear sources along `directions`, and a hasher's source for each keyword whose model uses one."""
    sources = [source for direction in directions for source in make_linear_sources(table, direction)]
    for predictor in conditions.included:
        if (generation := predictor.generation) and (classes := generation.find_classes([predictor.word])):
            sources.append(make_hasher_source(generation, generation.hasher.query(None, [classes])))
    return sources


def _make_affinity(factory: PredictorFactory, conditions: Conditions, like: ExampleGroup) -> LabelAffinity | None:
    """Return None for a box, without a supervised hasher, or if the hasher can encode none of the keywords."""
    if like.is_region or (generation := factory.get_supervised_generation()) is None:
        return None
    keywords = generation.find_classes([each.word for each in conditions.required])
    exclude = generation.find_classes([each.word for each in conditions.excluded])
    if conditions and not (isinstance(generation.hasher, hashers.SupportsKeywords) and (keywords or exclude)):
        return None
    return LabelAffinity(generation, like, keywords, exclude)


def _restrict_source(source: CandidateSource, rows: Rows) -> CandidateSource:
    def search_rows(scope: SearchScope, depth: int) -> Rows:
        allowed_rows = scope.filter_rows(rows)
        return (
            source(SearchScope(scope.snapshot, scope.table, allowed_rows), depth) if len(allowed_rows) else allowed_rows
        )

    return search_rows
