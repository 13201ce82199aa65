"""`Collection.search_vectors`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hashlens import Collection
from hashlens.collection.retrieval import vector_search
from hashlens.neighbors import exact
from tests.neighbors.brute_force import compute_cosines, generate_embeddings, measure_recall

VECTORS = generate_embeddings(1200).astype(np.float32)
IDS = [str(row) for row in range(len(VECTORS))]


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The first 1,000 vectors, with an inverted file."""
    monkeypatch.setattr(exact, "MAX_SMALL_ROWS", 500)
    with Collection.create(tmp_path) as collection:
        collection.add(IDS[:1000], VECTORS[:1000])
    return tmp_path


@pytest.fixture
def small_collection(tmp_path):
    with Collection.create(tmp_path) as collection:
        collection.add(["east", "north", "west"], [[5, 0], [0, 0.1], [-1, 0]])
        yield collection


@pytest.mark.parametrize("max_cached_ids", [0, 10_000])
def test_results_follow_another_client_and_ignore_labels(store, monkeypatch, max_cached_ids):
    monkeypatch.setattr(vector_search, "MAX_CACHED_IDS", max_cached_ids)
    assert len(list(store.rglob("*neighbors.npz"))) == 1
    with Collection.open(store) as reader, Collection.open(store) as writer:

        def assert_searches_rows(rows):
            for _ in range(2):  # the second call reads the cached ids
                ids, scores = reader.search_vectors(VECTORS[::7], k=10)
                assert (
                    measure_recall(ids.astype(int), scores, compute_cosines(VECTORS[::7], VECTORS, rows), 1e-3) >= 0.95
                )

        assert_searches_rows(range(1000))
        writer.label(IDS[:50], "cat")
        assert_searches_rows(range(1000))
        writer.add(IDS[1000:], VECTORS[1000:])
        assert_searches_rows(range(1200))
        writer.remove(IDS[:100])
        assert_searches_rows(range(100, 1200))
        writer.add(IDS[:50], VECTORS[:50])
        assert_searches_rows([*range(50), *range(100, 1200)])


def test_search_repeats_if_a_result_is_removed_before_its_id_is_read(small_collection, monkeypatch):
    get_embedding_index, pending_ids = vector_search.get_embedding_index, ["east"]

    def get_index_then_remove(snapshot):
        index = get_embedding_index(snapshot)
        if pending_ids:
            small_collection.remove([pending_ids.pop()])
        return index

    monkeypatch.setattr(vector_search, "get_embedding_index", get_index_then_remove)
    assert small_collection.search_vectors([1, 0.5], k=2).ids.tolist() == [["north", "west"]]


def test_threads_search_while_one_adds(store):
    with Collection.open(store) as collection, ThreadPoolExecutor(3) as pool:

        def add_then_search(row):
            collection.add(IDS[row : row + 25], VECTORS[row : row + 25])
            return collection.search_vectors(VECTORS[row : row + 25], k=1).ids[:, 0].tolist()

        assert sum(pool.map(add_then_search, range(1000, 1200, 25)), []) == IDS[1000:]  # noqa: RUF017


def test_images_are_named_by_their_current_paths(photos, album):
    vector = photos.embed("cat/3.png").vector
    assert photos.search_vectors(vector, k=1).ids.tolist() == [["cat/3.png"]]
    (album / "cat/3.png").rename(album / "moved.png")
    photos.update()
    assert photos.search_vectors(vector, k=1).ids.tolist() == [["moved.png"]]


def test_accepts_arrays_lists_and_columns(small_collection):
    rows = [[3, 4], [-1, 0]]
    inputs = [rows, np.array(rows) * 1e300, np.asfortranarray(rows, np.float32), pd.DataFrame(rows), pd.Series(rows)]
    inputs += [pa.array(rows), pa.chunked_array([rows], pa.list_(pa.float32(), 2)), pd.DataFrame(rows, dtype="Int64")]
    for queries in inputs:
        matches = small_collection.search_vectors(queries, k=5)
        assert matches.ids.tolist() == [["north", "east", "west"], ["west", "north", "east"]]
        np.testing.assert_allclose(matches.scores, [[0.8, 0.6, -0.6], [1, 0, -1]], atol=1e-6)


def test_no_queries_or_no_items_give_empty_arrays(small_collection, tmp_path_factory):
    assert small_collection.search_vectors([], k=2).ids.shape == (0, 2)
    small_collection.remove(["east", "north", "west"])
    assert small_collection.search_vectors([1, 0]).ids.shape == (1, 0)
    with Collection.create(tmp_path_factory.mktemp("empty")) as empty:
        assert empty.search_vectors(np.ones((2, 5))).scores.shape == (2, 0)


@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [
        (np.ones((2, 3)), 1, r"\(n, 2\), got shape \(2, 3\)"),
        (np.ones((1, 2, 2)), 1, r"got shape \(1, 2, 2\)"),
        ([[1, 0], [0, 0]], 1, "Query 1 is all zeros"),
        ([[1, np.nan]], 1, "Query 0 holds NaN"),
        ([[1, None]], 1, "Query 0 holds NaN"),
        ([["a", "b"]], 1, "real numbers"),
        ([[1j, 1]], 1, "real numbers"),
        ([1, 0], 0, "got 0"),
        ([1, 0], 2.5, "got 2.5"),
    ],
)
def test_invalid_arguments_are_named(small_collection, queries, k, message):
    with pytest.raises(ValueError, match=message):
        small_collection.search_vectors(queries, k)


def test_replacing_and_compacting_keep_ids_on_their_vectors(store):
    with Collection.open(store) as reader, Collection.open(store) as writer:
        assert reader.search_vectors(VECTORS[999], k=1).ids.tolist() == [["999"]]
        writer.add(["999"], VECTORS[1100:1101], replace=True)
        writer.remove(IDS[:300])
        writer.compact()
        assert len(list(store.rglob("*neighbors.npz"))) == 1
        assert reader.search_vectors(VECTORS[[300, 998, 1100]], k=1).ids.tolist() == [["300"], ["998"], ["999"]]
