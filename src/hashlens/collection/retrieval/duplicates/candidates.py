"""Pairs of rows that may be duplicates. Each source proposes at most `MAX_CANDIDATES` for a row."""

from collections.abc import Callable

import numpy as np

from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.retrieval.vector_search import get_embedding_index
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows, Vectors
from hashlens.images import HASH_BYTES, MAX_COPY_DISTANCE, CropIndex, Fingerprints
from hashlens.linalg import normalize_rows

type Pair = tuple[int, int]
type CandidateSearch = Callable[[Rows], list[Pair]]
"""Returns the (query row, indexed row) pairs for a chunk of query rows."""

MAX_CANDIDATES = 3

_MAX_SCANNED_CODES = 8192  # for each query, so that the total time is linear
_EMBEDDING_CODE_BITS = 256
_EMBEDDING_CHUNK_SIZE = 4096
_RESCORED_COUNT = 32
_BACKGROUND_RANK = 10
_MAX_DISTANCE_RATIO = 0.5


def prepare_cosine_search(snapshot: Snapshot, table: EmbeddingTable, min_cosine: float, rows: Rows) -> CandidateSearch:
    """Return a search of `rows` for embeddings whose cosine with the query's is at least `min_cosine`."""
    index, allowed_rows = get_embedding_index(snapshot), None if len(rows) == snapshot.used_row_count else rows

    def search_by_cosine(query_rows: Rows) -> list[Pair]:
        neighbors, cosines = index.search(table.take(query_rows), MAX_CANDIDATES + 1, allowed_rows)
        return _select_pairs(query_rows, neighbors, cosines >= min_cosine - 1e-6)

    return search_by_cosine


def prepare_image_search(table: EmbeddingTable, fingerprints: Fingerprints, rows: Rows) -> CandidateSearch:
    """Return a search of `rows` for possible copies of the query's image."""
    from hashlens.codes import CodeIndex

    crop_index, hash_index = CropIndex(fingerprints, rows), CodeIndex(8 * HASH_BYTES)
    hash_index.add(fingerprints[rows, :HASH_BYTES], rows)
    find_neighbors = _prepare_neighbor_search(table, rows)

    def search_hashes(query_rows: Rows) -> list[Pair]:
        """The hash is finer than the crop index's codes, so it finds a plain copy among many lookalikes."""
        hashes = fingerprints[query_rows, :HASH_BYTES]
        matches = hash_index.search(hashes, MAX_CANDIDATES + 1, max_rows=_MAX_SCANNED_CODES)
        return _select_pairs(query_rows, matches.ids, (matches.distances <= MAX_COPY_DISTANCE) & hashes.any(1)[:, None])

    def search_embeddings(query_rows: Rows) -> list[Pair]:
        """Lowe's ratio test, which needs no threshold for the encoder: a copy is far nearer than other neighbours."""
        neighbors, cosines = find_neighbors(query_rows)
        is_near = 1 - cosines < _MAX_DISTANCE_RATIO * (1 - cosines[:, -1:])
        return _select_pairs(query_rows, neighbors[:, : MAX_CANDIDATES + 1], is_near[:, : MAX_CANDIDATES + 1])

    return lambda query_rows: [
        *search_hashes(query_rows),
        *crop_index.find_candidates(query_rows, MAX_CANDIDATES),
        *search_embeddings(query_rows),
    ]


def _prepare_neighbor_search(table: EmbeddingTable, rows: Rows) -> Callable[[Rows], tuple[Rows, np.ndarray]]:
    """Return an approximate search for the `_BACKGROUND_RANK` nearest of `rows` to each query row, with their cosines.

    The embedding index keeps its recall by scanning more rows in a larger table, which is quadratic when every row is a
    query. A copy is near enough that a bounded scan of the signs of random projections finds it.
    """
    from hashlens.codes import CodeIndex

    rng = np.random.default_rng(0)
    projection = rng.standard_normal((table.dim, _EMBEDDING_CODE_BITS), np.float32)
    # Each hyperplane passes between two random embeddings. Through one common point, they would measure only angles.
    first, second = (normalize_rows(table.take(rng.choice(rows, _EMBEDDING_CODE_BITS))) for _ in range(2))
    thresholds = np.vecdot((first + second) / 2, projection.T)

    def encode_signs(vectors: Vectors) -> np.ndarray:
        return np.packbits(normalize_rows(vectors) @ projection > thresholds, axis=1)

    index = CodeIndex(_EMBEDDING_CODE_BITS)
    chunks = np.array_split(rows, 1 + len(rows) // _EMBEDDING_CHUNK_SIZE)
    index.add(np.concatenate([encode_signs(table.take(chunk)) for chunk in chunks]), rows)

    def find_neighbors(query_rows: Rows) -> tuple[Rows, np.ndarray]:
        queries = normalize_rows(table.take(query_rows))
        neighbors = index.search(encode_signs(queries), _RESCORED_COUNT, max_rows=_MAX_SCANNED_CODES).ids
        cosines = np.column_stack([np.vecdot(queries, normalize_rows(table.take(column))) for column in neighbors.T])
        order = np.argsort(-cosines, axis=1, kind="stable")[:, :_BACKGROUND_RANK]
        return np.take_along_axis(neighbors, order, 1), np.take_along_axis(cosines, order, 1)

    return find_neighbors


def _select_pairs(query_rows: Rows, neighbors: Rows, is_selected: np.ndarray) -> list[Pair]:
    queries, ranks = np.nonzero(is_selected & (neighbors != query_rows[:, None]))
    return list(zip(query_rows[queries].tolist(), neighbors[queries, ranks].tolist(), strict=True))
