"""Search by word, annotation rounds, boxes and audits on labelled photos, through `Collection` with default settings.

python -m benchmarks.curation_coco PHOTOS --store DIR [--only TABLE] [--every N] [--seeds N]

PHOTOS has images, a labels.csv (path,tags) and a boxes.csv (path,label,left,top,right,bottom). It is indexed into
--store once; each table works on a copy. The labels are those with 30 to 400 positives.
"""

import argparse
import csv
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import print_table
from hashlens import Collection, Region
from hashlens.collection import Box, Hit, Item, RecallEstimate
from hashlens.collection.learning import recall_estimation as audits

PAGE_SIZE, PAGE_COUNT, AUDIT_SIZE = 20, 5, 100


@dataclass(frozen=True)
class Dataset:
    store: Path
    positives: dict[str, set[str]]
    boxes: dict[tuple[str, str], list[Box]]  # by label and path
    seed_count: int

    @contextmanager
    def open_copy(self) -> Iterator[Collection]:
        with TemporaryDirectory() as directory, Collection.open(shutil.copytree(self.store, f"{directory}/s")) as copy:
            yield copy


def load_dataset(photos: Path, store: Path, label_step: int, seed_count: int) -> Dataset:
    if not store.exists():
        with Collection.create(photos, store) as collection:
            collection.update()
            collection.train()
    positives, boxes = defaultdict(set), defaultdict(list)
    for row in csv.DictReader((photos / "labels.csv").read_text("utf-8").splitlines()):
        for tag in row["tags"].split(";"):
            positives[tag].add(row["path"])
    for row in csv.DictReader((photos / "boxes.csv").read_text("utf-8").splitlines()):
        boxes[row["label"], row["path"]].append(tuple(float(row[key]) for key in ("left", "top", "right", "bottom")))
    labels = sorted(label for label, paths in positives.items() if 30 <= len(paths) <= 400)[::label_step]
    return Dataset(store, {label: positives[label] for label in labels}, boxes, seed_count)


def compute_average_precision(hits: Sequence[Item], positives: set[str]) -> float:
    is_positive = np.array([hit.path in positives for hit in hits])
    return float((is_positive.cumsum() / np.arange(1, len(hits) + 1)) @ is_positive / len(positives))


def answer_items(collection: Collection, label: str, items: Sequence[Item], positives: set[str]) -> None:
    collection.answer(label, *([item for item in items if (item.path in positives) == value] for value in (1, 0)))


def annotate_pages(collection: Collection, label: str, positives: set[str], seed: int, train: bool = False) -> None:
    """Annotate one random positive, then five pages of unannotated keyword results."""
    collection.label([str(np.random.default_rng(seed).choice(sorted(positives)))], label)
    for _ in range(PAGE_COUNT):
        if train:
            collection.train()
        answer_items(collection, label, collection.search(keywords=[label], k=PAGE_SIZE, unjudged=True), positives)
    if train:
        collection.train()


def is_centered_in(hit: Hit, boxes: list[Box]) -> bool:
    x, y = (hit.box[0] + hit.box[2]) / 2, (hit.box[1] + hit.box[3]) / 2
    return any(left <= x <= right and top <= y <= bottom for left, top, right, bottom in boxes)


def measure_ranking(dataset: Dataset, name: str, is_annotated: bool, is_named: bool, train: bool) -> list[str]:
    figures, is_centered = [], []
    with dataset.open_copy() as collection:
        for index, (label, positives) in enumerate(dataset.positives.items()):
            word = label if is_named else f"class_{index}"
            if is_annotated:
                annotate_pages(collection, word, positives, index, train)
            hits = collection.search(keywords=[word], k=len(collection))
            returned = {hit.path for hit in collection.search_all(keywords=[word])}
            correct_count = len(returned & positives)
            precision, recall = correct_count / max(len(returned), 1), correct_count / len(positives)
            f1 = 2 * correct_count / (len(returned) + len(positives))
            figures.append([compute_average_precision(hits, positives), precision, recall, f1])
            is_centered += [
                is_centered_in(hit, dataset.boxes[label, hit.path]) for hit in hits[:20] if hit.path in positives
            ]
            if is_annotated:
                collection.delete_label(word)
    return [name, *(f"{value:.3f}" for value in (*np.mean(figures, axis=0), np.mean(is_centered)))]


def iterate_ranking_rows(dataset: Dataset) -> Iterator[list[str]]:
    yield measure_ranking(dataset, "no annotations", is_annotated=False, is_named=True, train=False)
    yield measure_ranking(dataset, "101 annotations", is_annotated=True, is_named=True, train=False)
    yield measure_ranking(dataset, "101, meaningless names", is_annotated=True, is_named=False, train=False)


def iterate_training_rows(dataset: Dataset) -> Iterator[list[str]]:
    for name, train in (("no `train` call", False), ("`train` after each page", True)):
        yield measure_ranking(dataset, name, is_annotated=True, is_named=True, train=train)


def iterate_box_rows(dataset: Dataset) -> Iterator[list[str]]:
    """Search by images in which an object covers 2 to 15% of the frame, with and without its box."""
    figures = []
    with dataset.open_copy() as collection:
        for index, (label, positives) in enumerate(dataset.positives.items()):
            regions = [
                Region(path, box)
                for path in sorted(positives)
                for box in dataset.boxes[label, path]
                if 0.02 <= (box[2] - box[0]) * (box[3] - box[1]) <= 0.15
            ]
            for region in np.random.default_rng(index).permutation(regions)[:3]:
                rankings = (collection.search([example], k=len(collection)) for example in (region.image, region))
                others = ([hit for hit in hits if hit.path != region.image] for hits in rankings)
                figures.append([compute_average_precision(hits, positives - {region.image}) for hits in others])
    whole, boxed = np.mean(figures, axis=0)
    yield [f"{len(figures)}", f"{whole:.3f}", f"{boxed:.3f}", f"{boxed - whole:+.3f}"]


def score_estimate(estimate: RecallEstimate, positive_count: int) -> list[float]:
    recall = estimate.found_count / positive_count
    is_covered = estimate.recall_low - 1e-9 <= recall <= estimate.recall_high + 1e-9
    error = estimate.recall - recall
    return [abs(error), error, is_covered, estimate.recall_high - estimate.recall_low]


def measure_audits(dataset: Dataset, name: str, answered_count: int, later_pages: int) -> list[str]:
    figures = []
    with dataset.open_copy() as collection:
        for index, (label, positives) in enumerate(dataset.positives.items()):
            annotate_pages(collection, label, positives, index)
            for _ in range(dataset.seed_count):
                audit = collection.sample_audit(label, AUDIT_SIZE)
                answer_items(collection, label, audit[:answered_count], positives)
                for _ in range(later_pages):
                    answer_items(collection, label, collection.search(keywords=[label], unjudged=True), positives)
                figures.append(score_estimate(collection.estimate_recall(label), len(positives)))
                for _ in range(1 + later_pages):
                    collection.undo()
            collection.delete_label(label)
    return [name, *(f"{value:.3f}" for value in np.mean(figures, axis=0))]


def iterate_audit_rows(dataset: Dataset) -> Iterator[list[str]]:
    yield measure_audits(dataset, "an audit of 100", AUDIT_SIZE, 0)


def iterate_abandoned_audit_rows(dataset: Dataset) -> Iterator[list[str]]:
    yield measure_audits(dataset, "abandoned halfway, then a page of search", AUDIT_SIZE // 2, 1)


def iterate_rare_audit_rows(dataset: Dataset) -> Iterator[list[str]]:
    """Simulate positives that are ten times rarer, by repeating each unannotated negative's prediction ten times."""
    figures, random = defaultdict(list), np.random.default_rng(0)
    with dataset.open_copy() as collection:
        for index, (label, positives) in enumerate(dataset.positives.items()):
            annotate_pages(collection, label, positives, index)
            hits = collection.search(keywords=[label], k=len(collection), unjudged=True)
            is_positive = np.array([hit.path in positives for hit in hits])
            repeats = np.where(is_positive, 1, 10)
            predicted, is_positive = np.repeat([hit.probability for hit in hits], repeats), is_positive.repeat(repeats)
            count, found_count = len(predicted), collection.labels()[label].yes
            population = audits.AuditPopulation(count, found_count, count, int((predicted >= 0.5).sum()))
            for size in [AUDIT_SIZE, 5 * AUDIT_SIZE] * dataset.seed_count:
                inclusion = audits.compute_inclusion_probabilities(predicted, size)
                sample = audits.draw_sample(inclusion, random)
                answers = is_positive[sample]
                estimate = audits.estimate_recall(
                    population,
                    inclusion[sample],
                    predicted[sample],
                    answers,
                    found_count + answers.sum(),
                    count,
                    count - size,
                )
                figures[size].append(score_estimate(estimate, len(positives)))
            collection.delete_label(label)
    for size, values in figures.items():
        yield [f"ten times rarer, an audit of {size}", *(f"{value:.3f}" for value in np.mean(values, axis=0))]


RANKING_HEADER = "", "AP", "precision of --all", "recall", "F1", "box centre in a true box"
AUDIT_HEADER = "", "mean error of recall", "bias", "coverage of the 90% interval", "mean width"
TABLES = {
    "ranking": (RANKING_HEADER, iterate_ranking_rows),
    "training": (RANKING_HEADER, iterate_training_rows),
    "boxes": (("queries", "AP of the whole image", "AP with the box", "gain"), iterate_box_rows),
    "audit": (AUDIT_HEADER, iterate_audit_rows),
    "rare-audit": (AUDIT_HEADER, iterate_rare_audit_rows),
    "abandoned-audit": (AUDIT_HEADER, iterate_abandoned_audit_rows),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--only", choices=TABLES, action="append")
    parser.add_argument("--every", type=int, default=1, help="use every Nth label")
    parser.add_argument("--seeds", type=int, default=10, help="audits for each label")
    options = parser.parse_args()
    coco = load_dataset(options.photos, options.store, options.every, options.seeds)
    for header, iterate_rows in (TABLES[name] for name in options.only or TABLES):
        print_table(header, iterate_rows(coco))
