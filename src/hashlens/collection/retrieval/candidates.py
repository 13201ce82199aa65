"""Choosing the rows that are worth an exact score.

Each source ranks rows by its codes. The rankings are read deeper until their second halves no longer contribute to the
result, which adapts the depth to how well the codes approximate the score.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from hashlens.codes import Query
from hashlens.collection.learning.features import Features, Floats, count_instances, has_regions
from hashlens.collection.learning.label_model import Logits
from hashlens.collection.learning.row_sets import NO_ROWS, is_member, merge_rows
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.retrieval.vector_search import get_embedding_index
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows
from hashlens.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from hashlens.collection.learning.generation import Generation
    from hashlens.collection.retrieval.region_index import RegionIndex

MAX_EXHAUSTIVE_ROWS = 6000  # up to here, scoring every row takes about as long as searching the indexes
MIN_DEPTH = 96
MAX_DEPTH_FACTOR = 64  # a top-k search stops at this multiple of its first depth
DEPTH_GROWTH = 4
REGION_DEPTH_FACTOR = 32
CHUNK_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class SearchScope:
    """The rows that a search may return."""

    snapshot: Snapshot
    table: EmbeddingTable
    allowed_rows: Rows | None = None  # None for all
    excluded_rows: Rows = field(default_factory=NO_ROWS.copy)  # the unused rows are always excluded

    @property
    def max_row_count(self) -> int:
        return self.snapshot.used_row_count if self.allowed_rows is None else len(self.allowed_rows)

    def filter_rows(self, rows: Rows) -> Rows:
        is_kept = (rows < self.table.row_count) & ~is_member(rows, self.excluded_rows)
        is_kept &= ~is_member(rows, self.snapshot.unused_rows)
        return rows[is_kept if self.allowed_rows is None else is_kept & is_member(rows, self.allowed_rows)]

    def list_rows(self) -> Rows:
        return self.filter_rows(np.arange(self.table.row_count) if self.allowed_rows is None else self.allowed_rows)


class CandidateSource(Protocol):
    def __call__(self, scope: SearchScope, depth: int, /) -> Rows:
        """Return rows in `scope`, best first. Their number is proportional to `depth`."""


def make_linear_sources(table: EmbeddingTable, weights: Floats, use_regions: bool = True) -> list[CandidateSource]:
    """Return the sources of the rows that have an instance with a high `weights . instance`."""

    def search_vectors(scope: SearchScope, depth: int) -> Rows:
        index = get_embedding_index(scope.snapshot)
        return index.search_linear(weights, depth, scope.allowed_rows, scope.excluded_rows)[0]

    def search_regions(scope: SearchScope, depth: int) -> Rows:
        excluded_rows = merge_rows(scope.excluded_rows, scope.snapshot.unused_rows)
        index = get_region_index(scope.snapshot, scope.table)
        return index.search(weights, REGION_DEPTH_FACTOR * depth, scope.allowed_rows, excluded_rows)

    return [search_vectors, search_regions] if use_regions and has_regions(table) else [search_vectors]


def make_hasher_source(generation: Generation, query: Query) -> CandidateSource:
    def search_codes(scope: SearchScope, depth: int) -> Rows:
        excluded_rows = merge_rows(scope.excluded_rows, scope.snapshot.unused_rows)
        return np.ravel(generation.index.search(query, depth, scope.allowed_rows, excluded=excluded_rows).ids.T)

    return search_codes


def get_region_index(snapshot: Snapshot, table: EmbeddingTable, progress: Progress = ignore_progress) -> RegionIndex:
    from hashlens.collection.retrieval.region_index import RegionIndex

    cache = snapshot.table_cache
    index: RegionIndex = cache.get(RegionIndex) or cache.setdefault(RegionIndex, RegionIndex(table))
    index.update(table, progress)
    return index


def iterate_features(table: EmbeddingTable, rows: Rows) -> Iterator[Features]:
    """Yield the features of `rows` in chunks of bounded memory; at least one chunk, which may be empty."""
    chunk_size = max(1, CHUNK_VALUES // (table.dim * (1 + count_instances(table) // 16)))
    return (Features(table, rows[start : start + chunk_size]) for start in range(0, len(rows) or 1, chunk_size))


def score_rows(table: EmbeddingTable, rows: Rows, score: Callable[[Features], Logits]) -> Logits:
    return np.concatenate([score(features) for features in iterate_features(table, rows)])


def retrieve_rows(
    scope: SearchScope,
    build_sources: Callable[[], Sequence[CandidateSource]],
    score: Callable[[Features], Logits],
    select: Callable[[Logits], NDArray[np.intp]],
    k: int | None,
    required_rows: Rows = NO_ROWS,
) -> tuple[Rows, Logits]:
    """Return the rows that `select` picks by their scores, with those scores.

    `k` is the number of rows that `select` picks, if that is fixed. `required_rows` are scored whatever their codes.
    """
    depth = first_depth = max(MIN_DEPTH, 3 * (k or 0))
    rows, scores, sources = NO_ROWS, None, None
    while scope.max_row_count > max(MAX_EXHAUSTIVE_ROWS, DEPTH_GROWTH * depth):
        sources = sources or build_sources()
        rankings = [source(scope, depth) for source in sources]
        new_rows = scope.filter_rows(merge_rows(required_rows, *rankings))
        new_rows = new_rows[~is_member(new_rows, np.sort(rows))]
        new_scores = score_rows(scope.table, new_rows, score)
        rows = np.concatenate([rows, new_rows])
        scores = new_scores if scores is None else np.concatenate([scores, new_scores])
        selected = select(scores)
        shallow_rows = merge_rows(required_rows, *(ranking[: len(ranking) // 2] for ranking in rankings))
        deep_count = np.count_nonzero(~is_member(rows[selected], shallow_rows))
        is_settled = deep_count <= len(selected) // 200 or (k and depth >= MAX_DEPTH_FACTOR * first_depth)
        if is_settled and len(selected) >= (k or 0):
            return rows[selected], scores[selected]
        depth *= DEPTH_GROWTH
    rows = scope.list_rows()
    all_features = _get_all_features(scope) if 2 * len(rows) > scope.table.row_count else None
    scores = score(all_features)[rows] if all_features else score_rows(scope.table, rows, score)
    selected = select(scores)
    return rows[selected], scores[selected]


def _get_all_features(scope: SearchScope) -> Features | None:
    """Return the decoded rows of a small table, which are kept from one search to the next."""
    table, cache = scope.table, scope.snapshot.table_cache
    if table.row_count > MAX_EXHAUSTIVE_ROWS or table.row_count * table.dim > 2 * CHUNK_VALUES:
        return None
    features: Features | None = cache.get(Features)
    if features is None or len(features.rows) != table.row_count:
        features = cache[Features] = Features(table, np.arange(table.row_count))
    return features


def select_top(scores: Logits, k: int | None) -> NDArray[np.intp]:
    """Return the indices of the `k` highest scores, highest first."""
    indices = np.arange(len(scores))
    if k is not None and k < len(scores):
        indices = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return indices[np.argsort(-scores[indices], kind="stable")[:k]]
