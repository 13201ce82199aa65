import multiprocessing
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from hashlens.codes import CodeIndex, Query, merging, searcher
from tests.codes.reference import make_codes, rank_by_brute_force

CODES = make_codes(np.random.default_rng(0), 6000, 60, 0.3)


@pytest.fixture
def index():
    index = CodeIndex(60)
    index.add(CODES)
    return index


@pytest.mark.parametrize("seed", range(4))
def test_random_operations_match_dict_model(monkeypatch, tmp_path, seed):
    monkeypatch.setattr(merging, "MIN_CLUSTERED_ROWS", 200)
    monkeypatch.setattr(merging, "MAX_ROWS", 1500)
    rng, index, model, highest = np.random.default_rng(seed), CodeIndex(60), {}, -1
    for action in rng.choice(["add", "add ids", "remove", "reload", "pickle", "search"], 150):
        rows = rng.integers(len(CODES), size=rng.choice([0, 1, 30, 400]))
        if action.startswith("add"):
            unused = rng.permutation(np.setdiff1d(np.arange(-50, len(model) + 500), list(model)))[: len(rows)]
            ids = index.add(CODES[rows], unused if action == "add ids" else None)
            assert action == "add ids" or ids.tolist() == [*range(highest + 1, highest + 1 + len(rows))]
            model.update(zip(ids.tolist(), rows, strict=True))
            highest = max([highest, *model])
        elif action == "remove":
            index.remove(removed_ids := rng.permutation(list(model))[: len(rows)])
            model = {id_: row for id_, row in model.items() if id_ not in removed_ids}
        elif action == "reload":
            index.save(tmp_path / "index")
            index = CodeIndex.load(tmp_path / "index")
        elif action == "pickle":
            index = pickle.loads(pickle.dumps(index))
        else:
            ids = np.array(sorted(model), np.int64)
            codes = CODES[[model[id_] for id_ in ids]]
            np.testing.assert_array_equal(index.ids, ids)
            np.testing.assert_array_equal(index.codes(ids), codes)
            expected = rank_by_brute_force(Query(CODES[:5]), codes, ids, 60)[0][:, :20]
            np.testing.assert_array_equal(index.search(CODES[:5], 20).ids, expected)
        assert len(index) == len(model)


def test_small_additions_bound_segment_count_and_keep_large_segment(index):
    index.search(CODES[:1], 1)
    large = index._segments[0]
    for row in range(200):
        index.add(CODES[row])
        assert len(index._segments) <= merging.MAX_UNCLUSTERED_SEGMENTS + 2
    assert index.search(CODES[199], 2).ids.tolist() == [[199, 6199]]
    assert [segment is large for segment in index._segments] == [True, False]


@pytest.mark.parametrize("n_bits", [64, 256])
def test_memory_overhead_is_under_25_percent(index, n_bits):
    codes = make_codes(np.random.default_rng(0), 100_000, n_bits, 0.3)
    index.search(CODES[:1], 1)  # compiles
    tracemalloc.start()
    large = CodeIndex(n_bits)
    large.add(codes)
    large.search(codes[:1], 1)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert codes.nbytes < held - 8 * len(codes) < 1.25 * codes.nbytes


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, np.float16, lambda x: np.repeat(x, 2, 1)[:, ::2]]
)
def test_array_type_and_layout_do_not_change_results(index, convert):
    other, weights = CodeIndex(60), np.arange(180).reshape(3, 60)
    other.add(convert(CODES))
    matches = other.search(Query(convert(CODES[:3]), convert(weights)), 5, allowed=set(range(900)))
    np.testing.assert_array_equal(matches.ids, index.search(Query(CODES[:3], weights), 5, range(900)).ids)


def test_results_are_not_padded(index):
    assert CodeIndex(60).search(CODES[:2], 5).ids.shape == (2, 0)
    assert [len(item.ids) for item in CodeIndex(60, n_tables=2).range_search(CODES[:2], 5)] == [0, 0]
    assert index.search(CODES[:0], 5).ids.shape == (0, 5)
    assert index.search(CODES[:2], 10**12).ids.shape == (2, 6000)
    assert index.search(CODES[:2], 5, allowed=[]).ids.shape == (2, 0)
    assert sorted(index.search(CODES[:1], 5, allowed=[7, 7, 9, 10**9]).ids[0]) == [7, 9]


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda index: index.add(CODES[:2], [6000, 17]), "17 is in the index already"),
        (lambda index: index.add(CODES[:2], [7000, 7000]), "7000 is given twice"),
        (lambda index: index.add(CODES[:2], [7000]), "2 codes but 1 ids"),
        (lambda index: index.add(CODES[:1], [0.5]), "integers"),
        (lambda index: index.add(CODES[:, :5]), r"8 bytes, got the shape \(6000, 5\)"),
        (lambda index: index.add([[0] * 8, [256] * 8]), "row 1"),
        (lambda index: index.add([[0] * 8, [255] * 8]), "Row 1 has a 1 beyond its 60 bits"),
        (lambda index: index.remove([3, 6000]), "6000 is not in the index"),
        (lambda index: index.search(CODES[:1], 0), "k must be"),
        (lambda index: index.search(CODES[:1], 1, recall=0), "recall must be"),
        (lambda index: index.search(CODES[:1], 1, np.ones(6000, bool)), "flatnonzero"),
        (lambda index: index.search(Query(CODES[:2], np.ones((2, 64))), 1), r"\(2, 60\), got \(2, 64\)"),
        (lambda index: index.search(Query(CODES[:2], [[1] * 60, [-1] * 60]), 1), "row 1"),
        (lambda index: index.search(Query(CODES[:2], [[1] * 60, [np.nan] * 60]), 1), "row 1"),
        (lambda index: index.range_search(CODES[:1], np.nan), "radius must be"),
        (lambda index: CodeIndex(10_000), "at most 8,192"),
    ],
)
def test_invalid_argument_raises_and_leaves_index_unchanged(index, invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call(index)
    np.testing.assert_array_equal(index.ids, np.arange(6000))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a file that"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data.replace(b'"n_bits": 60', b'"n_bits": 64'), "damaged"),
    ],
)
def test_load_rejects_damaged_file(index, tmp_path, damage, message):
    index.save(path := tmp_path / "index")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        CodeIndex.load(path)


def test_load_rejects_newer_format(index, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hashlens.codes.serialization.FORMAT_VERSION", 2)
        index.save(tmp_path / "index")
    with pytest.raises(ValueError, match="has format 2"):
        CodeIndex.load(tmp_path / "index")


def test_additions_are_atomic_for_concurrent_searches():
    index, done = CodeIndex(60), threading.Event()
    order = rank_by_brute_force(Query(CODES[:1]), CODES, np.arange(6000), 60)[0][0]

    def search_until_done():
        while not done.is_set():
            matches = index.search(CODES[:1], 6000).ids[0]
            assert len(matches) % 100 == 0
            np.testing.assert_array_equal(matches, order[order < len(matches)])

    with ThreadPoolExecutor(4) as pool:
        searches = [pool.submit(search_until_done) for _ in range(4)]
        for start in range(0, 6000, 100):
            index.add(CODES[start : start + 100])
            index.search(CODES[:1], 1)
        done.set()
        for item in searches:
            item.result()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_can_search_and_add(index, monkeypatch):
    monkeypatch.setattr(searcher, "MIN_BYTES_PER_THREAD", 1)
    index.n_threads = 2
    expected = index.search(CODES[:9], 3).ids

    def run_child():
        np.testing.assert_array_equal(index.search(CODES[:9], 3).ids, expected)
        index.add(CODES[:1])

    with index._lock:  # as if another thread were adding
        (process := multiprocessing.get_context("fork").Process(target=run_child, daemon=True)).start()
    process.join(60)
    assert process.exitcode == 0
