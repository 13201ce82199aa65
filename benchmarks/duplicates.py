"""`Collection.duplicates` on photos with planted copies, beside imagehash's pHash and the embeddings' cosine.

    python -m benchmarks.duplicates PHOTOS --cache DIR [--encoder dinov2] [--copies 50]
    python -m benchmarks.duplicates PHOTOS --cache DIR --sizes 10000 100000

Recall is the share of copies that are grouped with their original. Precision is the share of reported pairs that were
planted. Each baseline compares all pairs, at the threshold that gives it the best recall at a precision of 0.98.
`--sizes` adds distinct images, each a blend of two random crops, and plants copies in proportion.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image, ImageOps

from benchmarks.image_edits import apply_edits
from benchmarks.timing import format_duration, print_table
from hashlens import Collection
from hashlens.images import IMAGE_SUFFIXES, open_picture
from hashlens.linalg import normalize_rows

KINDS = ("resize", "mirror", "quarter turn", "straightening", "border", "crop")
MIN_PRECISION = 0.98
IMAGES_PER_COPY = 167  # with --sizes
BLEND_SIZE = (80, 60)
BLENDS_PER_DIRECTORY = 1000

type Pair = tuple[str, ...]


def write_photos(directory: Path, photos: list[Path], copy_count: int) -> None:
    """Link `photos` as `original/N.jpg`, and write `copy_count` copies of each kind as `KIND/N.jpg`."""
    rng = np.random.default_rng(1)
    for name in ("original", *KINDS):
        (directory / name).mkdir(parents=True)
    for index, photo in enumerate(photos):
        (directory / f"original/{index}.jpg").symlink_to(photo.resolve())
    for index, kind in zip(rng.permutation(len(photos)), KINDS * copy_count, strict=False):
        (directory / f"{kind}/{index}.jpg").write_bytes(apply_edits(open_picture(photos[index], 1024), [kind], rng))


def write_blends(directory: Path, photos: list[Path], count: int) -> None:
    rng, images = np.random.default_rng(2), [open_picture(photo, 96) for photo in photos]
    images += [ImageOps.mirror(image) for image in images]
    sources, sizes = rng.integers(len(images), size=(count, 2)), rng.uniform(0.4, 0.7, (count, 2, 2))
    corners = rng.uniform(0, 1 - sizes)
    boxes = np.dstack([corners, corners + sizes]) * np.array([image.size * 2 for image in images])[sources]
    for index in range(count):
        first, second = (
            images[source].resize(BLEND_SIZE, Image.Resampling.NEAREST, box)
            for source, box in zip(sources[index].tolist(), boxes[index].tolist(), strict=True)
        )
        if index % BLENDS_PER_DIRECTORY == 0:
            (output_directory := directory / str(index)).mkdir(parents=True)
        Image.blend(first, second, 0.5).save(f"{output_directory}/b{index}.jpg", "JPEG")


def index_set(directory: Path, photos: list[Path], copy_count: int, size: int, encoder: str) -> Collection:
    """Return the indexed set of `size` or more images, writing it if it is not cached."""
    if not (marker := directory / "complete").exists():
        write_photos(directory, photos, copy_count)
        if (blend_count := size - len(photos) - copy_count * len(KINDS)) > 0:
            write_blends(directory / "blend", photos, blend_count)
        marker.touch()
    collection = Collection.create(directory, directory / f".store-{encoder}", encoder=encoder, exist_ok=True)
    collection.update()
    return collection


def is_planted(pair: Pair) -> bool:
    return Path(pair[0]).name == Path(pair[1]).name


def score_pairs(pairs: list[Pair], copy_count: int) -> list[str]:
    """Return the precision, the recall, and the recall of each kind."""
    kinds = [path.partition("/")[0] for pair in pairs if is_planted(pair) for path in pair]
    recalls = [kinds.count(kind) / copy_count for kind in KINDS]
    return [f"{value:.3f}" for value in (len(kinds) / 2 / max(1, len(pairs)), np.mean(recalls), *recalls)]


def select_best_pairs(paths: list[str], similarities: np.ndarray) -> list[Pair]:
    """Return the pairs above the lowest threshold that keeps `MIN_PRECISION`, or else the most precise threshold."""
    first, second = np.triu_indices(len(paths), 1)
    values = similarities[first, second]
    order = np.argsort(-values)[: len(paths)]
    pairs = [(paths[first[index]], paths[second[index]]) for index in order]
    counts = np.flatnonzero(np.diff(values[order])) + 1  # a threshold cannot separate ties
    precisions = np.cumsum([is_planted(pair) for pair in pairs])[counts - 1] / counts
    return pairs[: counts[precisions >= min(MIN_PRECISION, precisions.max())].max()]


def find_duplicate_pairs(collection: Collection) -> list[Pair]:
    groups = collection.duplicates()
    return [pair for group in groups for pair in itertools.combinations([item.path for item in group], 2)]


def compare_methods(photos: list[Path], arguments: argparse.Namespace) -> Iterator[list[str]]:
    directory = arguments.cache / f"duplicates-{len(photos)}-{arguments.copies}"
    with index_set(directory, photos, arguments.copies, 0, arguments.encoder) as collection:
        yield [f"hashlens, `{arguments.encoder}`", *score_pairs(find_duplicate_pairs(collection), arguments.copies)]
        items = collection.browse(2 * len(photos))
        vectors = normalize_rows(collection._get_snapshot().table.take(np.array([item.row for item in items])))
    paths = [item.path for item in items]
    signs = np.array([imagehash.phash(Image.open(directory / path)).hash.ravel() for path in paths]) - np.float32(0.5)
    for name, features in {"imagehash pHash": signs, f"cosine, `{arguments.encoder}`": vectors}.items():
        yield [name, *score_pairs(select_best_pairs(paths, features @ features.T), arguments.copies)]


def measure_scaling(photos: list[Path], arguments: argparse.Namespace) -> Iterator[list[str]]:
    for size in arguments.sizes:
        copy_count = max(1, round(size / IMAGES_PER_COPY / len(KINDS)))
        with index_set(
            arguments.cache / f"duplicates-{size}", photos, copy_count, size, arguments.encoder
        ) as collection:
            start = time.process_time()
            pairs = find_duplicate_pairs(collection)
            seconds = time.process_time() - start
        yield [f"{size:,}", format_duration(seconds), format_duration(seconds / size), *score_pairs(pairs, copy_count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="distinct photos")
    parser.add_argument("--cache", type=Path, required=True, help="a directory for the generated sets and their stores")
    parser.add_argument("--encoder", default="pixels")
    parser.add_argument("--photos", type=int, help="use only this many photos")
    parser.add_argument("--copies", type=int, default=50, help="the number of planted copies of each kind")
    parser.add_argument("--sizes", type=int, nargs="+", help="time these collection sizes instead")
    arguments = parser.parse_args()
    photos = sorted(path for path in arguments.directory.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    photos, scores = photos[: arguments.photos], ["precision", "recall", *KINDS]
    if arguments.sizes:
        print_table(["images", "CPU time", "per image", *scores], measure_scaling(photos, arguments))
    else:
        print_table(["method", *scores], compare_methods(photos, arguments))


if __name__ == "__main__":
    main()
