import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from hashlens import Collection
from hashlens.collection import ItemFilter
from tests.albums import get_annotations, get_paths

X = np.random.default_rng(0).normal(size=(300, 16)).astype(np.float32)
IDS = [f"id {row}" for row in range(len(X))]


@pytest.fixture
def vectors(tmp_path):
    collection = Collection.create(tmp_path / "own")
    collection.add(IDS, X)
    return collection


def test_search_by_id_or_vector_is_in_cosine_order(vectors):
    vectors.train()
    nearest = np.argsort(-(X / np.linalg.norm(X, axis=1, keepdims=True)) @ X[7])[:5]
    for like in (["id 7"], "id 7", [X[7]], X[7], [X[7].tolist()]):
        assert get_paths(vectors.search(like, k=5)) == [IDS[row] for row in nearest]
    assert vectors.info().encoder is None


@pytest.mark.parametrize(
    ("ids", "rows", "message"),
    [
        (["new", "id 3"], X[:2], '"id 3" is in the collection already'),
        (["new", "new"], X[:2], "given twice"),
        (["new"], X[:2], "1 ids for 2 vectors"),
        ([5.5], X[:1], "An id must be"),
        (["new"], X[:1, :5], "have 5 values, but the collection's have 16"),
        (["a", "b"], [X[0], X[1] * np.nan], "Row 1 holds NaN"),
        (["new"], X[:1] * 1e6, "float16"),
        (["new"], X[:1] * 1e-9, "float16"),
    ],
)
def test_invalid_add_changes_nothing(vectors, ids, rows, message):
    with pytest.raises(ValueError, match=message):
        vectors.add(ids, rows)
    assert (len(vectors), vectors.verify()) == (300, [])


def test_annotations_return_with_a_removed_id(vectors):
    vectors.label(["id 1"], "kept")
    with pytest.raises(ValueError, match='No id "unknown"'):
        vectors.remove(["id 1", "unknown"])
    vectors.train()
    vectors.remove(["id 1"])
    assert "id 1" not in get_paths(vectors.search([X[1]], k=300))
    vectors.add(["id 1"], -X[1:2])
    assert [(hit.path, hit.labels) for hit in vectors.search([-X[1]], k=1)] == [("id 1", ["kept"])]
    assert vectors.verify() == []


def test_images_and_vectors_do_not_mix(collection):
    with pytest.raises(ValueError, match="holds images"):
        collection.add(["a"], X[:1])


def test_store_mirrors_its_file(tmp_path):
    def write_source(ids, rows):
        parquet.write_table(pa.table({"id": ids, "vector": list(rows)}), tmp_path / "v.parquet")

    write_source(IDS, X)
    collection = Collection.create(tmp_path / "v.parquet", tmp_path / "store")
    assert (collection.update().added, collection.update().embedded) == (300, 0)
    collection.label(["id 0"], "a")
    collection.add(["added"], X[:1] + 1)
    write_source([*IDS[:-2], "new"], np.vstack([-X[:1], X[1:-1]]))
    counts = collection.update()
    assert (counts.added, counts.changed, counts.removed, len(collection)) == (1, 1, 2, 300)
    write_source(["twice", "other", "twice"], X[:3])
    with pytest.raises(ValueError, match="twice"):
        collection.update()
    assert (len(collection), get_annotations(collection)) == (300, {"id 0": (["a"], [])})
    np.save(tmp_path / "other.npy", X)
    with pytest.raises(ValueError, match="a --store of its own"):
        Collection.create(tmp_path / "other.npy", tmp_path / "store", exist_ok=True)


def test_replace_changes_the_vector_and_keeps_number_and_annotations(vectors):
    vectors.label(["id 1"], "x")
    number = vectors.item("id 1").number
    vectors.add(["id 1", "id 2", "new"], [-X[1], X[2], X[3] + 1], replace=True)
    assert vectors.search_vectors([-X[1], X[2]], k=1).ids.tolist() == [["id 1"], ["id 2"]]
    assert (vectors.item(number).labels, len(vectors), vectors.verify()) == (["x"], 301, [])


@pytest.mark.parametrize("make_column", [pd.Series, pa.array, lambda values: pa.chunked_array([values])])
def test_pandas_and_arrow_columns_are_accepted(tmp_path, make_column):
    collection = Collection.create(tmp_path)
    collection.add(make_column([7, 8, 9]), make_column(list(X[:3])))
    collection.answer("x", yes=make_column([7]), no=make_column(["8"]))
    collection.remove(make_column(["9"]))
    assert (get_annotations(collection), len(collection)) == ({"7": (["x"], []), "8": ([], ["x"])}, 2)


def test_directory_of_shards_is_mirrored_with_attributes(tmp_path):
    for start in (0, 3):
        columns = {"id": IDS[start : start + 3], "vector": list(X[start : start + 3]), "year": [2019, 2020, 2021]}
        parquet.write_table(pa.table(columns), tmp_path / f"part-{start}.parquet")
    collection = Collection.create(tmp_path)
    assert collection.update().added == 6
    assert get_paths(collection.browse(item_filter=ItemFilter(where={"year": 2020}))) == ["id 1", "id 4"]
    (tmp_path / "part-0.parquet").unlink()
    assert collection.update().removed == 3


def test_stray_file_is_no_source_of_an_added_collection(vectors, tmp_path):
    np.save(tmp_path / "own/queries.npy", X)
    assert (vectors.update().added, len(vectors)) == (0, 300)


@pytest.mark.parametrize("shard_numbers", [[0, 1, 2], [2, 3]])
def test_shifted_shards_do_not_move_annotations(tmp_path, shard_numbers):
    def write_shards(numbers, seed=0):
        for path in tmp_path.glob("*.npy"):
            path.unlink()
        for number in numbers:
            np.save(tmp_path / f"part-{number}.npy", np.random.default_rng([seed, number]).normal(size=(3, 4)))

    write_shards([1, 2])
    with Collection.create(tmp_path) as collection:
        collection.update()
        collection.label(["1"], "x")
        write_shards(shard_numbers)
        with pytest.raises(ValueError, match="would pass to other vectors"):
            collection.update()
        write_shards([1, 2, 3])
        assert collection.update().embedded == 3
        write_shards([1, 2, 3], seed=1)
        assert (collection.update().changed, collection.item("1").labels) == (9, ["x"])
