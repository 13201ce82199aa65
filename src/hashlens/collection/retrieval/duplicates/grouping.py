"""The connected components of the verified pairs, as groups of items."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.retrieval.duplicates.candidates import (
    MAX_CANDIDATES,
    CandidateSearch,
    Pair,
    prepare_cosine_search,
    prepare_image_search,
)
from hashlens.collection.retrieval.duplicates.verification import CopyVerifier
from hashlens.collection.storage import items
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows
from hashlens.collection.storage.filters import ItemFilter
from hashlens.collection.storage.records import Item
from hashlens.images import FINGERPRINT_BYTES
from hashlens.progress import Progress
from hashlens.threads import get_default_thread_count, run_in_threads

EXTERNAL_VECTORS_COSINE = 0.98

_CHUNK_SIZE = 1024


class _DisjointSets:
    """Union-find over the rows of a table. The root of a set is its lowest row."""

    def __init__(self, row_count: int) -> None:
        self._parents = np.arange(row_count)

    def find_root(self, row: int) -> int:
        while (parent := int(self._parents[row])) != row:
            self._parents[row], row = self._parents[parent], parent
        return row

    def merge_pairs(self, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            low, high = sorted(map(self.find_root, pair))
            self._parents[high] = low

    def compute_roots(self) -> Rows:
        while not np.array_equal(grandparents := self._parents[self._parents], self._parents):
            self._parents = grandparents
        return self._parents.copy()


def find_duplicate_groups(
    snapshot: Snapshot, cosine: float | None, between: Sequence[str] | None, progress: Progress
) -> list[list[Item]]:
    """Return the groups of items that a chain of duplicates connects, the largest first."""
    if cosine is not None and not 0 < cosine <= 1:
        raise ValueError(f"cosine must be above 0 and at most 1, got {cosine}.")
    if between is not None and (isinstance(between, str) or len(between) != 2):
        raise ValueError(f"between must be two subdirectories, got {between!r}.")
    if (table := snapshot.table) is None or not snapshot.used_row_count:
        return []
    rows = np.delete(np.arange(table.row_count), snapshot.unused_rows)
    sides = [ItemFilter(within=str(directory)) for directory in between or ()]
    if sides:
        side_rows = (snapshot.get_filtered_rows(side) for side in sides)
        rows = np.intersect1d(rows, np.concatenate([rows if found is None else found for found in side_rows]))
    side_items = [items.get_items_at_rows(snapshot.catalog, rows, side) for side in sides]
    side_numbers = [{item.number for item in side} for side in side_items]
    if sides and not side_numbers[0].isdisjoint(side_numbers[1]):
        raise ValueError(f"between must be two subdirectories that do not contain each other, got {between!r}.")

    roots = _connect_rows(snapshot, table, rows, cosine, progress)
    if sides:
        members = [*side_items[0], *side_items[1]]
    else:
        grouped_rows = np.flatnonzero(np.bincount(roots)[roots] > 1)
        shared_rows = items.find_shared_rows(snapshot.catalog, table.row_count)
        members = items.get_items_at_rows(snapshot.catalog, np.union1d(grouped_rows, shared_rows))
    members.sort(key=lambda item: (roots[item.row], item.path))
    groups = [
        group
        for group in (list(group) for _, group in groupby(members, lambda item: roots[item.row]))
        if len(group) > 1 and all(any(item.number in numbers for item in group) for numbers in side_numbers)
    ]
    return sorted(groups, key=lambda group: (-len(group), group[0].path))


def _connect_rows(
    snapshot: Snapshot, table: EmbeddingTable, rows: Rows, cosine: float | None, progress: Progress
) -> Rows:
    """Return the lowest row of each row's group, for all rows of `table`."""
    sets = _DisjointSets(table.row_count)
    if cosine is not None or not table.has_images:
        prepare_search = partial(prepare_cosine_search, snapshot, table, cosine or EXTERNAL_VECTORS_COSINE)
        return _search_in_rounds(sets, rows, prepare_search, sets.merge_pairs, progress)

    fingerprints = table.fingerprints.map_rows()
    if padding := FINGERPRINT_BYTES - fingerprints.shape[1]:  # version 1, until the next `index`
        fingerprints = np.pad(fingerprints, ((0, 0), (0, padding)))
    paths = zip(rows.tolist(), items.get_paths_at_rows(snapshot.catalog, rows), strict=True)
    verifier = CopyVerifier(snapshot.store.source, {row: path for row, path in paths if path}, fingerprints)
    sets.merge_pairs(verifier.find_named_edits())
    tested_pairs, sets_lock = set[Pair](), threading.Lock()

    def merge_if_copies(first: int, second: int) -> None:
        with sets_lock:
            is_connected = sets.find_root(first) == sets.find_root(second)
        if not is_connected and verifier.verify_pair(first, second):
            with sets_lock:
                sets.merge_pairs([(first, second)])

    def merge_copies(pairs: list[Pair]) -> None:
        # In sorted order the pairs of one row are adjacent, so its decoded image is still cached.
        untested = sorted({(min(pair), max(pair)) for pair in pairs} - tested_pairs)
        tested_pairs.update(untested)
        run_in_threads(lambda index: merge_if_copies(*untested[index]), len(untested), get_default_thread_count())

    prepare_search = partial(prepare_image_search, table, fingerprints)
    roots = _search_in_rounds(sets, rows, prepare_search, merge_copies, progress)
    verifier.report_unreadable_files()
    return roots


def _search_in_rounds(
    sets: _DisjointSets,
    rows: Rows,
    prepare_search: Callable[[Rows], CandidateSearch],
    merge_candidates: Callable[[list[Pair]], None],
    progress: Progress,
) -> Rows:
    """Merge each row with its candidates, and return the roots.

    The members of a large group fill each other's few candidates, which would split it into cliques. So the members of
    every large group that has grown search again, with only one row of each such group left in the index.
    """
    indexed_rows, query_rows, previous_sizes = rows, rows, np.ones(len(rows), np.intp)
    while True:
        search = prepare_search(indexed_rows)
        for start in range(0, len(query_rows), _CHUNK_SIZE):
            merge_candidates(search(query_rows[start : start + _CHUNK_SIZE]))
            progress("Comparing", min(start + _CHUNK_SIZE, len(query_rows)), len(query_rows))
        roots = sets.compute_roots()
        sizes = np.bincount(roots)[roots[rows]]
        is_large = sizes > MAX_CANDIDATES
        indexed_rows, query_rows = rows[~is_large | (roots[rows] == rows)], rows[is_large & (sizes > previous_sizes)]
        if not len(query_rows):
            return roots
        previous_sizes = sizes
