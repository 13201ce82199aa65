"""The same-photo matcher on edited and on unrelated photos.

python -m benchmarks.same_photo PHOTOS [--photos 200] [--pairs 1000] [--seed 0]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.image_edits import EDITS, apply_edits
from benchmarks.timing import format_duration, measure_best_seconds, print_table
from hashlens.images import IMAGE_SUFFIXES, Fingerprints, Match, compute_fingerprint, match_fingerprints, open_picture
from hashlens.images.details import compute_oriented_spectra, decode_details

MIN_SIDE = 224  # as the default encoder decodes


def count_matches(name: str, pairs: Iterable[tuple[Fingerprints, Fingerprints]]) -> list[object]:
    """Return a table row: the number of pairs with each result."""
    counts = Counter(match_fingerprints(old, new) for old, new in pairs)
    return [name, counts.total(), *(counts[match] for match in Match)]


def find_similar_pairs(fingerprints: Fingerprints, count: int) -> np.ndarray:
    """Return the (count, 2) indices of the pairs, among all, whose coarse layouts are most alike."""
    spectra = compute_oriented_spectra(decode_details(fingerprints))[:, 0]
    similarities = np.triu(spectra @ spectra.T, 1)
    return np.column_stack(np.unravel_index(np.argsort(-similarities, axis=None)[:count], similarities.shape))


def measure_rows(paths: list[Path], arguments: argparse.Namespace) -> Iterator[list[object]]:
    rng = np.random.default_rng(arguments.seed)
    fingerprints = np.array([compute_fingerprint(open_picture(path, MIN_SIDE)) for path in paths])

    def edit_photos(names: list[str], edit_count: int) -> Iterator[tuple[Fingerprints, Fingerprints]]:
        for index in rng.choice(len(paths), arguments.photos, replace=False):
            edits = rng.choice(names, edit_count, replace=False).tolist()
            edited = apply_edits(open_picture(paths[index], 1024), edits, rng)
            yield fingerprints[index], compute_fingerprint(open_picture(edited, MIN_SIDE))

    for name in EDITS:
        yield count_matches(name, edit_photos([name], 1))
    yield count_matches("three edits combined", edit_photos(list(EDITS), 3))
    first = rng.integers(len(paths), size=arguments.pairs)
    second = (first + rng.integers(1, len(paths), size=arguments.pairs)) % len(paths)
    yield count_matches("another photo, at random", fingerprints[np.column_stack([first, second])])
    similar_pairs = find_similar_pairs(fingerprints, arguments.pairs)
    yield count_matches(f"the most alike of {len(paths) * (len(paths) - 1) // 2:,} pairs", fingerprints[similar_pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="distinct photos")
    parser.add_argument("--photos", type=int, default=200, help="the number of photos for each kind of edit")
    parser.add_argument("--pairs", type=int, default=1000, help="the number of unrelated pairs of each kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.directory.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    print_table(["new content", "pairs", *(match.value for match in Match)], measure_rows(paths, arguments))

    image = open_picture(paths[0], MIN_SIDE)
    old, new = compute_fingerprint(image), compute_fingerprint(open_picture(paths[1], MIN_SIDE))
    calls = {
        f"`compute_fingerprint`, {image.width} × {image.height}": lambda: compute_fingerprint(image),
        "`match_fingerprints`": lambda: match_fingerprints(old, new),
    }
    seconds = {name: measure_best_seconds(call, clock=time.process_time) for name, call in calls.items()}
    print_table(["call", "CPU time"], ([name, format_duration(value)] for name, value in seconds.items()))


if __name__ == "__main__":
    main()
