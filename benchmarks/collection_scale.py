"""How a collection's time and memory grow: with a user's own vectors, and with the files of a directory.

    python -m benchmarks.collection_scale DATA [--vectors 100000 1000000 10000000] [--files 10000 100000]

The vectors are blends of two CIFAR-10 DINOv2 vectors of one class, cut to 64 principal components so that ten million
fit on a laptop's disk. 1,000 are labelled. The files are distinct 8 × 8 PNGs, a thousand to a directory.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import measure_command
from benchmarks.timing import format_duration, measure_best_seconds, measure_interleaved, measure_seconds, print_table
from hashlens import Collection
from hashlens.hashers.pca import compute_principal_axes

DIM = 64


def write_vectors(data: Path, count: int, directory: Path, dim: int = DIM) -> tuple[Path, Path]:
    """Write a .npy file, and a label file for its first 1,000 rows."""
    with np.load(data / "cifar10-dinov2.npz") as source:
        X, y = source["X"].astype(np.float32), source["y"]
    X -= X.mean(axis=0)
    X = X @ compute_principal_axes(X, dim)[0]
    by_class, sizes, rng = np.argsort(y), np.bincount(y), np.random.default_rng(0)
    vectors = np.lib.format.open_memmap(directory / "vectors.npy", "w+", np.float16, (count, X.shape[1]))
    for start in range(0, count, 100_000):
        classes = rng.integers(0, len(sizes), min(100_000, count - start))
        first, second = (
            X[by_class[(sizes.cumsum() - sizes)[classes] + rng.integers(sizes[classes])]] for _ in range(2)
        )
        vectors[start : start + len(classes)] = first + rng.uniform(0.2, 0.8, (len(classes), 1)).astype("f") * (
            second - first
        )
        if not start:
            (directory / "labels.csv").write_text(
                "id,tags\n" + "".join(f"{i},c{c}\n" for i, c in enumerate(classes[:1000]))
            )
    vectors.flush()
    return directory / "vectors.npy", directory / "labels.csv"


def measure_vector_collection(data: Path, count: int, scratch: Path) -> list[str]:
    vectors, labels = write_vectors(data, count, scratch)
    store = scratch / "store"
    first_index = measure_command("index", vectors, "--store", store, "--labels", labels, "--exclusive")
    cold_search = measure_command("search", store, "--like", count - 1, "--keyword", "c3", repeats=2)
    open_seconds = measure_best_seconds(lambda: Collection.open(store).close())
    with Collection.open(store) as collection:
        ids = iter(range(1000, 2000))
        warm_seconds = measure_best_seconds(lambda: collection.search([str(next(ids))], ["c3"]), 20)
        before = _read_written_bytes()
        add_seconds = measure_seconds(
            lambda: (collection.add(["one more"], np.ones((1, DIM))), collection.search(["one more"]))
        )
        written = _read_written_bytes() - before
    shutil.rmtree(store)
    return [
        *(
            f"{count:,}",
            format_duration(first_index.seconds),
            format_duration(first_index.seconds / count),
            f"{first_index.peak_mb:,.0f} MB",
        ),
        *(
            format_duration(open_seconds),
            format_duration(cold_search.seconds),
            format_duration(warm_seconds),
            f"{format_duration(add_seconds)}, {written / 1000:,.0f} kB",
        ),
    ]


def write_images(directory: Path, numbers: range) -> None:
    """Write distinct 8 × 8 PNG files, a thousand to a subdirectory."""
    rng = np.random.default_rng(numbers.start)
    for number in numbers:
        (parent := directory / f"{number // 1000:04}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8), np.uint8)).save(parent / f"IMG_{number:07}.png")


def measure_image_collections(counts: list[int], scratch: Path) -> Iterator[list[str]]:
    directory, written_count = scratch / "photos", 0
    for count in counts:
        write_images(directory, range(written_count, count))
        written_count, store = count, scratch / f"store-{count}"
        first = measure_command("index", directory, "--store", store, "--encoder", "pixels", "--resolution", 20)
        repeat_seconds = measure_command("index", store, repeats=3).seconds
        with Collection.open(store) as collection:
            update_seconds, walk_seconds = measure_interleaved(
                [lambda: (collection.update(), collection.refresh()), lambda: _walk_directory(directory)], 3
            )
        yield [
            f"{count:,}",
            format_duration(first.seconds),
            f"{first.peak_mb:,.0f} MB",
            format_duration(repeat_seconds),
            format_duration(update_seconds),
            format_duration(walk_seconds),
            f"{update_seconds / walk_seconds:.2f}",
        ]


def _walk_directory(directory: str | Path) -> None:
    with os.scandir(directory) as entries:
        for entry in entries:
            _walk_directory(entry.path) if entry.is_dir() else entry.stat()


def _read_written_bytes() -> int:
    """Return the bytes that this process has passed to write calls (Linux)."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--vectors", type=int, nargs="*", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--files", type=int, nargs="*", default=[10_000, 100_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            [
                "vectors",
                "`index`",
                "a vector",
                "peak memory",
                "open",
                "cold `search`",
                "warm search",
                "add one, find it",
            ],
            (measure_vector_collection(arguments.data, count, Path(scratch)) for count in arguments.vectors),
        )
        print_table(
            ["files", "first `index`", "peak memory", "`index` again", "without start-up", "bare walk", "ratio"],
            measure_image_collections(arguments.files, Path(scratch)),
        )


if __name__ == "__main__":
    main()
