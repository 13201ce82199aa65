"""Choosing among the images that the paths in a label file may denote.

A data set's paths may be relative to the label file, or to a directory on another machine. A reader therefore gives
several candidates for each image. One candidate position is chosen for the whole file, so that a row whose image is
missing never falls back to another image of the same name.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from hashlens.collection.storage.path_matching import match_paths

type ImageKey = tuple[str, ...]
"""The path as written, followed by the candidates in order of preference, if there are any."""

MAX_SUFFIX_DEPTH = 3

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio adds it to an uploaded file's name


class ImageLookup(NamedTuple):
    """The images of the collection that a label file is imported into."""

    root: Path
    iterate_paths: Callable[[], Iterable[str]]

    def match_paths(self, paths: Iterable[str]) -> dict[str, str]:
        return match_paths(paths, self.iterate_paths(), self.root)

    def read_sizes(self, paths: Iterable[str]) -> dict[str, tuple[float, float]]:
        """Return the upright width and height of those `paths` that denote a readable image."""
        from hashlens.images import UnreadableImageError, decode_image

        sizes: dict[str, tuple[float, float]] = {}
        for path, relative_path in self.match_paths(paths).items():
            with suppress(OSError, UnreadableImageError):
                attributes = decode_image(self.root / relative_path, 1)[1]
                sizes[path] = attributes.width, attributes.height
        return sizes


def make_image_key(reference: str, directory: Path) -> ImageKey:
    """Return the candidates for a path or URL in a data set's annotation file, which lies in `directory`."""
    path = reference.replace("\\", "/")
    if re.match(r"\w{2,}://|/data/(upload|local-files)/", path):
        url = urlsplit(path)
        path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
    parts = path.split("/")
    # "./" keeps a file name from matching in any subdirectory.
    suffixes = ("./" + "/".join(parts[-depth:]) for depth in range(MAX_SUFFIX_DEPTH, 0, -1))
    original_name = _UPLOAD_PREFIX.sub("", parts[-1])
    upload = original_name if original_name != parts[-1] or "/data/upload/" in path else path
    return reference, posixpath.join(directory.as_posix(), path), path, *suffixes, upload


def make_sidecar_key(file: Path, root: Path, image_name: str, *declared_paths: str) -> ImageKey:
    """Return the candidates for the image of a per-image annotation `file` (Pascal VOC, YOLO) found below `root`."""
    parts = file.parent.parts
    index = max((i for i, part in enumerate(parts) if part.lower() in ("labels", "annotations")), default=len(parts))
    siblings = (Path(*parts[:index], name, *parts[index + 1 :], image_name) for name in ("images", "JPEGImages"))
    relative_path = file.relative_to(root).with_name(image_name).as_posix()
    return relative_path, *map(str, (file.with_name(image_name), *siblings)), relative_path, *declared_paths, image_name


def select_paths(images: list[ImageKey], lookup: ImageLookup | None) -> list[str]:
    """Return each image's candidate at the position that matches most images; without any match, its written path."""
    best_paths, best_count, ambiguity = [image[0] for image in images], 0, None
    for position in range(1, max(map(len, images), default=0)):
        if lookup is None or best_count == len(images):
            break
        candidates = [image[min(position, len(image) - 1)] for image in images]
        counts = Counter(candidates)
        paths = [path if counts[path] == 1 else image[0] for image, path in zip(images, candidates, strict=True)]
        try:
            count = len(set(lookup.match_paths(paths).values()))
        except ValueError as error:
            if not best_count:  # after a preferred candidate has matched, a vaguer one is expected to be ambiguous
                ambiguity = ambiguity or error
            continue
        if count > best_count:
            best_paths, best_count = paths, count
    if ambiguity and best_count <= len(images) / 2:
        raise ambiguity
    return best_paths
