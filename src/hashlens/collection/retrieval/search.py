"""Running a resolved request: retrieving and ordering its rows, and making them hits."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.learning.boxes import locate_boxes
from hashlens.collection.learning.features import Features, has_regions
from hashlens.collection.learning.label_model import Logits
from hashlens.collection.learning.predictor import convert_to_probabilities
from hashlens.collection.learning.row_sets import merge_rows
from hashlens.collection.retrieval import candidates
from hashlens.collection.retrieval.candidates import (
    SearchScope,
    iterate_features,
    retrieve_rows,
    score_rows,
    select_top,
)
from hashlens.collection.retrieval.conditions import Conditions, conjoin_logits
from hashlens.collection.retrieval.predictors import PredictorFactory
from hashlens.collection.retrieval.request import ResolvedRequest
from hashlens.collection.retrieval.scoring import Scorer, build_keyword_sources
from hashlens.collection.retrieval.similarity import ExampleGroup, group_examples
from hashlens.collection.retrieval.vector_search import get_embedding_index
from hashlens.collection.storage import items
from hashlens.collection.storage.embeddings import Rows
from hashlens.collection.storage.records import Box, Hit


def search_hits(
    factory: PredictorFactory, request: ResolvedRequest, k: int | None, min_probability: float | None = None
) -> list[Hit]:
    """Return the `k` best hits, of those with at least `min_probability` if that is given."""
    snapshot, table, scope, conditions = factory.snapshot, factory.table, request.scope, request.conditions
    groups: list[ExampleGroup | None] = [*group_examples(request.like, snapshot, factory.sample)] or [None]
    unlike = group_examples(request.unlike, snapshot, factory.sample)
    scorers = [Scorer(factory, conditions, group, unlike, request.ignore_labels) for group in groups]
    if min_probability is not None:
        rows = find_probable_rows(factory, conditions, scope, min_probability)[0]
        all_scores = [score_rows(table, rows, scorer.compute_scores) for scorer in scorers]
        rankings = [(rows[order], scores[order]) for scores in all_scores for order in [select_top(scores, k)]]
    else:
        select = partial(select_top, k=k)
        rankings = [
            retrieve_rows(scope, scorer.build_sources, scorer.compute_scores, select, k, scorer.list_required_rows())
            for scorer in scorers
        ]
    rows, scores, group_indices = _interleave_rankings(rankings)
    rows, scores, group_indices = rows[:k], scores[:k], group_indices[:k]
    probabilities = None
    if conditions:
        probabilities = score_rows(table, rows, partial(_compute_probabilities, conditions)).tolist()
    boxes = _locate_matches(factory, conditions, groups, rows, group_indices)
    hits = items.get_hits_at_rows(snapshot.catalog, rows, scores.tolist(), request.item_filter, probabilities, boxes)
    return hits[:k]  # identical files share a row


def find_probable_rows(
    factory: PredictorFactory, conditions: Conditions, scope: SearchScope, min_probability: float
) -> tuple[Rows, Logits]:
    """Return the rows in `scope` for which the conditions hold with at least `min_probability`, with probabilities."""
    table, score = factory.table, partial(_compute_probabilities, conditions)

    def select_probable(probabilities: Logits) -> NDArray[np.intp]:
        return np.flatnonzero(probabilities >= min_probability)

    linear = next((each for each in conditions.required if not each.generation and not has_regions(table)), None)
    if linear and 0 < min_probability < 1 and scope.max_row_count > candidates.MAX_EXHAUSTIVE_ROWS:
        # Each required condition is at least as probable as all of them, which is a threshold on one linear score.
        min_logit = np.log(min_probability / (1 - min_probability)) - 1e-3
        threshold = (min_logit - linear.stacking.bias) / linear.stacking.linear_weight - linear.linear.offsets[0]
        rows = get_embedding_index(factory.snapshot).find_above(linear.linear.weights, float(threshold))[0]
        rows = scope.filter_rows(merge_rows(rows, linear.annotated.positives))
        probabilities = score_rows(table, rows, score)
        return rows[selected := select_probable(probabilities)], probabilities[selected]

    # Annotated rows are scored directly. At the top of a ranking they would end the search before the others.
    annotated_rows = scope.filter_rows(merge_rows(conditions.find_annotated_matches(), conditions.find_positives()))
    remaining_scope = replace(scope, excluded_rows=merge_rows(scope.excluded_rows, annotated_rows))
    build_sources = partial(build_keyword_sources, table, conditions, conditions.list_directions())
    rows, probabilities = retrieve_rows(remaining_scope, build_sources, score, select_probable, None)
    rows = np.concatenate([annotated_rows, rows])
    probabilities = np.concatenate([score_rows(table, annotated_rows, score), probabilities])
    return rows[selected := select_probable(probabilities)], probabilities[selected]


def _compute_probabilities(conditions: Conditions, features: Features) -> Logits:
    return convert_to_probabilities(conjoin_logits(conditions.compute_logits(features)))


def _interleave_rankings(rankings: list[tuple[Rows, Logits]]) -> tuple[Rows, Logits, Rows]:
    """Take the rankings' rows in turn, each once. Return them with non-increasing scores and their ranking's index."""
    rows, scores = (np.concatenate(column) for column in zip(*rankings, strict=True))
    sources = np.repeat(np.arange(len(rankings)), [len(ranking[0]) for ranking in rankings])
    if len(rankings) == 1:
        return rows, scores, sources
    order = np.lexsort((-scores, np.concatenate([np.arange(len(ranking[0])) for ranking in rankings])))
    order = order[np.sort(np.unique(rows[order], return_index=True)[1])]
    return rows[order], np.minimum.accumulate(scores[order]), sources[order]


def _locate_matches(
    factory: PredictorFactory,
    conditions: Conditions,
    groups: list[ExampleGroup | None],
    rows: Rows,
    group_indices: Rows,
) -> list[Box | None] | None:
    """Return the box that matches a boxed example; else the first keyword, or the most probable alternative."""
    if not has_regions(factory.table):
        return None
    boxes: dict[int, Box] = {}
    keyword_models = [each.linear for each in conditions.required[:1] or conditions.alternatives]
    for index, group in enumerate(groups):
        models = [group.region_model] if group and group.is_region else keyword_models
        for features in iterate_features(factory.table, rows[group_indices == index]) if models else ():
            scores = np.array([model.score_instances(features)[:, 1:] for model in models])
            best_scores = scores[scores.max(axis=2).argmax(axis=0), np.arange(len(features.rows))]
            located = locate_boxes(factory.table.encoder.region_boxes, best_scores)
            boxes.update(zip(features.rows.tolist(), located, strict=True))
    if conditions.required and not any(group and group.is_region for group in groups):
        boxes.update((row, drawn[0]) for row, drawn in conditions.required[0].annotated.boxes.items() if drawn)
    return [boxes.get(row) for row in rows.tolist()]
