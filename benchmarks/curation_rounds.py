"""The time of a round (annotate 20, get 20 more) as a collection grows, on one thread.

OMP_NUM_THREADS=1 python -m benchmarks.curation_rounds vectors DATA --cache DIR [--sizes 70000x384 1000000x384]
OMP_NUM_THREADS=1 python -m benchmarks.curation_rounds regions STORE --labels FILE --cache DIR [--size 200000]

Both replicate real embeddings with noise: Corel5k's DINOv2 vectors, or those of an indexed image collection. The
baseline is scikit-learn's logistic regression on the annotations and 200 random negatives, then a float32 scan.
"""

import argparse
import csv
import hashlib
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from sklearn.linear_model import LogisticRegression

from benchmarks.lens_data import load_corel
from benchmarks.timing import format_duration, print_table
from hashlens import Collection
from hashlens.collection.retrieval import candidates
from hashlens.hashers import compute_principal_axes
from hashlens.images import ImageAttributes
from hashlens.linalg import normalize_rows
from hashlens.pipeline import ImageRecord

PAGE_SIZE, ROUND_COUNT, CHUNK_ROWS = 20, 10, 100_000
TAGS, IMAGE_TAGS = ("horses", "tiger", "plane", "bear", "cars", "flowers"), ("boat", "kite", "cup", "laptop")

type Round = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the last page's rows and answers to the next page


def write_vectors(data: Path, path: Path, row_count: int, dim: int) -> None:
    """Row i is source vector i modulo their number, plus Gaussian noise of the same variance as the sources'."""
    sources = load_corel(data)[0]
    if dim < sources.shape[1]:
        sources = sources @ compute_principal_axes(sources - sources.mean(axis=0), dim)[0]
    vectors, random = np.lib.format.open_memmap(path, "w+", np.float32, (row_count, dim)), np.random.default_rng(0)
    for start in range(0, row_count, CHUNK_ROWS):
        rows = np.arange(start, min(start + CHUNK_ROWS, row_count))
        noise = random.standard_normal((len(rows), dim), np.float32) * sources.var(axis=0).mean() ** 0.5
        vectors[start : start + len(rows)] = normalize_rows(sources[rows % len(sources)] + noise)


def make_baseline_round(vectors: np.ndarray) -> Round:
    random, rows, answers = np.random.default_rng(0), [], []

    def run_round(page: np.ndarray, page_answers: np.ndarray) -> np.ndarray:
        rows.extend(page)
        answers.extend(page_answers)
        X = vectors[[*rows, *random.integers(len(vectors), size=200)]]
        model = LogisticRegression(alpha=0.1).fit(X, answers + [False] * 200)
        scores = vectors @ model.coef_[0].astype(np.float32)
        scores[rows] = -np.inf
        return np.argpartition(scores, -PAGE_SIZE)[-PAGE_SIZE:]

    return run_round


def make_collection_round(
    collection: Collection, label: str, paths: Callable[[int], str], rows: Callable[[str], int]
) -> Round:
    def run_round(page: np.ndarray, answers: np.ndarray) -> np.ndarray:
        collection.answer(label, list(map(paths, page[answers])), list(map(paths, page[~answers])))
        return np.array([rows(hit.path) for hit in collection.search(keywords=[label], k=PAGE_SIZE, unjudged=True)])

    return run_round


def measure_rounds(run_round: Round, is_positive: np.ndarray) -> tuple[float, float]:
    """Return the median seconds of a round and the mean precision of its pages, starting from one positive."""
    page, seconds, precisions = np.flatnonzero(is_positive)[:1], [], []
    for _ in range(ROUND_COUNT):
        start = time.perf_counter()
        page = run_round(page, is_positive[page % len(is_positive)])
        seconds.append(time.perf_counter() - start)
        precisions.append(is_positive[page % len(is_positive)].mean())
    return statistics.median(seconds), statistics.mean(precisions)


def measure_vector_rounds(data: Path, cache: Path, row_count: int, dim: int) -> list[str]:
    path, store = cache / f"{row_count}x{dim}.npy", cache / f"{row_count}x{dim}"
    if not store.exists():
        write_vectors(data, path, row_count, dim)
        with Collection.create(path, store) as collection:
            collection.update()
    _, tags, names = load_corel(data)
    vectors, figures = np.asarray(np.load(path, mmap_mode="r")), []
    with Collection.open(store) as collection:
        for name in TAGS:
            is_positive = tags[:, names.tolist().index(name)]
            ours = measure_rounds(make_collection_round(collection, name, str, int), is_positive)
            figures.append([*ours, *measure_rounds(make_baseline_round(vectors), is_positive)])
            collection.delete_label(name)
        memory = psutil.Process().memory_info()
    seconds, precision, baseline_seconds, baseline_precision = np.mean(figures, axis=0)
    return [
        *(f"{row_count:,} × {dim}", format_duration(seconds), format_duration(baseline_seconds)),
        *(f"{baseline_seconds / seconds:.1f}×", f"{precision:.3f}", f"{baseline_precision:.3f}"),
        f"{(memory.rss - memory.shared) / 1e6:,.0f} MB",
    ]


def replicate_images(source: Collection, directory: Path, image_count: int) -> None:
    """Index empty files as noisy copies of `source`: an eighth of the bits of each region's code flip."""
    originals = [source.embed(item) for item in source.browse(len(source))]
    random, code_bytes = (
        np.random.default_rng(0),
        len(source._get_snapshot().table.encoder.region_boxes) * len(originals[0].vector) // 8,
    )

    def process_files(tasks: Iterator, *_: object, **__: object) -> Iterator:
        for task in tasks:
            original = originals[int(Path(os.fsdecode(task.path)).stem) % len(originals)]
            record, masks = original.regions.copy(), np.frombuffer(random.bytes(3 * code_bytes), np.uint8)
            record[-code_bytes:] ^= np.bitwise_and.reduce(masks.reshape(3, -1))
            vector = normalize_rows(original.vector + 0.01 * random.standard_normal(len(original.vector), np.float32))
            task.digest, task.is_new = hashlib.md5(os.fsencode(task.path)).digest(), True
            task.record = ImageRecord(original.fingerprint, ImageAttributes(1, 1, None, None), vector, record)
            yield task

    directory.mkdir(parents=True)
    for row in range(image_count):
        (directory / f"{row}.jpg").touch()
    with mock.patch("hashlens.collection.ingest.update.process_files", process_files):
        Collection.create(directory, encoder=source.info().encoder).update()


def iterate_region_rows(store: Path, labels: Path, cache: Path, image_count: int) -> Iterator[list[str]]:
    tags = {row["path"]: row["tags"].split(";") for row in csv.DictReader(labels.read_text("utf-8").splitlines())}
    shutil.rmtree(cache / "source", ignore_errors=True)
    source = Collection.open(shutil.copytree(store, cache / "source"))
    paths = [item.path for item in source.browse(len(source))]
    if not (directory := cache / f"{image_count}-images").exists():
        replicate_images(source, directory, image_count)
    for collection, get_path, get_row in (
        (source, paths.__getitem__, {path: row for row, path in enumerate(paths)}.__getitem__),
        (Collection.open(directory), "{}.jpg".format, lambda path: int(Path(path).stem)),
    ):
        size = sum(path.stat().st_size for path in Path(collection.info().store).glob("*") if path.is_file())
        figures = []
        for name in IMAGE_TAGS:
            is_positive = np.array([name in tags[path] for path in paths])
            timing = measure_rounds(make_collection_round(collection, name, get_path, get_row), is_positive)
            recalls = []
            for request in ({"unjudged": True}, {"unjudged": True, "like": [get_path(1)]}, {"ignore_labels": True}):
                results = []
                for limit in (0, 10**9):
                    with mock.patch.object(candidates, "MAX_EXHAUSTIVE_ROWS", limit):
                        results.append({hit.path for hit in collection.search(keywords=[name], **request)})
                recalls.append(len(results[0] & results[1]) / PAGE_SIZE)
            figures.append([timing[0], *recalls])
            collection.delete_label(name)
        seconds, *recalls = np.mean(figures, axis=0)
        yield [
            f"{len(collection):,}",
            format_duration(seconds),
            *(f"{each:.3f}" for each in recalls),
            f"{size / len(collection):,.0f}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("vectors", "regions"))
    parser.add_argument("source", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--size", type=int, default=200_000)
    parser.add_argument("--sizes", nargs="+", default=["70000x384", "1000000x384", "10000000x128"])
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    if options.kind == "vectors":
        print_table(
            ("vectors", "round", "baseline", "speed", "page precision", "baseline's", "memory beyond mapped files"),
            (
                measure_vector_rounds(options.source, options.cache, *map(int, size.split("x")))
                for size in options.sizes
            ),
        )
    else:
        print_table(
            ("images", "round", "recall of the codes: label", "image and label", "word", "bytes an image"),
            iterate_region_rows(options.source, options.labels, options.cache, options.size),
        )
