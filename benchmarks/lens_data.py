"""The data sets and splits of the LensHash benchmarks. Queries are excluded from training."""

import argparse
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.timing import print_table
from hashlens import Collection
from hashlens.hashers import Hasher, Labels
from hashlens.hashers.distances import all_distances
from hashlens.metrics import average_precision

TITLES = {"mnist": "MNIST", "usps": "USPS", "cifar10-gist": "CIFAR-10 GIST", "cifar10-dinov2": "CIFAR-10 DINOv2"}
QUERY_COUNT, KEYWORD_QUERY_COUNT, FREQUENT_TAG_COUNT, NEAREST_COUNT = 1000, 500, 25, 20
SMALL_ROW_COUNT = 10_000  # for the tables that need many fits

type Table = tuple[Sequence[str], Callable[[Path, range], Iterable[Sequence[str]]]]


class ClassSplit(NamedTuple):
    """A query's own class is relevant."""

    X: np.ndarray  # in random order
    y: np.ndarray
    queries: np.ndarray
    query_y: np.ndarray

    def get_label_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (rows, labels) ground truth, and the labels' names."""
        names = np.unique(self.y)
        return self.y[:, None] == names, names

    def label_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return a `y` for `fit` in which only `rows` are labelled."""
        y = np.full(len(self.X), -1)
        y[rows] = self.y[rows]
        return y

    def sample_labels(self, count: int, classes: Sequence[int] | None = None) -> np.ndarray:
        """Return a `y` that labels `count` random rows, of any class or only of `classes`."""
        return self.label_rows(np.flatnonzero(np.isin(self.y, self.y if classes is None else classes))[:count])

    def score_hasher(self, hasher: Hasher) -> np.ndarray:
        """Return each query's average precision over the whole ranking, from the codes alone."""
        distances = all_distances(hasher.query(self.queries), hasher.transform(self.X), hasher.code_bits_)
        return average_precision(distances, self.query_y[:, None] == self.y)

    def score_vectors(self, query_vectors: np.ndarray, row_vectors: np.ndarray) -> np.ndarray:
        """Return each query's average precision when rows are ranked by the dot product of float vectors."""
        return average_precision(-query_vectors @ row_vectors.T, self.query_y[:, None] == self.y)


class KeywordSplit(NamedTuple):
    """Each query is an image with two of its tags."""

    X: np.ndarray  # in random order
    tags: np.ndarray  # (rows, tags)
    names: np.ndarray
    queries: np.ndarray
    pairs: np.ndarray  # (queries, 2): columns of `tags`

    def get_label_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        return self.tags, self.names

    def label_rows(self, rows: np.ndarray) -> Labels:
        return Labels(np.sort(rows), self.tags[np.sort(rows)].astype(np.int8), self.names, exclusive=False)

    def compute_cosine_distances(self) -> np.ndarray:
        return 1 - normalize(self.queries) @ normalize(self.X).T

    def compute_code_distances(self, hasher: Hasher) -> np.ndarray:
        query = hasher.query(self.queries, keywords=self.names[self.pairs].tolist())
        return all_distances(query, hasher.transform(self.X), hasher.code_bits_)

    def find_matches(self) -> np.ndarray:
        """Return the (queries, rows) mask of the rows that have both keywords."""
        return self.tags[:, self.pairs].all(axis=2).T

    def find_nearest_matches(self) -> np.ndarray:
        is_match, distances = self.find_matches(), self.compute_cosine_distances()
        return is_match & (distances <= np.sort(np.where(is_match, distances, np.inf))[:, NEAREST_COUNT - 1, None])

    def score_hasher(self, hasher: Hasher) -> np.ndarray:
        return average_precision(self.compute_code_distances(hasher), self.find_matches())


@cache
def load_classes(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(data / f"{name}.npz") as arrays:
        return arrays["X"], arrays["y"].astype(int)


@cache
def embed_caltech(data: Path) -> tuple[np.ndarray, np.ndarray]:
    with TemporaryDirectory() as directory:
        shutil.unpack_archive(data / "caltech50.zip", directory)
        with Collection.create(Path(directory, "caltech50"), encoder="dinov2", labels_from_folders=True) as collection:
            collection.update()
            X, labels = collection.training_set()
    return X[labels.rows], labels.matrix.argmax(axis=1)


@cache
def load_corel(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Corel5k's vectors, its (rows, tags) mask and the tags' names, most frequent first."""
    with np.load(data / "corel5k-dinov2.npz") as arrays:
        X, tags = arrays["X"].astype(np.float32), [joined.split(";") for joined in arrays["tags"].tolist()]
    names, counts = np.unique([tag for row in tags for tag in row if tag], return_counts=True)
    names = names[np.argsort(-counts, kind="stable")]
    return X, np.array([np.isin(names, row) for row in tags]), names


def load_class_split(data: Path, name: str, seed: int, max_rows: int | None = None) -> ClassSplit:
    return make_class_split(*load_classes(data, name), seed, max_rows)


def make_class_split(X: np.ndarray, y: np.ndarray, seed: int, max_rows: int | None = None) -> ClassSplit:
    """Return a split with 1,000 queries, or a quarter of a small data set."""
    queries, rows = np.split(np.random.default_rng(seed).permutation(len(X)), [min(QUERY_COUNT, len(X) // 4)])
    rows = rows[:max_rows]
    return ClassSplit(X[rows].astype(np.float32), y[rows], X[queries].astype(np.float32), y[queries])


def load_keyword_split(data: Path, seed: int, tag_count: int | None = FREQUENT_TAG_COUNT) -> KeywordSplit:
    """Return a split of Corel5k with `tag_count` training tags. Keywords always come from the 25 most frequent."""
    X, tags, names = load_corel(data)
    rng, frequent = np.random.default_rng(seed), tags[:, :FREQUENT_TAG_COUNT]
    queries = rng.choice(np.flatnonzero(frequent.sum(axis=1) >= 2), KEYWORD_QUERY_COUNT, replace=False)
    rows = rng.permutation(np.delete(np.arange(len(X)), queries))
    pairs = np.array([rng.choice(np.flatnonzero(row), 2, replace=False) for row in frequent[queries]])
    return KeywordSplit(X[rows], tags[rows, :tag_count], names[:tag_count], X[queries], pairs)


def format_mean(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values):.3f}"


def run_tables(description: str | None, tables: dict[str, Table]) -> None:
    """Parse a benchmark's command line, and print the selected `tables`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        header, iterate_rows = tables[name]
        print_table(header, iterate_rows(options.data, range(options.splits)))
