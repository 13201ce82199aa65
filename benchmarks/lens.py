"""The ranking quality of LensHash, from its 256-bit codes alone: mAP over the whole ranking, averaged over splits.

python -m benchmarks.lens DATA [--splits 5] [--only classes|others|unseen|few|keywords]
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import normalize

from benchmarks.lens_data import (
    SMALL_ROW_COUNT,
    TITLES,
    ClassSplit,
    embed_caltech,
    format_mean,
    load_class_split,
    load_classes,
    load_keyword_split,
    make_class_split,
    run_tables,
)
from hashlens.hashers import ITQ, LensHash
from hashlens.metrics import mean_average_precision


def score_classifier(split: ClassSplit, y: np.ndarray) -> np.ndarray:
    """Return the average precisions of cross-validated logistic regression, ranking by p(query) · p(row)."""
    mean = split.X.mean(axis=0)
    rows, queries = normalize(split.X - mean), normalize(split.queries - mean)
    search = GridSearchCV(LogisticRegression(max_iter=500), {"alpha": 1 / np.array([3, 10, 30, 100, 300])}, cv=KFold(3))
    model = search.fit(rows[y >= 0], y[y >= 0])
    return split.score_vectors(model.predict_proba(queries), model.predict_proba(rows))


def compare_methods(training_sets: Iterable[tuple[ClassSplit, np.ndarray]], as_tags: bool = False) -> list[str]:
    """Return the mAP of cosine, ITQ, the classifier and LensHash, over splits paired with their `y`."""
    scores = []
    for seed, (split, y) in enumerate(training_sets):
        targets = [None if label < 0 else [label] for label in y.tolist()] if as_tags else y
        cosine = split.score_vectors(normalize(split.queries), normalize(split.X))
        itq, lens = (split.score_hasher(method(random_state=seed).fit(split.X, targets)) for method in (ITQ, LensHash))
        scores.append([np.nanmean(values) for values in (cosine, itq, score_classifier(split, y), lens)])
    *baselines, lens_scores = np.transpose(scores)
    return [*(f"{baseline.mean():.3f}" for baseline in baselines), format_mean(lens_scores)]


def iterate_class_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    for name, label_count in [*((name, 1000) for name in TITLES), ("cifar10-dinov2", 100)]:
        splits = (load_class_split(data, name, seed) for seed in seeds)
        yield [
            TITLES[name],
            f"{label_count:,}",
            *compare_methods((split, split.sample_labels(label_count)) for split in splits),
        ]


def iterate_other_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """Yield rows for other sizes, class counts and class balances."""
    X, y = load_classes(data, "cifar10-dinov2")
    is_kept = np.random.default_rng(0).random(len(X)) < 0.6**y
    for title, (rows, classes), label_count in [
        ("scikit-learn's digits", load_digits(return_X_y=True), 100),
        ("Caltech-50 DINOv2", embed_caltech(data), 150),
        ("Caltech-50 DINOv2", embed_caltech(data), 500),
        ("CIFAR-10 DINOv2, 300 rows", (X[:400], y[:400]), 60),
        ("CIFAR-10 DINOv2, classes up to 100:1", (X[is_kept], y[is_kept]), 300),
    ]:
        splits = (make_class_split(rows, classes, seed) for seed in seeds)
        yield [title, f"{label_count}", *compare_methods((split, split.sample_labels(label_count)) for split in splits)]
    splits = (load_class_split(data, "usps", seed) for seed in seeds)
    yield [
        "USPS, given as tags",
        "1,000",
        *compare_methods(((split, split.sample_labels(1000)) for split in splits), as_tags=True),
    ]


def iterate_unseen_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """Yield rows for 700 labels from 7 classes, with queries from the other 3."""
    for name in TITLES:
        scores = []
        for seed in seeds:
            split = load_class_split(data, name, seed)
            seen = np.random.default_rng(seed).permutation(10)[:7]
            y, unseen = split.sample_labels(700, seen), ~np.isin(split.query_y, seen)
            split = split._replace(queries=split.queries[unseen], query_y=split.query_y[unseen])
            itq, lens = (split.score_hasher(method(random_state=seed).fit(split.X, y)) for method in (ITQ, LensHash))
            scores.append([itq.mean(), score_classifier(split, y).mean(), lens.mean()])
        means = np.mean(scores, axis=0)
        yield [TITLES[name], *(f"{mean:.3f}" for mean in means), f"{means[2] / means[0]:.2f}×"]


def iterate_few_label_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """Yield rows for 0 to 100 labels, on at most 10,000 rows."""
    for name in TITLES:
        scores = []
        for seed in seeds:
            split, two_classes = (
                load_class_split(data, name, seed, SMALL_ROW_COUNT),
                np.random.default_rng(seed).permutation(10)[:2],
            )
            training_sets = [
                None,
                *(split.sample_labels(n, classes) for classes in (None, two_classes) for n in (5, 20, 100)),
            ]
            scores.append(
                [split.score_hasher(LensHash(random_state=seed).fit(split.X, y)).mean() for y in training_sets]
            )
        yield [TITLES[name], *(f"{mean:.3f}" for mean in np.mean(scores, axis=0))]


def iterate_keyword_rows(data: Path, seeds: range) -> Iterator[list[str]]:
    """Yield rows for queries of an image and two of its tags, with 1,000 other images labelled."""
    scores: dict[str, list[list[float]]] = {}
    for seed in seeds:
        frequent_split = load_keyword_split(data, seed)
        rankings, criteria = (
            {"cosine on floats": frequent_split.compute_cosine_distances()},
            (frequent_split.find_matches(), frequent_split.find_nearest_matches()),
        )
        for split in frequent_split, load_keyword_split(data, seed, tag_count=None):
            hasher = LensHash(random_state=seed).fit(split.X, split.label_rows(np.arange(1000)))
            rankings[f"LensHash, trained on {len(split.names)} tags"] = split.compute_code_distances(hasher)
        for method, distances in rankings.items():
            scores.setdefault(method, []).append([mean_average_precision(distances, relevant) for relevant in criteria])
    return ([method, *map(format_mean, np.transpose(values))] for method, values in scores.items())


COMPARISON_HEADER = "data", "labels", "cosine on floats", "ITQ-256", "logistic regression", "LensHash"
TABLES = {
    "classes": (COMPARISON_HEADER, iterate_class_rows),
    "others": (COMPARISON_HEADER, iterate_other_rows),
    "unseen": (("data", "ITQ-256", "logistic regression", "LensHash", "LensHash / ITQ"), iterate_unseen_rows),
    "few": (
        ("data", "no labels", "5", "20", "100", "5 of two classes", "20 of two", "100 of two"),
        iterate_few_label_rows,
    ),
    "keywords": (("Corel5k", "has both keywords", "and is classes the 20 nearest"), iterate_keyword_rows),
}

if __name__ == "__main__":
    run_tables(__doc__, TABLES)
