"""`EmbeddingIndex`, with and without an inverted file, against brute force."""

from dataclasses import replace

import numpy as np
import pytest

from hashlens.neighbors import EmbeddingIndex, exact, searcher
from hashlens.neighbors.inverted_file import InvertedFile
from tests.neighbors.brute_force import compute_cosines, generate_embeddings, measure_recall, normalize_vectors

ROW_COUNT = 12_000
EMBEDDINGS = generate_embeddings(ROW_COUNT)
QUERIES = generate_embeddings(300, seed=1).astype(np.float32)
WEIGHTS = np.random.default_rng(2).normal(0, 3, (30, 48)).astype(np.float32)


@pytest.fixture(scope="module")
def inverted_file():
    """It lags: the last 50 rows are in no list."""
    return InvertedFile.build(EMBEDDINGS[:-50])


@pytest.fixture(params=["exact", "exact in chunks", "inverted file"])
def create_index(request, inverted_file, monkeypatch):
    monkeypatch.setattr(searcher, "MIN_SCAN_COUNT", 0)
    if request.param == "exact in chunks":
        monkeypatch.setattr(exact, "MAX_VALUES", 1 << 19)
    selected = inverted_file if request.param == "inverted file" else None
    return lambda unused_rows=None: EmbeddingIndex(EMBEDDINGS, unused_rows, selected)


@pytest.mark.parametrize("k", [1, 10, 35, 100, 700])
def test_search_reaches_the_recall(create_index, k):
    rows, scores = create_index().search(QUERIES, k)
    assert rows.shape == (300, k)
    assert measure_recall(rows, scores, compute_cosines(QUERIES, EMBEDDINGS)) >= 0.95


def test_calibration_decides_how_many_lists_are_probed(inverted_file):
    def measure_with_ratios(factor):
        ratios = tuple(factor * ratio for ratio in inverted_file.calibration.max_gap_ratios)
        changed = replace(inverted_file, calibration=inverted_file.calibration._replace(max_gap_ratios=ratios))
        matches = EmbeddingIndex(EMBEDDINGS, None, changed).search(QUERIES, 10)
        return measure_recall(*matches, compute_cosines(QUERIES, EMBEDDINGS))

    assert measure_with_ratios(0.1) < 0.95 <= measure_with_ratios(1) < measure_with_ratios(10)


def test_recall_holds_for_queries_without_the_near_copies_that_every_row_has():
    originals = normalize_vectors(generate_embeddings(600)).repeat(20, axis=0)
    embeddings = (originals + np.random.default_rng(0).normal(0, 0.01, originals.shape)).astype(np.float16)
    matches = EmbeddingIndex(embeddings, None, InvertedFile.build(embeddings)).search(QUERIES, 10)
    assert measure_recall(*matches, compute_cosines(QUERIES, embeddings)) >= 0.95


def test_recall_holds_for_queries_far_from_the_rows(inverted_file):
    queries = np.random.default_rng(0).normal(size=(100, 48)).astype(np.float32) * np.arange(48) ** 2
    matches = EmbeddingIndex(EMBEDDINGS, None, inverted_file).search(queries, 10)
    assert measure_recall(*matches, compute_cosines(queries, EMBEDDINGS)) >= 0.98


def test_results_do_not_depend_on_the_batch_or_the_thread_count(inverted_file, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    index = EmbeddingIndex(EMBEDDINGS, None, inverted_file)
    singles = [index.search(query[None], 10)[0][0] for query in QUERIES]
    np.testing.assert_array_equal(index.search(QUERIES, 10)[0], singles)


@pytest.mark.parametrize("allowed_count", [None, 0, 7, 300, 2000])
def test_filters_never_shorten_a_result(create_index, allowed_count):
    unused_rows = np.arange(0, ROW_COUNT, 5)
    index, all_cosines = create_index(unused_rows), compute_cosines(WEIGHTS, EMBEDDINGS)
    recalls = []
    for weights, cosines in zip(WEIGHTS, all_cosines, strict=True):
        order = np.argsort(cosines)  # the allowed rows score worst, and the excluded ones best
        allowed_rows = None if allowed_count is None else np.sort(order[:allowed_count])
        excluded_rows = np.append(np.sort(order[-100:]), ROW_COUNT + 3)
        eligible_rows = np.setdiff1d(order[:allowed_count], np.union1d(unused_rows, excluded_rows))
        rows, scores = index.search_linear(weights, 20, allowed_rows, excluded_rows)
        assert len(rows) == min(20, len(eligible_rows))
        if len(rows):
            cosines[np.setdiff1d(order, eligible_rows)] = -np.inf
            recalls.append(measure_recall(rows[None], scores[None] / np.linalg.norm(weights), cosines[None]))
    assert allowed_count == 0 or np.mean(recalls) >= 0.98


@pytest.mark.parametrize("used_step", [2, 8, 20])
def test_recall_holds_when_most_rows_are_unused(create_index, used_step):
    used_rows = np.arange(0, ROW_COUNT, used_step)
    matches = create_index(np.setdiff1d(np.arange(ROW_COUNT), used_rows)).search(QUERIES, 10)
    assert measure_recall(*matches, compute_cosines(QUERIES, EMBEDDINGS, used_rows)) >= 0.95


@pytest.mark.parametrize("quantile", [0, 0.5, 0.999])
def test_find_above_misses_no_row(create_index, quantile):
    index = create_index(np.arange(0, ROW_COUNT, 5))
    for weights in WEIGHTS[:5]:
        expected_scores = normalize_vectors(EMBEDDINGS) @ weights
        threshold = np.quantile(expected_scores, quantile) - 1e-3
        rows, scores = index.find_above(weights, threshold, excluded_rows=np.arange(1, ROW_COUNT, 5))
        is_expected = (expected_scores >= threshold) & (np.arange(ROW_COUNT) % 5 > 1)
        np.testing.assert_array_equal(rows, np.flatnonzero(is_expected))
        np.testing.assert_allclose(scores, expected_scores[rows], atol=1e-4)


def test_zero_weights_score_every_row_zero(create_index):
    index, zeros = create_index(), np.zeros(48, np.float32)
    assert index.search_linear(zeros, 5)[1].tolist() == [0] * 5
    assert [len(index.find_above(zeros, threshold)[0]) for threshold in (0, 0.1)] == [ROW_COUNT, 0]


@pytest.mark.parametrize(("value", "message"), [(0, "is all zeros"), (np.nan, "holds NaN"), (np.inf, "holds NaN")])
def test_invalid_query_is_named(create_index, value, message):
    queries = QUERIES.copy()
    queries[200] = value
    with pytest.raises(ValueError, match=f"Query 200 {message}"):
        create_index().search(queries, 3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_query_length_does_not_matter(create_index, scale):
    index = create_index()
    np.testing.assert_array_equal(index.search(QUERIES[:9] * np.float32(scale), 5)[0], index.search(QUERIES[:9], 5)[0])


def generate_degenerate_embeddings(kind):
    rng = np.random.default_rng(0)
    match kind:
        case "one dimension":
            return rng.normal(size=(1500, 1))
        case "isotropic":
            return rng.normal(size=(3000, 70))
        case "nearly parallel":
            return 50 + rng.normal(size=(3000, 33))
        case "identical":
            return np.ones((1500, 20))
        case "sparse, with zero rows":
            return rng.random((3000, 130)) * (rng.random((3000, 130)) < 0.02)
        case _:
            return rng.normal(size=(260, 5)) @ rng.normal(size=(5, 4300))


@pytest.mark.parametrize(
    "kind", ["one dimension", "isotropic", "nearly parallel", "identical", "sparse, with zero rows", "wide"]
)
def test_recall_holds_for_degenerate_embeddings(kind):
    queries, embeddings = np.split(generate_degenerate_embeddings(kind).astype(np.float16), [100])
    queries = queries[queries.any(axis=1)].astype(np.float32)
    index = EmbeddingIndex(embeddings, None, InvertedFile.build(embeddings))
    assert measure_recall(*index.search(queries, 10), compute_cosines(queries, embeddings)) >= 0.95
    assert sorted(index.search(queries[:1], 10**6)[0][0]) == list(range(len(embeddings)))


def test_few_excluded_rows_affect_only_their_own_search():
    embeddings = np.random.default_rng(0).standard_normal((1000, 8)).astype(np.float16)
    weights = np.ones(8, np.float32)
    best = EmbeddingIndex(embeddings).search_linear(weights, 6)[0]
    index = EmbeddingIndex(embeddings, best[:1])
    for excluded in best[[0, 1]], best[[2]]:
        rows = index.search_linear(weights, 1000, excluded_rows=np.sort(excluded))[0]
        assert len(rows) == 998
        assert rows[:4].tolist() == [row for row in best[1:] if row not in excluded]
