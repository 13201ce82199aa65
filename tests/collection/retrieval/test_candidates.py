"""Searches through the codes agree with scoring every row, while scoring few rows."""

import numpy as np
import pytest

from hashlens import Region
from hashlens.collection.retrieval import candidates, scoring
from hashlens.collection.retrieval.candidates import score_rows
from tests.albums import get_paths


def annotate_first_rows(collection, tags, count=200):
    for label, is_positive in tags.items():
        collection.answer(label, *([str(row) for row in range(count) if is_positive[row] == value] for value in (1, 0)))


def compare_with_exhaustive(monkeypatch, search, min_depth=24):
    """Return the recall of `search` through the codes, and the number of rows that it scored."""
    expected, scored_counts = set(get_paths(search())), []
    assert expected

    def count_and_score(table, rows, score):
        scored_counts.append(len(rows))
        return score_rows(table, rows, score)

    with monkeypatch.context() as patch:
        patch.setattr(candidates, "MAX_EXHAUSTIVE_ROWS", 0)
        patch.setattr(candidates, "MIN_DEPTH", min_depth)
        patch.setattr(candidates, "score_rows", count_and_score)
        return len(expected.intersection(get_paths(search()))) / len(expected), sum(scored_counts)


@pytest.mark.parametrize("is_trained", [False, True])
def test_top_20_matches_exhaustive_scoring(clustered, monkeypatch, is_trained):
    collection, _, tags = clustered
    annotate_first_rows(collection, tags)
    if is_trained:
        collection.train()
    for arguments in [
        {"like": ["500"]},
        {"keywords": ["a"]},
        {"keywords": ["a", "b"]},
        {"keywords": ["a"], "exclude": ["b"]},
        {"any_keywords": ["a", "b"]},
        {"like": ["500"], "keywords": ["b"]},
        {"like": ["500"], "unlike": ["501"]},
    ]:
        recall, scored_count = compare_with_exhaustive(
            monkeypatch, lambda a=arguments: collection.search(**a, unjudged=True)
        )
        assert recall >= 0.95, arguments
        assert scored_count < 2000, arguments
    assert compare_with_exhaustive(monkeypatch, lambda: collection.search_all(keywords=["a"]))[0] == 1


def test_region_codes_find_words_and_boxes(scenes, truth, monkeypatch):
    for arguments in {"keywords": ["kite"]}, {"like": [Region(*next(iter(truth["boat"].items())))]}:
        recall, scored_count = compare_with_exhaustive(monkeypatch, lambda a=arguments: scenes.search(**a, k=2), 2)
        assert recall == 1
        assert scored_count < 200


def test_region_index_ranks_the_true_regions_first_and_survives_damage(scenes, truth):
    snapshot = scenes._get_snapshot()
    direction = snapshot.table.encoder.encode_text(["lamp"])[0]
    expected = {scenes.item(path).row for path in truth["lamp"]}
    for attempt in range(3):  # built, loaded, then built again
        snapshot.table_cache.clear()
        index = candidates.get_region_index(snapshot, snapshot.table)
        assert set(index.search(direction, len(expected), None, np.empty(0, np.int64))) == expected
        if attempt == 1:
            snapshot.table.get_derived_path("region-quantizer.npz").write_bytes(b"PK")


@pytest.mark.usefixtures("retrieval_mode")
def test_annotated_matches_come_first_for_any_mix_of_keywords(clustered, monkeypatch, tmp_path):
    """The tags are random, so no model can predict them."""
    collection, random = clustered[0], np.random.default_rng(1)
    tags = {str(row): {name for name in "xyz" if random.random() < 0.4} or {"w"} for row in range(1500)}
    (tmp_path / "labels.csv").write_text("path,tags\n" + "".join(f"{i},{';'.join(tags[i])}\n" for i in tags))
    collection.import_labels(tmp_path / "labels.csv")
    for keywords, exclude in [("xy", ""), ("xyz", ""), ("x", "y"), ("xy", "z")]:
        expected = {path for path in tags if tags[path] >= set(keywords) and not tags[path] & set(exclude)}
        assert set(get_paths(collection.search(None, list(keywords), list(exclude), k=20))) <= expected
        assert set(get_paths(collection.search(None, list(keywords), list(exclude), k=len(expected)))) == expected


@pytest.mark.usefixtures("retrieval_mode")
def test_results_do_not_depend_on_the_length_of_the_query(clustered):
    collection, vectors, tags = clustered
    annotate_first_rows(collection, tags)
    collection.train()
    for query in vectors[300:305] + 1:
        expected = get_paths(collection.search([query], k=10))
        for scale in (1 / np.linalg.norm(query), 1e-25, 1e25):
            assert get_paths(collection.search([query * scale], k=10)) == expected
        stored = vectors.astype(np.float16).astype(float)
        nearest = np.argsort(-(stored @ query) / np.linalg.norm(stored, axis=1))[:10]
        assert get_paths(collection.search([query], k=10, ignore_labels=True)) == nearest.astype(str).tolist()


@pytest.mark.parametrize("arguments", [{"keywords": ["a"]}, {"exclude": ["a"]}])
def test_search_all_reads_past_the_annotated_matches(clustered, monkeypatch, arguments):
    """The best matches are annotated, as after many pages, so they fill the top of every ranking."""
    collection, vectors, tags = clustered
    annotate_first_rows(collection, tags)
    order = np.argsort(-vectors[:, 0] / np.linalg.norm(vectors, axis=1))
    collection.answer("a", order[:200].tolist(), order[-1000:].tolist())
    collection.train()
    assert compare_with_exhaustive(monkeypatch, lambda: collection.search_all(**arguments), 8)[0] >= 0.99


def test_annotated_matches_that_are_too_many_to_score_are_searched_by_their_codes(clustered, monkeypatch):
    """Most positives are random rows, which no ranking of all rows would reach."""
    collection, _, tags = clustered
    annotate_first_rows(collection, tags, 1000)
    collection.label(list(range(2000, 2100)), "a")
    monkeypatch.setattr(scoring, "MAX_REQUIRED_ROWS", 10)
    arguments = {"keywords": ["a"], "unjudged": "b", "k": 20}  # "b" omits the predictable positives
    recall, scored_count = compare_with_exhaustive(monkeypatch, lambda: collection.search(**arguments))
    assert (recall, scored_count < 1000) == (1, True)
