"""Time and size of importing, exporting and restoring annotations over 1,000 labels.

    python -m benchmarks.annotation_backup [--annotations 100000 1000000] [--per-item 5] [--cache DIR] [--cpu-time]

The items are distinct 8 × 8 PNG files. Two label files with 500 labels each supply 90% of the annotations, and the
rest are manual. A restore must reproduce the backup byte for byte, sources included.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.collection_scale import write_images
from benchmarks.timing import format_duration, measure_seconds, print_table
from hashlens import Collection

LABEL_COUNT = 1000


def build_store(item_count: int, cache: Path) -> Path:
    """Return an indexed store without annotations."""
    root, store = cache / f"images-{item_count}", cache / f"store-{item_count}"
    if not store.exists():
        write_images(root, range(item_count))
    with Collection.create(root, store, exist_ok=True, encoder="pixels", resolution=8) as collection:
        collection.update()
    return store


def write_label_file(path: Path, image_paths: list[str], label_numbers: list[np.ndarray]) -> Path:
    cells = (";".join(f"label {number}" for number in numbers) for numbers in label_numbers)
    path.write_text("path,tags\n" + "".join(f"{name},{cell}\n" for name, cell in zip(image_paths, cells, strict=True)))
    return path


def export_backup(collection: Collection, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        collection.export_labels(file)


def measure_size(
    annotation_count: int, per_item: int, cache: Path, scratch: Path, clock: Callable[[], float]
) -> list[str]:
    item_count, rng = annotation_count // per_item, np.random.default_rng(0)
    store = build_store(item_count, cache)
    original, restored = (Collection.open(shutil.copytree(store, scratch / name)) for name in ("original", "restored"))
    paths = [item.path for item in original.browse(item_count)]
    numbers = np.array([rng.choice(LABEL_COUNT, per_item, replace=False) for _ in paths])
    is_manual = rng.random(numbers.shape) < 0.1
    plain_size = write_label_file(scratch / "plain.csv", paths, list(numbers)).stat().st_size
    files = []
    for parity in (0, 1):
        rows = [
            row[is_imported] for row, is_imported in zip(numbers, ~is_manual & (numbers % 2 == parity), strict=True)
        ]
        files.append(write_label_file(scratch / f"{parity}.csv", paths, rows))

    def import_files() -> list[object]:
        return [original.import_labels(file).change for file in files]

    seconds = [measure_seconds(import_files, clock)]
    manual_items, manual_numbers = is_manual.nonzero()[0], numbers[is_manual]
    for number in np.unique(manual_numbers):
        original.label([paths[index] for index in manual_items[manual_numbers == number]], f"label {number}")
    last_change, backup = original.last_change(), scratch / "backup.csv"
    seconds += [
        measure_seconds(import_files, clock),
        measure_seconds(lambda: export_backup(original, backup), clock),
        measure_seconds(lambda: restored.import_labels(backup), clock),
    ]
    export_backup(restored, scratch / "second backup.csv")
    assert original.last_change() == last_change
    assert backup.read_bytes() == (scratch / "second backup.csv").read_bytes()
    assert sum(restored.info().labels.values()) == numbers.size
    size, row_count = backup.stat().st_size, backup.read_bytes().count(b"\n") - 1
    counts = f"{numbers.size:,}", f"{item_count:,}", f"{row_count:,}"
    return [*counts, *map(format_duration, seconds), f"{size / 1e6:.1f} MB", f"{(size - plain_size) / item_count:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--annotations", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--per-item", type=int, default=5)
    parser.add_argument("--cache", type=Path, help="keeps the indexed images between runs")
    parser.add_argument("--cpu-time", action="store_true")
    arguments = parser.parse_args()

    def measure_row(annotation_count: int) -> list[str]:
        clock = time.process_time if arguments.cpu_time else time.perf_counter
        with tempfile.TemporaryDirectory() as scratch:
            return measure_size(
                annotation_count, arguments.per_item, arguments.cache or Path(scratch), Path(scratch), clock
            )

    header = [
        "annotations",
        "items",
        "rows",
        "import",
        "re-import",
        "export",
        "restore",
        "size",
        "extra bytes per item",
    ]
    print_table(header, map(measure_row, arguments.annotations))


if __name__ == "__main__":
    main()
