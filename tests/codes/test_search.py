import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hashlens.codes import CodeIndex, Query, hash_tables, pack_bits, searcher
from hashlens.codes.kernels.jit import INSTRUCTION_SET
from tests.codes import reference
from tests.codes.reference import make_codes, rank_by_brute_force

AVX2 = "+avx,+avx2,+bmi,+bmi2,+popcnt"
TARGETS = {"avx2": ("haswell", AVX2), "generic": ("x86-64", "+sse2")}


@pytest.mark.parametrize("seed", range(60))
def test_equals_brute_force(seed):
    reference.check_random_case(seed)


@pytest.mark.parametrize("n_bits", reference.CODE_LENGTHS)
@pytest.mark.parametrize("weighted", [False, True])
def test_shared_scans_equal_brute_force(n_bits, weighted):
    reference.check_batch_case(n_bits, weighted)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 targets")
@pytest.mark.parametrize("target", ["avx512vbmi", *TARGETS])
def test_other_instruction_sets_equal_brute_force(target, tmp_path):
    """Run the cases on a narrower instruction set, or on AVX-512 with its own instructions emulated."""
    if target == INSTRUCTION_SET or (target == "avx2" and not INSTRUCTION_SET.startswith("avx512")):
        pytest.skip(f"this CPU's instruction set is {INSTRUCTION_SET}")
    if target in TARGETS:
        environment = dict(zip(("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"), TARGETS[target], strict=True))
    else:
        environment = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "1"}  # the real kernels' cache stays intact
    command = [sys.executable, "-m", "tests.codes.instruction_sets", target]
    result = subprocess.run(
        command, env=os.environ | environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_queries", [1, 5])
@pytest.mark.parametrize("n_distinct", [1, 3])
def test_ties_among_many_identical_codes_go_to_lowest_ids(weighted, n_queries, n_distinct):
    rng = np.random.default_rng(n_distinct)
    codes, ids = make_codes(rng, 150_000, 40, 0, n_distinct), rng.permutation(150_000)
    codes[rng.integers(len(codes), size=6), 0] ^= 1  # some are nearer than the mass, and some farther
    query = Query(
        make_codes(rng, n_queries, 40, 0.3, n_distinct), rng.random((n_queries, 40), np.float32) if weighted else None
    )
    index = CodeIndex(40, n_threads=1)
    index.add(codes, ids)
    np.testing.assert_array_equal(index.search(query, 10).ids, rank_by_brute_force(query, codes, ids, 40)[0][:, :10])


@pytest.mark.parametrize("allowed_fraction", [1, 0.1])
def test_max_rows_counts_allowed_rows_for_large_k(allowed_fraction):
    rng = np.random.default_rng(0)
    codes = pack_bits(rng.standard_normal((200_000, 6), np.float32) @ rng.standard_normal((6, 64), np.float32) > 0)
    query, allowed = (
        Query(codes[:10], abs(rng.standard_normal((10, 64)))),
        np.arange(0, 200_000, round(1 / allowed_fraction)),
    )
    index = CodeIndex(64)
    index.add(codes)
    matches, exact = index.search(query, 1000, allowed, max_rows=3000), index.search(query, 1000, allowed)
    assert np.isin(matches.ids, allowed).all()
    assert 0.85 < (matches.distances <= exact.distances[:, -1:]).mean() < 1


@pytest.mark.parametrize("n_queries", [1, 2, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_threaded_search_equals_brute_force(monkeypatch, n_queries, weighted):
    monkeypatch.setattr(searcher, "MIN_BYTES_PER_THREAD", 1)
    rng = np.random.default_rng(n_queries)
    codes = make_codes(rng, 300_000 if n_queries == 1 else 9000, 24, 0.3)
    query = Query(make_codes(rng, n_queries, 24, 0.3), rng.random((n_queries, 24), np.float32) if weighted else None)
    index = CodeIndex(24, n_threads=3)
    index.add(codes)
    ids, distances = rank_by_brute_force(query, codes, np.arange(len(codes)), 24)
    np.testing.assert_array_equal(index.search(query, 2000).ids, ids[:, :2000])
    radius = distances[0, 5]
    np.testing.assert_array_equal(index.range_search(query, radius)[0].ids, ids[0][distances[0] <= radius])


@pytest.mark.parametrize("seed", range(6))
def test_hash_table_search_equals_brute_force(monkeypatch, seed):
    monkeypatch.setattr(hash_tables, "CANDIDATE_COST_ROWS", 4)
    rng = np.random.default_rng(seed)
    n_bits, n_tables, radius = [(16, 1, 2), (64, 4, 7), (45, 3, 5)][seed % 3]
    codes = make_codes(rng, 20_000, n_bits, 0.08, n_clusters=300)
    index = CodeIndex(n_bits, n_tables=n_tables)
    index.add(codes)
    index.remove(np.arange(0, 20_000, 7))
    monkeypatch.setattr(searcher, "search_segment", None)  # nothing may be scanned
    ids, distances = rank_by_brute_force(Query(codes[:30]), codes[index.ids], index.ids, n_bits)
    for row, matches in enumerate(index.range_search(codes[:30], radius)):
        np.testing.assert_array_equal(matches.ids, ids[row][distances[row] <= radius])


@pytest.mark.parametrize("noise", [0.2, 0.5], ids=["clustered", "random"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("recall", [0.8, 0.95])
@pytest.mark.parametrize("segment_rows", [100_000, 20_000])
def test_recall_meets_target(monkeypatch, noise, weighted, recall, segment_rows):
    monkeypatch.setattr("hashlens.codes.index.MAX_ROWS", segment_rows)
    monkeypatch.setattr("hashlens.codes.merging.MAX_ROWS", segment_rows)
    rng = np.random.default_rng(0)
    codes = make_codes(rng, 100_100, 64, noise, n_clusters=200)
    index = CodeIndex(64)
    index.add(codes[100:])
    query = Query(codes[:100], rng.lognormal(size=(100, 64)).astype(np.float32) if weighted else None)
    matches, exact = index.search(query, 10, recall=recall), index.search(query, 10)
    assert (matches.distances <= exact.distances[:, -1:]).mean() >= recall


def test_approximate_search_returns_k_rows_and_includes_new_rows():
    codes = make_codes(np.random.default_rng(0), 50_000, 64, 0.1, n_clusters=200)
    index = CodeIndex(64)
    index.add(codes[3000:])
    assert sorted(index.search(codes[:1], 10, [5, 20_000, 46_999], recall=0.5).ids[0]) == [5, 20_000, 46_999]
    index.add(codes[:3000])
    assert not index.search(codes[:3000], 1, recall=0.5).distances.any()


def test_max_rows_finds_near_duplicates_and_stops_early():
    rng = np.random.default_rng(0)
    codes = make_codes(rng, 100_000, 256, 0.5)
    index, copies = CodeIndex(256), codes[:200] ^ pack_bits(rng.random((200, 256)) < 0.02)
    index.add(codes)
    matches = index.search(copies, 5, max_rows=4000)
    assert (matches.ids[:, 0] == np.arange(200)).mean() > 0.95
    assert (matches.distances > index.search(copies, 5).distances).any()


def test_small_weights_affect_ranking():
    index = CodeIndex(16)
    index.add([[0, 3], [0, 1], [1, 0]])
    matches = index.search(Query([[0, 0]], [[1.0] * 8 + [2.0**-16] * 8]), 3)
    assert matches.ids.tolist() == [[1, 0, 2]]
    assert matches.distances.tolist() == [[2.0**-16, 2.0**-15, 1.0]]


@pytest.mark.parametrize(("k", "recall"), [(1, 0.8), (10, 0.8), (10, 0.95), (200, 0.8), (200, 0.95)])
def test_recall_meets_target_among_many_ties_and_stops_early(k, recall):
    rng = np.random.default_rng(0)
    codes = pack_bits(rng.standard_normal((200_300, 14), np.float32) @ rng.standard_normal((14, 64), np.float32) > 0)
    index = CodeIndex(64)
    index.add(codes[300:])
    matches, exact = index.search(codes[:300], k, recall=recall), index.search(codes[:300], k)
    assert recall <= (matches.distances <= exact.distances[:, -1:]).mean() < 1
