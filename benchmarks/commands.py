"""Cold start time of each command, beside an empty Typer program that imports the same third-party libraries.

    python -m benchmarks.commands DATA [--sizes 10000 100000] [--photos INDEXED_DIR] [--cache DIR] [--cpu-time]

The first table uses DINOv2 embeddings of CIFAR-10, replicated with noise. The second needs `--photos`, a collection
indexed with an encoder that has text, and runs on a copy of its store.
"""

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.processes import Usage, measure_python
from benchmarks.timing import format_duration, print_table
from hashlens import Collection

LIBRARIES = ("numpy", "PIL.Image", "numba", "sklearn.base", "pyarrow.parquet", "onnxruntime", "tokenizers")
EMPTY_TYPER_PROGRAM = "import typer\ndef main(count: int = 0): pass\ntyper.run(main)"  # it loads Pydantic
ANNOTATED_COUNT = 1000
WORDS = ("kite", "boat", "horse", "clock", "pizza", "bench", "train")  # one per run, so that none is cached
VECTOR_COMMANDS = (
    "--help",
    "index {store}",
    "search {store} --keyword c3",
    "search {store} --like 1500",
    "search {store} --like 1500 --keyword c3 --unlike 1501",
    "search {store} --keyword c3 --all --paths",
    "info {store}",
    "label add {store} c3 1500",
    "label remove {store} c3 1500",
    "label export {store}",
    "label import {store} {labels} --exclusive",
    "label suggest {store}",
    "audit {store} c3 --new",
    "train {store}",
    "tag {store}",
    "tag {store} --model {store}",
    "duplicates {store}",
    "export {store} --npy {output}",
    "export {store} --parquet {output} --predicted",
    "verify {store}",
    "compact {store}",
    "evaluate {store}",
)


class Runner:
    def __init__(self, repeats: int, uses_cpu_time: bool) -> None:
        self._repeats, self._uses_cpu_time = repeats, uses_cpu_time

    def measure_run(self, *arguments: object) -> Usage:
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        usage = measure_python(*arguments)
        cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
        return Usage(cpu_seconds, usage.peak_mb) if self._uses_cpu_time else usage

    def measure_command(self, template: str, **values: object) -> tuple[Usage, float, list[str]]:
        """Return the command's usage, the seconds to import its libraries, and those libraries."""
        with tempfile.TemporaryDirectory() as scratch:

            def make_arguments(run: int) -> list[str]:
                words = (word.format(output=f"{scratch}/{run}", word=WORDS[run], **values) for word in template.split())
                return ["-m", "hashlens", *words]

            for run in (0, 1):  # the first fills the caches, and may import more to do so
                command = [sys.executable, "-X", "importtime", *make_arguments(run)]
                trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            modules = re.findall(r"\| +(\S+)", trace)
            libraries = [library for library in LIBRARIES if library in modules]
            program = "".join(f"import {library}\n" for library in libraries) + EMPTY_TYPER_PROGRAM
            runs = [
                (self.measure_run(*make_arguments(run + 2)), self.measure_run("-c", program))
                for run in range(self._repeats)
            ]
        fastest, baseline = (min(usages, key=lambda usage: usage.seconds) for usages in zip(*runs, strict=True))
        return fastest, baseline.seconds, libraries


def build_vector_store(data: Path, item_count: int, directory: Path) -> None:
    with np.load(data / "cifar10-dinov2.npz") as dataset:
        X, y = dataset["X"].astype(np.float32), dataset["y"]
    rng = np.random.default_rng(0)
    rows = np.resize(rng.permutation(len(X)), item_count)
    directory.mkdir(parents=True, exist_ok=True)
    np.save(directory / "v.npy", X[rows] + 0.1 * X.std() * rng.standard_normal((item_count, X.shape[1]), np.float32))
    lines = (f"{index},c{y[row]}\n" for index, row in enumerate(rows[:ANNOTATED_COUNT]))
    (directory / "labels.csv").write_text("id,label\n" + "".join(lines))
    with Collection.create(directory / "v.npy", directory / "store") as collection:
        collection.update()
        collection.import_labels(directory / "labels.csv", exclusive=True)
        collection.train()


def iterate_vector_rows(runner: Runner, directories: list[Path], pattern: str) -> Iterator[list[str]]:
    for template in filter(re.compile(pattern).search, VECTOR_COMMANDS):
        results = (runner.measure_command(template, store=d / "store", labels=d / "labels.csv") for d in directories)
        cells = (
            f"{format_duration(usage.seconds)} ({usage.seconds / baseline:.1f}×)" for usage, baseline, _ in results
        )
        yield [f"`{re.sub(r'{(\w+)}', lambda match: match[1].upper(), template)}`", *cells]


def iterate_photo_rows(runner: Runner, photos: Path, store: Path) -> Iterator[list[str]]:
    with Collection.open(photos) as original:
        shutil.copytree(original.info().store, store)
        directory = original.image_directory
    assert directory is not None
    with Collection.create(directory, store, exist_ok=True) as collection:
        hits = collection.search(keywords=["dog"], k=40)
        collection.answer("dog", yes=hits[:20], no=hits[20:])
    for title, template in {
        "a known label": "search {store} --keyword dog",
        "an indexed image": "search {store} --like {image}",
        "a new word": "search {store} --keyword {word}",
    }.items():
        usage, baseline, libraries = runner.measure_command(template, store=store, image=hits[0].path)
        seconds = map(format_duration, (usage.seconds, baseline))
        yield [title, *seconds, f"{usage.seconds / baseline:.2f}×", f"{usage.peak_mb:,.0f} MB", ", ".join(libraries)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the vector stores between runs")
    parser.add_argument("--only", default="", help="a regular expression that selects commands")
    parser.add_argument("--repeats", type=int, choices=range(1, len(WORDS) - 1), default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    arguments = parser.parse_args()
    runner = Runner(arguments.repeats, arguments.cpu_time)
    with tempfile.TemporaryDirectory() as scratch:
        directories = [(arguments.cache or Path(scratch)) / f"commands-{size}" for size in arguments.sizes]
        for size, directory in zip(arguments.sizes, directories, strict=True):
            if not (directory / "store").exists():
                build_vector_store(arguments.data, size, directory)
        if directories:
            header = ["command (times its imports)", *(f"{size:,} items" for size in arguments.sizes)]
            print_table(header, iterate_vector_rows(runner, directories, arguments.only))
        if arguments.photos:
            rows = iterate_photo_rows(runner, arguments.photos, Path(scratch) / "photos")
            print_table(["cold search for", "time", "imports", "ratio", "peak memory", "libraries"], rows)


if __name__ == "__main__":
    main()
