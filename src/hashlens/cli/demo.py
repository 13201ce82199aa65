"""`hashlens demo`."""

import shlex
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hashlens.cli.index import index_source
from hashlens.cli.options import check_prerequisite, open_collection
from hashlens.cli.search import print_hits, search_collection
from hashlens.cli.serve import PortOption, run_server
from hashlens.cli.terminal import print_note
from hashlens.cli.train import refresh_hasher

if TYPE_CHECKING:
    from hashlens.collection import Item

COMMON_WORDS = ("dog", "cat", "bird", "car", "boat", "flower", "building", "food", "person")
DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
POSITIVES_PER_LABEL = 3
QUERY_LABELS, RESULT_COUNT, DRAWN_COUNT = ("seven", "two"), 100, 8
SHADE_CHARACTERS = " ░▒▓█"
IMAGES_PER_DIRECTORY = 450
IMAGE_SIDE = 128
FOREGROUND_COLORS = ("#fff3d6", "#d9f0ff", "#ffe0dc", "#dff7e2")
BACKGROUND_COLORS = ("#1c2030", "#10262b", "#2a1c26", "#1d241c")


def run_demo(
    photos: Annotated[Path | None, Argument(help="A directory of images, to index with the defaults.")] = None,
    serve: Annotated[
        bool | None, Option(help="Serve the page at the end. By default only in a terminal, so that no script hangs.")
    ] = None,
    port: PortOption = None,
) -> None:
    """Index handwritten digits, or your own photos; search them; and serve the page."""
    check_prerequisite("--serve", serve is not False, port=port)
    if photos:
        index_source(directory := photos)
        _search_photos(directory)
    else:
        directory = Path(tempfile.mkdtemp(prefix="hashlens-demo-")) / "digits"
        _search_digits(directory, _index_digits(directory))
    if not (sys.stdout.isatty() if serve is None else serve):
        print_note(
            f"To see the page: {_format_command('serve', directory)}" + ("" if port is None else f" --port {port}")
        )
        return
    from hashlens.web import Server

    collection = open_collection(directory)
    try:
        server = Server(collection, port=port)
    except OSError:
        print_note(f"Port {port} is not free, so the demo uses another.")
        server = Server(collection, port=0)
    run_server(server)


def _search_photos(directory: Path) -> None:
    """Search by the common word that the photos match best, if the encoder has text, and then by example."""
    with open_collection(directory) as collection:
        examples: Sequence[Item] = collection.browse(1)
        if examples and collection.supports_text:
            results = {word: collection.search(keywords=[word], k=DRAWN_COUNT) for word in COMMON_WORDS}
            word, examples = max(results.items(), key=lambda result: sum(hit.probability or 0 for hit in result[1]))
            print_note(
                f"Any word works, without annotations: {_format_command('search', directory, '--keyword', word)}"
            )
            print_hits(results[word])
        for item in examples[:1]:
            print_note(f"The most similar images: {_format_command('search', directory, '--like', item.path)}")
            print_hits(collection.search([item], k=DRAWN_COUNT))


def _format_command(*arguments: object) -> str:
    return shlex.join(["hashlens", *map(str, arguments)])


def _index_digits(directory: Path) -> dict[str, list[str]]:
    from hashlens.collection import Collection

    paths = write_digits(directory)
    print_note(f"Wrote {sum(map(len, paths.values())):,} handwritten digits to the temporary directory {directory}.")
    with Collection.create(directory, encoder="pixels", resolution=16) as collection:
        collection.update()
        for label, examples in paths.items():
            collection.label(examples[:POSITIVES_PER_LABEL], label, exclusive=True)
        refresh_hasher(collection)
    return paths


def _search_digits(directory: Path, paths: dict[str, list[str]]) -> None:
    """Search the unannotated digits, draw the top hits, and score them against scikit-learn's labels."""
    from sklearn.datasets import load_digits

    pixels = load_digits().images.astype(int)  # (n, 8, 8), from 0 to 16
    with open_collection(directory) as collection:
        for label in QUERY_LABELS:
            hits = collection.search(keywords=[label], k=RESULT_COUNT, unjudged=True)
            correct_count = sum(hit.path in paths[label] for hit in hits)
            print(
                f'\n"{label}", from {POSITIVES_PER_LABEL} positives: {correct_count} of {len(hits)} hits are correct.'
            )
            images = [pixels[int(Path(hit.path).stem)] for hit in hits[:DRAWN_COUNT]]
            for rows in zip(*images, strict=True):
                print(" ".join("".join(SHADE_CHARACTERS[value // 4] for value in row) for row in rows).rstrip())
    print_note("")
    command = _format_command("search", directory, "--keyword", QUERY_LABELS[0], "--unjudged", "-n", 5)
    print_note(f"The same from the command line: {command}")
    search_collection(directory, keyword=[QUERY_LABELS[0]], unjudged=True, count=5)


def write_digits(directory: Path, count: int | None = None) -> dict[str, list[str]]:
    """Write scikit-learn's digits, or the first `count`, as JPEG files, and return the paths for each digit name."""
    import numpy as np
    from PIL import Image, ImageOps
    from sklearn.datasets import load_digits

    digits, paths = load_digits(), defaultdict(list)
    for index, (pixels, digit) in enumerate(zip(digits.images[:count], digits.target, strict=False)):
        image = Image.fromarray((np.pad(pixels, 1) * 255 / 16).astype(np.uint8))
        image = ImageOps.autocontrast(image.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BICUBIC))
        path = f"box-{index // IMAGES_PER_DIRECTORY + 1}/{index:04d}.jpg"
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        colors = BACKGROUND_COLORS[index // IMAGES_PER_DIRECTORY], FOREGROUND_COLORS[index // IMAGES_PER_DIRECTORY]
        ImageOps.colorize(image, *colors, blackpoint=50, whitepoint=190).save(directory / path, quality=90)
        paths[DIGIT_NAMES[digit]].append(path)
    return paths
