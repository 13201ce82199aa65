"""Degenerate collections, and caches that a write must invalidate."""

import numpy as np
import pytest

from hashlens import Collection
from hashlens.collection.learning import model_file
from hashlens.collection.retrieval import predictors
from tests.albums import get_paths


def get_probabilities(collection, label):
    return {hit.path: hit.probability for hit in collection.search(keywords=[label], k=10_000_000)}


@pytest.mark.usefixtures("retrieval_mode")
@pytest.mark.parametrize("is_trained", [False, True])
@pytest.mark.parametrize(
    "vectors",
    [np.ones((1, 8)), np.eye(2, 8), np.ones((30, 8)), np.eye(30, 8), np.random.default_rng(0).normal(size=(30, 1))],
    ids=["one row", "two rows", "equal rows", "zero rows", "one dimension"],
)
def test_degenerate_collection_gives_finite_results(tmp_path, vectors, is_trained):
    collection, ids = Collection.create(tmp_path), [str(row) for row in range(len(vectors))]
    collection.add([*ids, "removed"], [*vectors, vectors[0]], attributes={"size": [1] * (len(ids) + 1)})
    assert len(collection.suggest(50)) == len(ids) + 1
    collection.label(ids[:3], "positive")
    collection.label(ids[:3], "same")
    collection.label(ids[-1:], "negative", present=False)
    collection.label(["removed"], "missing")
    collection.remove(["removed"])
    if is_trained:
        collection.train()
    for arguments in [
        {"keywords": ["positive"]},
        {"keywords": ["positive"], "exclude": ["same"]},
        {"any_keywords": ["negative", "missing"]},
        {"exclude": ["missing"]},
        {"keywords": ["missing"], "like": [ids[-1], vectors[0]]},
        {"keywords": ["missing"], "unlike": [vectors[0]]},
    ]:
        hits = collection.search(**arguments, k=50)
        assert np.isfinite([[hit.score, hit.probability] for hit in hits]).all()
        assert len(collection.search(**arguments, k=2)) == min(2, len(hits))
        assert set(get_paths(collection.search_all(**arguments, min_probability=0))) == set(get_paths(hits))
        assert collection.search(**arguments, where={"size": 2}) == []
        assert collection.search_all(**arguments, where={"size": 2}) == []
    assert np.isfinite([hit.score for hit in collection.search([ids[-1]])]).all()
    assert sorted(get_paths(collection.search_all(keywords=["positive"], min_probability=1))) == ids[:3]
    assert len(list(collection.tag())) == len(collection.suggest(50, "missing")) == len(ids)
    assert all(0 <= doubt.probability <= 1 for doubt in collection.doubts())
    collection.answer("missing", no=collection.sample_audit("missing"))
    assert collection.estimate_recall("missing").missing_high == 0


def test_example_may_be_a_single_row_or_an_integer_id(clustered):
    collection, vectors, _ = clustered
    expected = get_paths(collection.search([vectors[7]]))
    for like in vectors[7:8], [vectors[7:8]], [7], [np.int64(7)]:
        assert get_paths(collection.search(like)) == expected


def test_example_vector_finds_a_row_that_was_added_after_a_search(clustered):
    collection, vectors, tags = clustered
    collection.answer("a", *(np.flatnonzero(tags["a"][:100] == value).tolist() for value in (1, 0)))
    collection.train()
    collection.search([vectors[0]])
    collection.add(["new"], -vectors[:1])
    assert get_paths(collection.search([-vectors[0]], k=1)) == ["new"]


@pytest.mark.parametrize("is_trained", [False, True])
def test_cached_models_equal_new_ones_after_each_write(animals, monkeypatch, is_trained):
    monkeypatch.setattr(predictors, "MIN_SAVED_FIT_SECONDS", 0)
    if is_trained:
        animals.train()
    writer = Collection.open(directory := animals.image_directory)
    for write in [
        lambda: writer.label(["fox/9.png"], "cat"),
        writer.undo,
        lambda: writer.rename_label("cat", "CAT"),
        lambda: ((directory / "cat/0.png").unlink(), writer.update()),
        writer.compact,
        lambda: writer.rename_label("dog", "cat"),
        writer.train,
    ]:
        get_probabilities(animals, "cat")
        write()
        from_file, from_memory = (get_probabilities(each, "cat") for each in (Collection.open(directory), animals))
        for path in directory.glob(".hashlens/*label-*.npz"):
            path.unlink()
        expected = pytest.approx(get_probabilities(Collection.open(directory), "cat"), abs=1e-4)
        assert (from_file, from_memory) == (expected, expected)


@pytest.mark.parametrize("positive_count", [1, 5])
def test_hasher_of_a_deleted_label_does_not_rank_a_new_label_of_that_name(animals, positive_count):
    animals.train()
    animals.delete_label("cat")
    animals.label([f"fox/{seed}.png" for seed in range(positive_count)], "cat")
    assert {hit.path[:3] for hit in animals.search(keywords=["cat"], k=15)} == {"fox"}


def test_search_works_when_no_derived_file_can_be_written(scenes, truth, monkeypatch):
    def deny_write(path):
        raise PermissionError(path)

    monkeypatch.setattr(predictors, "MIN_SAVED_FIT_SECONDS", 0)
    scenes.label(list(truth["kite"])[:2], "kite")
    for path in scenes.image_directory.glob(".hashlens/*neutral-text.npy"):
        path.unlink()
    for module in predictors, model_file:
        monkeypatch.setattr(module, "write_atomically", deny_write)
    hits = Collection.open(scenes.image_directory).search_all(keywords=["kite"])
    assert set(get_paths(hits)) == truth["kite"].keys()
