"""The interface between the format readers and the importer."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import isfinite

from hashlens.collection.annotations.formats.image_paths import ImageKey, ImageLookup, select_paths
from hashlens.collection.annotations.records import ALL_OTHERS, LabelRecord
from hashlens.collection.storage.label_names import check_label_count, make_label_key, normalize_label
from hashlens.collection.storage.records import Box

type Size = tuple[float, float]

FRACTIONS: Size = (1, 1)
"""The image size for coordinates that are fractions already."""


@dataclass(slots=True)
class _Entry:
    values: dict[str, bool] = field(default_factory=dict)  # by label key
    weak_negatives: tuple[str, ...] | None = None
    exclusive: tuple[str, ...] = ()


class RecordBuilder:
    """Collects what a reader finds, validates and merges it, and builds one `LabelRecord` per image."""

    def __init__(self, lookup: ImageLookup | None) -> None:
        self.lookup = lookup
        self.prediction_count = 0  # incremented by a reader for each prediction that it skips
        self._entries: defaultdict[ImageKey, _Entry] = defaultdict(_Entry)
        self._boxes: defaultdict[ImageKey, list[tuple[str, Sequence[float], Size | None]]] = defaultdict(list)
        self._names: dict[str, str] = {}  # the first spelling of each label key

    def add_image(self, image: ImageKey, weak_negatives: Sequence[str] | None, exclusive: Sequence[str] = ()) -> None:
        """Declare an image. `weak_negatives` is as in `LabelRecord`."""
        entry = self._entries[image]
        if weak_negatives is not None:
            entry.weak_negatives = tuple(dict.fromkeys((*(entry.weak_negatives or ()), *weak_negatives)))
        if exclusive:
            entry.exclusive = (*entry.exclusive, *map(make_label_key, exclusive))

    def add_complete_image(self, image: ImageKey) -> None:
        """Declare an image whose annotations are exhaustive, even if it has none."""
        self.add_image(image, ALL_OTHERS)

    def add_label(self, image: ImageKey, label: str, is_positive: bool = True) -> None:
        key = make_label_key(label)
        if key not in self._names:
            self._names[key] = normalize_label(label)
            check_label_count(len(self._names))
        if self._entries[image].values.setdefault(key, is_positive) != is_positive:
            raise ValueError(f"{image[0]!r} has {label!r} as both a positive and a negative. Keep one of them.")

    def add_box(self, image: ImageKey, label: str, corners: Sequence[float], size: Size | None) -> None:
        """Add a positive with its left, top, right and bottom, in an image of `size`; None reads it from the image."""
        if not all(map(isfinite, corners)):
            raise ValueError(f"The box {list(corners)} of {label!r} is not finite.")
        self.add_label(image, label)
        self._boxes[image].append((make_label_key(label), corners, size if size and min(size) > 0 else None))

    def build_records(self) -> list[LabelRecord]:
        if self.prediction_count:
            logging.getLogger("hashlens").info(f"Skipped {self.prediction_count:,} labels that are predictions.")
        paths = select_paths(list(self._entries), self.lookup)
        unsized = {
            path
            for image, path in zip(self._entries, paths, strict=True)
            if any(size is None for _, _, size in self._boxes.get(image, ()))
        }
        sizes = self.lookup.read_sizes(unsized) if self.lookup and unsized else {}
        return [
            LabelRecord(
                path,
                tuple(self._names[key] for key, value in entry.values.items() if value),
                tuple(self._names[key] for key, value in entry.values.items() if not value),
                entry.weak_negatives,
                tuple(self._names[key] for key in entry.values if key in entry.exclusive),
                self._scale_boxes(image, sizes.get(path)),
                path in unsized,
            )
            for (image, entry), path in zip(self._entries.items(), paths, strict=True)
        ]

    def _scale_boxes(self, image: ImageKey, file_size: Size | None) -> dict[str, tuple[Box, ...]]:
        """Return the boxes as fractions, clipped to the image. One that is empty or the whole image is dropped."""
        boxes: dict[str, dict[Box, None]] = {}
        for key, corners, declared_size in self._boxes.get(image, ()):
            if size := declared_size or file_size:
                left, right = sorted(min(max(x / size[0], 0.0), 1.0) for x in corners[0::2])
                top, bottom = sorted(min(max(y / size[1], 0.0), 1.0) for y in corners[1::2])
                if 0 < (right - left) * (bottom - top) < 1:
                    boxes.setdefault(self._names[key], {})[left, top, right, bottom] = None
        return {label: tuple(values) for label, values in boxes.items()}


def compute_bounding_box(coordinates: Sequence[float]) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of a polygon given as x0, y0, x1, y1, ..."""
    xs, ys = coordinates[0::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


@contextmanager
def locate_errors(location: object) -> Iterator[None]:
    """Prefix a ValueError with the file, and the position in it, that caused it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{location}: {error}") from None
