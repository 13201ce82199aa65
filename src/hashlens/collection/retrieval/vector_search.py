"""The embedding index of a snapshot, and nearest-neighbour queries that return ids."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows, read_active_table
from hashlens.collection.storage.items import get_paths_at_rows
from hashlens.neighbors import EmbeddingIndex, IndexUpdater, validate_queries
from hashlens.progress import Progress

INDEX_FILE_NAME = "neighbors.npz"
MAX_CACHED_IDS = 1 << 21  # about 150 MB of strings
ROWS_PER_READ = 50_000  # bounds the time for which a read blocks writers


class VectorMatches(NamedTuple):
    """Row i of each array holds the neighbours of query i, nearest first."""

    ids: NDArray[np.object_]  # str: image paths, or the ids of external vectors
    scores: NDArray[np.float32]  # cosines


class _TableState:
    """What the snapshots of one table share. A row of external vectors keeps its id, so those ids can be cached."""

    def __init__(self, table: EmbeddingTable) -> None:
        self.updater = IndexUpdater(table.get_derived_path(INDEX_FILE_NAME))
        self.latest: tuple[int, Rows, EmbeddingIndex] | None = None  # with its row count and unused rows
        self.id_lock = threading.Lock()
        self.ids = np.empty(0, object)
        self.is_id_cached = np.empty(0, np.bool_)
        self.cached_index: tuple[object, EmbeddingIndex] | None = None  # a revision, all of whose ids are cached


def get_embedding_index(snapshot: Snapshot) -> EmbeddingIndex:
    """Return the index of the snapshot's used rows. An annotation does not invalidate it."""
    if (table := snapshot.table) is None:
        raise ValueError("The collection is empty. Index it first.")
    state, unused_rows = _get_state(snapshot, table), snapshot.unused_rows
    if latest := state.latest:
        row_count, latest_unused_rows, index = latest
        is_same_size = row_count == table.row_count
        if is_same_size and (latest_unused_rows is unused_rows or np.array_equal(latest_unused_rows, unused_rows)):
            return index
    index = state.updater.create_index(table.vectors.array, unused_rows)
    state.latest = table.row_count, unused_rows, index
    return index


def update_embedding_index(snapshot: Snapshot, progress: Progress) -> None:
    """Bring the index file up to date with the snapshot's table."""
    if table := snapshot.table:
        state = _get_state(snapshot, table)
        state.updater.update_file(table.vectors.map_rows(), progress)
        state.latest = state.cached_index = None  # a concurrent search may have indexed with the old centroids


def find_cached_neighbors(snapshot: Snapshot, queries: ArrayLike, k: int) -> VectorMatches | None:
    """Search without reading the catalog. Return None unless `find_neighbors` has cached this snapshot's ids."""
    state = snapshot.table_cache.get(_TableState)
    if state is None or (cached := state.cached_index) is None or cached[0] != snapshot.revision:
        return None
    rows, scores = cached[1].search(validate_queries(queries, cached[1].dim), k)
    return VectorMatches(state.ids.take(rows), scores)


def find_neighbors(snapshot: Snapshot, queries: ArrayLike, k: int) -> VectorMatches | None:
    """Return the `k` nearest items to each query, or None if a writer has since removed or renumbered their rows."""
    if (table := snapshot.table) is None:
        shape = len(validate_queries(queries, None)), 0
        return VectorMatches(np.empty(shape, object), np.empty(shape, np.float32))
    matrix, index = validate_queries(queries, table.dim), get_embedding_index(snapshot)
    rows, scores = index.search(matrix, k)
    if not table.has_images and table.row_count <= MAX_CACHED_IDS:
        state = _get_state(snapshot, table)
        with state.id_lock:
            if _cache_ids(state, snapshot, table):
                state.cached_index = snapshot.revision, index
            return VectorMatches(state.ids.take(rows), scores) if state.is_id_cached[rows].all() else None
    unique_rows, inverse = np.unique(rows, return_inverse=True)
    ids = _read_ids(snapshot, table, unique_rows)
    return None if None in ids else VectorMatches(np.array(ids, object).take(inverse), scores)


def _get_state(snapshot: Snapshot, table: EmbeddingTable) -> _TableState:
    cache = snapshot.table_cache
    state: _TableState = cache.get(_TableState) or cache.setdefault(_TableState, _TableState(table))
    return state


def _cache_ids(state: _TableState, snapshot: Snapshot, table: EmbeddingTable) -> bool:
    """Read the ids of the used rows that are not cached yet. Return whether all of them were found."""
    if (shortfall := table.row_count - len(state.ids)) > 0:
        growth = shortfall + len(state.ids) // 4
        state.ids = np.append(state.ids, np.empty(growth, object))
        state.is_id_cached = np.append(state.is_id_cached, np.zeros(growth, np.bool_))
    is_missing = ~state.is_id_cached[: table.row_count]
    is_missing[snapshot.unused_rows] = False
    rows = np.flatnonzero(is_missing)
    state.ids[rows] = ids = _read_ids(snapshot, table, rows)
    state.is_id_cached[rows] = [id_ is not None for id_ in ids]
    return None not in ids


def _read_ids(snapshot: Snapshot, table: EmbeddingTable, rows: Rows) -> list[str | None]:
    """Return the first path or id at each of `rows`: None if it is unused, or if `table` is no longer active."""
    ids: list[str | None] = []
    for start in range(0, len(rows), ROWS_PER_READ):
        with snapshot.catalog.read_transaction():
            if (active_table := read_active_table(snapshot.store)) is None or active_table.id != table.id:
                return [None] * len(rows)
            ids += get_paths_at_rows(snapshot.catalog, rows[start : start + ROWS_PER_READ])
    return ids
