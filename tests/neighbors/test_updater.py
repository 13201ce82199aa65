"""`IndexUpdater`: when it trains and saves, and what it does with a file that it cannot trust."""

import subprocess
import sys

import numpy as np
import pytest

from hashlens.neighbors import IndexUpdater, exact, inverted_file, updater
from hashlens.neighbors.inverted_file import InvertedFile
from tests.neighbors.brute_force import generate_embeddings

EMBEDDINGS = generate_embeddings(2200)


@pytest.fixture
def trained_counts(monkeypatch):
    """The row count of each training. Arrays of over 500 rows get an inverted file."""
    counts, train_quantizer = [], inverted_file.train_quantizer
    monkeypatch.setattr(exact, "MAX_SMALL_ROWS", 500)
    monkeypatch.setattr(
        inverted_file, "train_quantizer", lambda rows, *rest: counts.append(len(rows)) or train_quantizer(rows, *rest)
    )
    return counts


def assert_rows_find_themselves(index_updater, embeddings):
    rows, _ = index_updater.create_index(embeddings).search(embeddings.astype(np.float32), 1)
    assert np.mean(rows[:, 0] == np.arange(len(embeddings))) > 0.995
    assert rows[-1, 0] == len(embeddings) - 1


def test_growth_encodes_new_rows_and_retrains_only_after_doubling(tmp_path, trained_counts):
    path, states = tmp_path / "index", []
    index_updater = IndexUpdater(path)
    for row_count in (400, 1000, 1010, 1100, 1300, 2000):
        index_updater.update_file(EMBEDDINGS[:row_count])
        saved = InvertedFile.load(path, EMBEDDINGS)
        states.append(saved and (saved.row_count, saved.calibration.row_count))
        assert_rows_find_themselves(IndexUpdater(path), EMBEDDINGS[:row_count])
    assert states == [None, (1000, 1000), (1000, 1000), (1100, 1000), (1300, 1300), (2000, 2000)]
    assert trained_counts == [1000, 2000]


@pytest.mark.parametrize("row_count", [700, 1030, 2200])
def test_search_is_correct_when_the_file_has_more_or_fewer_rows(tmp_path, trained_counts, row_count):
    IndexUpdater(tmp_path / "index").update_file(EMBEDDINGS[:1000])
    assert_rows_find_themselves(IndexUpdater(tmp_path / "index"), EMBEDDINGS[:row_count])
    assert trained_counts == [1000]


@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped bit", "other rows", "other version"])
def test_invalid_file_is_rebuilt(tmp_path, trained_counts, monkeypatch, damage):
    path = tmp_path / "index"
    IndexUpdater(path).update_file(EMBEDDINGS[-1000:] if damage == "other rows" else EMBEDDINGS[:1000])
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= damage == "flipped bit"
    path.write_bytes(content[: {"empty": 0, "truncated": -100}.get(damage)])
    monkeypatch.setattr(inverted_file, "FORMAT_VERSION", inverted_file.FORMAT_VERSION + (damage == "other version"))
    for _ in range(2):
        assert_rows_find_themselves(IndexUpdater(path), EMBEDDINGS[:1000])
    assert trained_counts == [1000, 1000]


def test_unwritable_file_only_logs_a_warning(tmp_path, trained_counts, caplog):
    index_updater = IndexUpdater(tmp_path / "missing" / "index")
    for _ in range(2):
        assert_rows_find_themselves(index_updater, EMBEDDINGS[:1000])
    assert trained_counts == [1000]
    assert "Could not save" in caplog.text


def test_file_takes_about_120_bytes_per_row_at_768_dimensions(tmp_path, trained_counts):
    IndexUpdater(tmp_path / "index").update_file(generate_embeddings(4000, 768))
    assert (tmp_path / "index").stat().st_size < 4000 * 125


def test_small_array_needs_neither_numba_nor_a_file(tmp_path):
    script = f"""
import pathlib, sys, numpy
from {updater.__name__} import IndexUpdater
rows, updater = numpy.ones((10_000, 8), numpy.float16), IndexUpdater(pathlib.Path("index"))
updater.update_file(rows)
assert updater.create_index(rows).search(numpy.ones((1, 8), numpy.float32), 2)[0].tolist() == [[0, 1]]
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not any(tmp_path.iterdir())
