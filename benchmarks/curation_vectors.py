"""Label models on external vectors, through `Collection`: no text prior and no regions.

python -m benchmarks.curation_vectors DATA [--splits 5] [--only finding|keywords|suggest|candidates]
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

from benchmarks.lens_data import SMALL_ROW_COUNT, TITLES, format_mean, load_class_split, load_corel, run_tables
from hashlens import Collection
from hashlens.collection import Item
from hashlens.collection.retrieval import candidates
from hashlens.hashers import LensHash
from hashlens.metrics import mean_average_precision

PAGE_SIZE, PAGE_COUNT = 20, 5
TAGS = ("horses", "tiger", "plane", "bear", "cars", "flowers")


@contextmanager
def create_collection(X: np.ndarray) -> Iterator[Collection]:
    """Each vector's id is its row number."""
    with TemporaryDirectory() as directory, Collection.create(directory) as collection:
        collection.add([str(row) for row in range(len(X))], X)
        yield collection


def get_rows(items: list[Item]) -> np.ndarray:
    return np.array([int(item.path) for item in items], int)


def answer_rows(collection: Collection, label: str, rows: np.ndarray, is_positive: np.ndarray) -> None:
    collection.answer(label, *(rows[is_positive[rows] == value].astype(str).tolist() for value in (True, False)))


def score_keyword(collection: Collection, label: str, is_positive: np.ndarray) -> list[float]:
    """Return the average precision of the ranking, and the precision and recall of `search_all`."""
    ranked = is_positive[get_rows(collection.search(keywords=[label], k=len(is_positive)))]
    returned = is_positive[get_rows(collection.search_all(keywords=[label]))]
    average_precision = (ranked.cumsum() / np.arange(1, len(ranked) + 1)) @ ranked / is_positive.sum()
    return [average_precision, returned.mean(), returned.sum() / is_positive.sum()]


def iterate_finding_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """One random positive, then five pages of keyword results; without and with a final `train`."""
    X, tags, names = load_corel(data)
    split = load_class_split(data, "cifar10-dinov2", 0, SMALL_ROW_COUNT)
    for title, vectors, masks in (
        ("Corel5k, 6 tags", X, [tags[:, names.tolist().index(name)] for name in TAGS]),
        ("CIFAR-10 DINOv2, 5 classes", split.X, [split.y == value for value in range(0, 10, 2)]),
    ):
        figures = []
        with create_collection(vectors) as collection:
            for is_positive, seed in ((mask, seed) for mask in masks for seed in seeds):
                rows = np.random.default_rng(seed).choice(np.flatnonzero(is_positive), 1)
                label = f"label {len(figures)}"
                for _ in range(PAGE_COUNT + 1):
                    answer_rows(collection, label, rows, is_positive)
                    rows = get_rows(collection.search(keywords=[label], k=PAGE_SIZE, unjudged=True))
                untrained = score_keyword(collection, label, is_positive)
                collection.train()
                figures.append(untrained + score_keyword(collection, label, is_positive))
                collection.delete_label(label)
        yield [title, *(f"{value:.3f}" for value in np.mean(figures, axis=0))]


def iterate_keyword_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """Random class labels. The figure is the mAP of the class names over the unlabelled rows."""
    for name, label_count in ((name, count) for name in TITLES for count in (50, 1000)):
        figures = []
        for seed in seeds:
            split = load_class_split(data, name, seed, SMALL_ROW_COUNT)
            classes = np.unique(split.y[:label_count])
            is_relevant = classes[:, None] == split.y[label_count:]
            hasher = LensHash(random_state=0).fit(split.X, split.sample_labels(label_count))
            figures.append([mean_average_precision(-hasher.predict_proba(split.X[label_count:]).T, is_relevant)])
            with create_collection(split.X) as collection:
                for value in classes:
                    rows = np.flatnonzero(split.y[:label_count] == value)
                    collection.label(rows.astype(str).tolist(), str(value), exclusive=True)
                for _ in range(2):
                    ranks = np.full((len(classes), len(split.X)), len(split.X))
                    for value, class_ranks in zip(classes, ranks, strict=True):
                        rows = get_rows(collection.search(keywords=[str(value)], k=len(split.X)))
                        class_ranks[rows] = np.arange(len(rows))
                    figures[-1].append(mean_average_precision(ranks[:, label_count:], is_relevant))
                    collection.refresh()
        yield [TITLES[name], f"{label_count:,}", *map(format_mean, np.transpose(figures))]


def iterate_suggestion_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """One positive and 100 more annotations of each tag, chosen at random or by `suggest`."""
    X, tags, names = load_corel(data)
    figures = []
    with create_collection(X) as collection:
        for is_positive, seed in ((tags[:, names.tolist().index(name)], seed) for name in TAGS for seed in seeds):
            random = np.random.default_rng(seed)
            first_row = random.choice(np.flatnonzero(is_positive), 1)
            answer_rows(collection, "random", np.append(first_row, random.choice(len(X), 100, False)), is_positive)
            answer_rows(collection, "suggested", first_row, is_positive)
            for _ in range(PAGE_COUNT):
                answer_rows(collection, "suggested", get_rows(collection.suggest(PAGE_SIZE, "suggested")), is_positive)
            figures.append([score_keyword(collection, label, is_positive)[0] for label in ("random", "suggested")])
            for label in ("random", "suggested"):
                collection.delete_label(label)
    yield ["Corel5k, 6 tags", *map(format_mean, np.transpose(figures))]


def measure_candidate_recall(collection: Collection, requests: list[dict]) -> str:
    """Return the recall of the top 20 from the codes, against scoring every item."""
    results = []
    for limit in (0, len(collection)):
        with mock.patch.object(candidates, "MAX_EXHAUSTIVE_ROWS", limit):
            results.append([{hit.path for hit in collection.search(**request)} for request in requests])
    return f"{np.mean([len(found & exact) / len(exact) for found, exact in zip(*results, strict=True)]):.3f}"


def iterate_candidate_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """Corel5k, and ten noisy copies of it without labels, with all 374 labels on 1,000 or all of the originals."""
    X, tags, names = load_corel(data)
    random = np.random.default_rng(0)
    noise = random.standard_normal((10 * len(X), X.shape[1]), np.float32) * (0.5 * X.std())
    for vectors, labelled_count in ((X, len(X)), (np.vstack([X, np.tile(X, (10, 1)) + noise]), 1000)):
        with create_collection(vectors) as collection, TemporaryDirectory() as directory:
            lines = [f"{row},{';'.join(names[tags[row]])}" for row in random.permutation(len(X))[:labelled_count]]
            (path := Path(directory, "labels.csv")).write_text("\n".join(["path,tags", *lines]), "utf-8")
            collection.import_labels(path)
            collection.train()
            words = [random.choice(names[:50], 2, replace=False).tolist() for _ in range(10 * len(seeds))]
            examples = random.choice(len(X), (len(words), 1)).astype(str).tolist()
            kinds = [
                [{"like": like} for like in examples],
                [{"keywords": pair[:1], "unjudged": True} for pair in words],
                [{"keywords": pair} for pair in words],
                [{"keywords": pair[:1], "exclude": pair[1:], "unjudged": True} for pair in words],
                [{"like": like, "keywords": pair[:1]} for like, pair in zip(examples, words, strict=True)],
                [{"like": like, "keywords": pair} for like, pair in zip(examples, words, strict=True)],
            ]
            yield [f"{len(vectors):,}", *(measure_candidate_recall(collection, requests) for requests in kinds)]


FIGURES = "AP", "precision of --all", "recall"
TABLES = {
    "finding": (("data", *FIGURES, *(f"{name} after `train`" for name in FIGURES)), iterate_finding_rows),
    "keywords": (("data", "labels", "LensHash alone", "label model", "after `train`"), iterate_keyword_rows),
    "suggest": (("data", "AP, 100 at random", "100 suggested"), iterate_suggestion_rows),
    "candidates": (
        ("items", "image", "keyword", "two keywords", "keyword and not", "image and keyword", "image and two"),
        iterate_candidate_rows,
    ),
}

if __name__ == "__main__":
    run_tables(__doc__, TABLES)
