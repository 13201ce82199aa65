"""Data sets, and their splits into queries and labelled rows."""

from urllib.error import URLError

import numpy as np
import pytest
import sklearn.datasets

from hashlens.evaluation.datasets import load_dataset
from hashlens.evaluation.splits import (
    BOTH_TAGS,
    NEAREST_COUNT,
    NEAREST_WITH_BOTH_TAGS,
    SAME_CLASS,
    split_by_class,
    split_by_tags,
)
from tests.evaluation.synthetic_datasets import write_datasets


@pytest.fixture
def directory(tmp_path):
    return write_datasets(tmp_path)


def find_row_indices(rows, data):
    return np.array([(row == data.X).all(axis=1).argmax() for row in rows])


def test_class_split_excludes_queries_from_training(directory):
    data = load_dataset("digits", directory)
    split, classes = split_by_class(data, 0, 30, keywords=True), data.ground_truth.argmax(axis=1)
    queries, rows = find_row_indices(split.queries, data), find_row_indices(split.X, data)
    assert sorted([*queries, *rows]) == list(range(200))
    assert (split.relevant[SAME_CLASS] == (classes[queries, None] == classes[rows])).all()
    assert split.labels.matrix.argmax(axis=1).tolist() == classes[rows[split.labels.rows]].tolist()
    assert (len(split.labels.rows), split.keywords) == (30, classes[queries, None].tolist())
    assert (split_by_class(data, 0, 30).queries == split.queries).all()
    assert (split_by_class(data, 1, 30).queries != split.queries).any()


def test_no_row_of_an_unseen_class_is_labelled_even_for_a_supervised_method(directory):
    split = split_by_class(load_dataset("digits", directory), 0, 30, unseen=True)
    assert split.relevant[SAME_CLASS].any(axis=1).all()
    assert not split.relevant[SAME_CLASS][:, split.all_labels.rows].any()
    assert len(split.labels.classes) == 7


def test_tag_split_marks_nearest_rows_with_both_tags_as_relevant(directory):
    data = load_dataset("tagged", directory)
    split = split_by_tags(data, 0, 50)
    for query, (vector, words) in enumerate(zip(split.queries, split.keywords, strict=True)):
        has_both = data.ground_truth[:, np.isin(data.classes, words)].sum(axis=1) == 2
        both, is_nearest = split.relevant[BOTH_TAGS][query], split.relevant[NEAREST_WITH_BOTH_TAGS][query]
        distances = np.linalg.norm(split.X - vector, axis=1)
        assert has_both[find_row_indices([vector], data)]
        assert (both == has_both[find_row_indices(split.X, data)]).all()
        assert (is_nearest == both & (distances <= np.sort(distances[both])[NEAREST_COUNT - 1])).all()


def test_only_the_25_most_frequent_tags_are_kept(tmp_path):
    np.savez(tmp_path / "many.npz", X=np.eye(100), tags=[";".join(map(str, range(n % 30))) for n in range(100)])
    assert load_dataset("many", tmp_path).classes.tolist() == list(map(str, range(25)))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.eye(100)}, "X, and y or tags"),
        ({"X": np.eye(5), "y": range(5)}, "at least 100 rows"),
        ({"X": np.eye(100), "y": range(-1, 99)}, "1 rows of bad have no class"),
        ({"X": np.eye(100), "y": np.array([{}] * 100)}, "plain arrays"),
        ({"X": np.eye(100), "y": np.zeros(100)}, "at least two"),
        ({"X": np.diag([1] * 7 + [np.nan] * 93), "y": range(100)}, "Row 7"),
    ],
)
def test_invalid_file_raises_specific_error(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_dataset("bad", tmp_path)


def test_cifar_from_openml_is_converted_to_gist(monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(100, 3072)).astype(float)
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda **_: (pixels, np.array(["0", "1"] * 50, object)))
    data = load_dataset("cifar10", None)
    assert (data.X.shape, data.ground_truth.shape, data.exclusive) == ((100, 384), (100, 2), True)


def test_network_error_names_the_data_option(monkeypatch):
    def raise_network_error(**_):
        raise URLError("no route")

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", raise_network_error)
    with pytest.raises(ValueError, match="Give --data"):
        load_dataset("usps", None)
