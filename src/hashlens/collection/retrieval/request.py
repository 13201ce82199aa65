"""The arguments of a search, validated and resolved into embeddings, predictors and a scope."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from hashlens.collection.arguments import convert_to_list
from hashlens.collection.learning.predictor import Predictor
from hashlens.collection.learning.row_sets import NO_ROWS, merge_rows
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.retrieval.candidates import SearchScope
from hashlens.collection.retrieval.conditions import Conditions
from hashlens.collection.retrieval.examples import Example, embed_example
from hashlens.collection.retrieval.predictors import PredictorFactory, get_text_encoder
from hashlens.collection.storage.embeddings import Embedding, Rows
from hashlens.collection.storage.filters import ItemFilter

MAX_EXAMPLES = 1000
MAX_WORDS = 100
MIN_LABEL_SIMILARITY = 0.7

logger = logging.getLogger("hashlens")


@dataclass(frozen=True)
class SearchRequest:
    like: list[Example]
    unlike: list[Example]
    keywords: list[str]
    any_keywords: list[str]
    exclude: list[str]
    text: str | None
    item_filter: ItemFilter
    unjudged: bool | str
    ignore_labels: bool

    def __post_init__(self) -> None:
        words = [*self.keywords, *self.any_keywords, *self.exclude, *([] if self.text is None else [self.text])]
        if not (self.like or self.unlike or words):
            raise ValueError("A search needs at least one of like, unlike, keywords, any_keywords, exclude or text.")
        if (count := len(self.like) + len(self.unlike)) > MAX_EXAMPLES:
            raise ValueError(f"A search takes at most {MAX_EXAMPLES:,} examples, got {count:,}.")
        if len(words) > MAX_WORDS:
            raise ValueError(f"A search takes at most {MAX_WORDS} keywords, got {len(words):,}.")
        if not isinstance(self.unjudged, bool | np.bool_ | str | None):
            raise ValueError(f"unjudged must be True, False or one label, got {self.unjudged!r:.80}.")
        for word in words:
            if not isinstance(word, str) or not word.strip():
                raise ValueError(f"A keyword or text must be a string that is not empty, got {word!r:.80}.")


@dataclass(frozen=True)
class ResolvedRequest:
    like: list[Embedding]
    unlike: list[Embedding]
    conditions: Conditions
    ignore_labels: bool
    scope: SearchScope
    item_filter: ItemFilter


def list_examples(examples: Any) -> list[Example]:
    """Return `examples` as a list. A numeric array or list is one example, so that its rows are never mixed."""
    if hasattr(examples, "__array__") and np.ndim(examples) >= 2:
        return [examples]
    values = convert_to_list(examples)
    return [values] if values and all(isinstance(value, float | np.floating) for value in values) else values


def resolve_request(factory: PredictorFactory, request: SearchRequest) -> ResolvedRequest:
    snapshot, table = factory.snapshot, factory.table
    required, alternatives, excluded = (
        list({predictor.word: predictor for predictor in _get_predictors(factory, words, request)}.values())
        for words in (request.keywords, request.any_keywords, request.exclude)
    )
    if both := {each.word.casefold() for each in required + alternatives} & {each.word.casefold() for each in excluded}:
        raise ValueError(f'"{both.pop()}" is both a keyword and excluded.')
    if request.text is not None:
        required.append(factory.get_word_predictor(request.text))
    like, unlike = ([embed_example(snapshot, table, each) for each in side] for side in (request.like, request.unlike))

    # An explicit annotation outranks any score.
    excluded_rows = [each.annotated.negatives for each in required] + [each.annotated.positives for each in excluded]
    if alternatives:
        rows, counts = np.unique(
            np.concatenate([each.annotated.negatives for each in alternatives]), return_counts=True
        )
        excluded_rows.append(rows[counts == len(alternatives)])
    excluded_rows.append(np.array([each.row for each in unlike if each.row is not None], np.int64))
    excluded_rows.append(_find_omitted_annotated_rows(snapshot, request))
    scope = SearchScope(snapshot, table, snapshot.get_filtered_rows(request.item_filter), merge_rows(*excluded_rows))
    conditions = Conditions(required, alternatives, excluded)
    return ResolvedRequest(like, unlike, conditions, request.ignore_labels, scope, request.item_filter)


def find_similar_labels(snapshot: Snapshot, word: str) -> list[str]:
    """Return the labels that `word` may be a misspelling of; none if it is a label."""
    if snapshot.find_label(word):
        return []
    labels = {label.casefold(): label for label in snapshot.label_counts}
    return [labels[key] for key in get_close_matches(word.strip().casefold(), labels, cutoff=MIN_LABEL_SIMILARITY)]


def _get_predictors(factory: PredictorFactory, words: Sequence[str], request: SearchRequest) -> list[Predictor]:
    if request.ignore_labels:
        if words and get_text_encoder(factory.table) is None:
            raise ValueError(
                f'With ignore_labels, "{words[0]}" is searched as text, but this encoder has no text model.'
            )
        return [factory.get_word_predictor(word.strip()) for word in words]
    predictors = [factory.get_keyword_predictor(word) for word in words]
    for word in words:
        if similar_labels := find_similar_labels(factory.snapshot, word):
            logger.info('"%s" is not a label, so it is searched as text. Did you mean "%s"?', word, similar_labels[0])
    return predictors


def _find_omitted_annotated_rows(snapshot: Snapshot, request: SearchRequest) -> Rows:
    """Return the rows that `request.unjudged` omits."""
    if not request.unjudged:
        return NO_ROWS
    words = [request.unjudged] if isinstance(request.unjudged, str) else request.keywords + request.any_keywords
    if not words:
        return snapshot.all_annotated_rows
    annotations = [snapshot.get_annotated_rows(label) for label in map(snapshot.find_label, words) if label]
    return merge_rows(*(rows for each in annotations for rows in (each.positives, each.negatives)))
