"""Predictions, suggestions, doubts and audits."""

import io

import numpy as np
import pytest

from hashlens import Collection
from hashlens.collection.curation import audits
from tests.albums import FAST_SETTINGS, get_annotations, get_paths, make_image_bytes, write_file


def answer_items(collection, items, is_positive):
    collection.answer("a", *([item for item in items if is_positive[int(item.path)] == value] for value in (1, 0)))


@pytest.fixture
def partly_annotated(clustered):
    collection, _, tags = clustered
    answer_items(collection, [collection.item(str(row)) for row in range(400)], tags["a"])
    return collection, tags["a"]


@pytest.mark.usefixtures("retrieval_mode")
@pytest.mark.parametrize("is_trained", [False, True])
def test_search_tag_and_predict_give_one_probability(partly_annotated, is_trained):
    collection, is_positive = partly_annotated
    if is_trained:
        collection.train()
    expected = {hit.path: hit.probability for hit in collection.search_all(keywords=["a"], min_probability=0.3)}
    assert {item.path: labels["a"] for item, labels in collection.tag(0.3) if labels} == pytest.approx(
        expected, abs=1e-4
    )
    hit = collection.search(keywords=["a"], k=300)[-1]
    assert collection.predict(hit, 0) == {"a": pytest.approx(hit.probability, abs=1e-4)}
    returned = [int(path) for path, probability in expected.items() if probability >= 0.5]
    assert is_positive[returned].sum() > 0.85 * max(len(returned), is_positive.sum())


def test_tag_applies_the_labels_of_another_collection(animals, clustered, tmp_path):
    animals.train()
    for kind, name in enumerate(["cat", "dog", "fox"]):
        write_file(tmp_path / "other" / f"{name}.png", make_image_bytes(kind, 77))
    other = Collection.create(tmp_path / "other", **FAST_SETTINGS)
    other.update()
    other.label(["fox.png"], "FOX", present=False)
    predictions = {item.path: list(labels) for item, labels in other.tag(model=animals)}
    assert predictions == {"cat.png": ["cat"], "dog.png": ["dog"], "fox.png": []}
    with pytest.raises(ValueError, match="same encoder"):
        other.tag(model=clustered[0])
    other.delete_label("fox")
    with pytest.raises(ValueError, match="no annotations"):
        animals.tag(model=other)
    with pytest.raises(TypeError, match="must be a Collection"):
        other.tag(model=animals.image_directory)


def test_suggestions_are_unannotated_and_uncertain(partly_annotated):
    collection, _ = partly_annotated
    probabilities = {item.path: labels["a"] for item, labels in collection.tag(0) if labels}
    for label in (None, "a"):
        assert len(set(get_paths(collection.suggest(20, label))) - set(get_annotations(collection))) == 20
    variances = {path: p * (1 - p) for path, p in probabilities.items()}
    assert np.mean([variances[item.path] for item in collection.suggest(20, "a")]) > 3 * np.mean([*variances.values()])


@pytest.mark.parametrize("is_trained", [False, True])
def test_wrong_annotations_are_doubted_until_confirmed(animals, is_trained):
    animals.answer("cat", yes=[*(f"cat/{seed}.png" for seed in range(5, 15)), "fox/9.png"], no=["cat/15.png"])
    if is_trained:
        animals.train()
    doubts = {(doubt.item.path, doubt.label, doubt.present) for doubt in animals.doubts()}
    assert doubts == {("cat/15.png", "cat", False), ("fox/9.png", "cat", True)}
    animals.confirm(["fox/9.png"], "cat")
    assert [doubt.item.path for doubt in animals.doubts(label="cat")] == ["cat/15.png"]


@pytest.mark.parametrize("max_scored_rows", [0, 10**6])
def test_audit_estimates_the_missing_positives(partly_annotated, monkeypatch, max_scored_rows):
    monkeypatch.setattr(audits, "MAX_SCORED_ROWS", max_scored_rows)
    collection, is_positive = partly_annotated
    assert collection.estimate_recall("a") is None
    sample = collection.sample_audit("a", 600)
    assert len(set(get_paths(sample)) - set(get_annotations(collection))) == 600
    assert collection.estimate_recall("a") is None
    answer_items(collection, sample[:10], is_positive)
    assert get_paths(collection.pending_audit("a")) == get_paths(sample[10:])
    assert collection.estimate_recall("a").advice == "finish_audit"
    answer_items(collection, sample[10:], is_positive)
    estimate = collection.estimate_recall("a")
    assert estimate.found_count == collection.labels()["a"].yes
    assert estimate.recall == pytest.approx(estimate.found_count / is_positive.sum(), abs=0.12)
    assert (estimate.advice, collection.pending_audit("a")) == ("done", [])


def test_answers_from_later_searches_are_not_part_of_an_abandoned_audit(partly_annotated):
    collection, is_positive = partly_annotated
    sample = collection.sample_audit("a", 200)
    answer_items(collection, sample[:100], is_positive)
    before = collection.estimate_recall("a")
    answer_items(collection, [item for item in sample[101:] if is_positive[int(item.path)]], is_positive)
    after = collection.estimate_recall("a")
    assert (after.answered_count, after.predicted_recall) == (100, before.predicted_recall)
    assert after.found_count > before.found_count
    assert after.found_count + after.missing_count == pytest.approx(before.found_count + before.missing_count)


def test_earlier_audit_is_reported_only_while_it_alone_has_enough_answers(partly_annotated):
    collection, is_positive = partly_annotated
    for sample_size, answered_count, expected in [(100, 2, 100), (101, 20, 101), (102, 40, 102), (103, 5, 102)]:
        answer_items(collection, collection.sample_audit("a", sample_size)[:answered_count], is_positive)
        assert collection.estimate_recall("a").sample_size == expected


def test_nothing_is_missing_once_every_item_is_annotated(partly_annotated):
    collection, is_positive = partly_annotated
    answer_items(collection, collection.sample_audit("a", 40), is_positive)
    collection.answer("a", *(np.flatnonzero(is_positive == value).tolist() for value in (1, 0)))
    estimate = collection.estimate_recall("a")
    assert (estimate.missing_high, estimate.recall_low, estimate.advice) == (0, 1, "done")


def test_audit_survives_a_rename_and_a_backup(partly_annotated, clustered, tmp_path):
    collection, is_positive = partly_annotated
    answer_items(collection, collection.sample_audit("a", 50), is_positive)
    expected = collection.estimate_recall("a")
    collection.rename_label("a", "c")
    collection.export_labels(backup := io.StringIO())
    (tmp_path / "backup.csv").write_text(backup.getvalue(), "utf-8", newline="")
    restored = Collection.create(tmp_path, tmp_path / "restored")
    restored.add([str(row) for row in range(3000)], clustered[1])
    restored.import_labels(tmp_path / "backup.csv")
    assert restored.estimate_recall("c") == expected


def test_positive_for_another_exclusive_label_answers_an_audit(clustered):
    collection, _, _ = clustered
    collection.label(["0"], "a", exclusive=True)
    sample = collection.sample_audit("a", 10)
    collection.label(sample[:4], "b", exclusive=True)
    assert get_paths(collection.pending_audit("a")) == get_paths(sample[4:])
    assert collection.estimate_recall("a").answered_count == 4
