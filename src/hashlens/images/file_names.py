"""Which files and directories hold original images, decided from their names alone."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hashlens.images.formats import IMAGE_SUFFIXES, RAW_SUFFIXES

UNSUPPORTED_SUFFIXES = frozenset({
    ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv",
    ".afphoto", ".ai", ".dcm", ".dds", ".emf", ".eps", ".exr", ".fits", ".gpr", ".hdr", ".ico", ".insp", ".jxr", ".kra",
    ".pcx", ".pdf", ".psb", ".psd", ".qoi", ".raw", ".svg", ".tga", ".wmf", ".x3f", ".xcf",
})  # fmt: skip

# A Pixel phone names a pair PXL_1.RAW-01.COVER.jpg (or .RAW-01.MP.COVER.jpg) and PXL_1.RAW-02.ORIGINAL.dng.
_PIXEL_PAIR = re.compile(r"[.~-]raw-\d+(\.[a-z]+)*$")
# Google Takeout appends one of these, in the account's language, to the stem of an edited copy.
_EDITED_MARKER = re.compile(
    r"-(edited|bearbeitet|modifi(?:é|e\u0301)|editado|editada|ha editado|modificato|bewerkt|edytowane"
    r"|redigerad|redigert|redigeret|muokattu|編集済み)(?=(\(\d+\))?$)"
)
_APPLE_LIBRARIES = (".photoslibrary", ".photolibrary", ".aplibrary", ".migratedphotolibrary")
_APPLE_ORIGINALS = ("originals", "masters")


@dataclass(frozen=True)
class FileSelection:
    """The images to index in one directory, each with its XMP sidecars, and counts of other media by extension."""

    images: dict[str, tuple[str, ...]]
    unsupported: Counter[str]


def select_images(file_names: Iterable[str]) -> FileSelection:
    """Classify the file names of one directory.

    A RAW file beside a rendered image of the same shot is left out, and its sidecars are assigned to that image.
    """
    rendered, raws, sidecars = [], defaultdict(list), defaultdict(list)
    unsupported: Counter[str] = Counter()
    for name in file_names:
        stem, suffix = _split_name(name)
        if suffix in IMAGE_SUFFIXES:
            rendered.append(name)
        elif suffix in RAW_SUFFIXES:
            raws[_get_shot_key(name)].append(name)
        elif suffix == ".xmp":
            sidecars[stem].append(name)
        elif suffix in UNSUPPORTED_SUFFIXES:
            unsupported[suffix] += 1
    if not raws and not sidecars:
        return FileSelection(dict.fromkeys(rendered, ()), unsupported)

    def find_sidecars(*names: str) -> tuple[str, ...]:
        keys = {key for name in names for key in (name.lower(), _split_name(name)[0])}
        return tuple(sorted(sidecar for key in keys for sidecar in sidecars.get(key, ())))

    images = {name: find_sidecars(name, *raws.get(_get_shot_key(name), ())) for name in rendered}
    unpaired = raws.keys() - map(_get_shot_key, rendered)
    return FileSelection(images | {name: find_sidecars(name) for key in unpaired for name in raws[key]}, unsupported)


def is_derivative_directory(path: str) -> bool:
    """Return whether the directory at `path` holds only a photo manager's previews and databases."""
    parent, name = os.path.split(os.path.normpath(path).lower())
    return name.endswith(".lrdata") or (parent.endswith(_APPLE_LIBRARIES) and name not in _APPLE_ORIGINALS)


def find_edited_pairs(paths: Sequence[str]) -> list[tuple[int, int]]:
    """Return the indices in `paths` of each original and its edited copy, as Google Takeout names them."""
    stems = [_split_name(path)[0] for path in paths]
    edits = defaultdict(list)
    for index, stem in enumerate(stems):
        if _EDITED_MARKER.search(stem):
            edits[_EDITED_MARKER.sub("", stem)].append(index)
    return [(index, edit) for index, stem in enumerate(stems) for edit in edits.get(stem, ())]


def choose_sidecar_names(image_paths: Iterable[str]) -> dict[str, str]:
    """Return the path of the sidecar to write for each image path.

    That is `a.xmp`, which Lightroom reads, unless it would also apply to another of the images: then `a.jpg.xmp`.
    """
    paths = list(image_paths)
    claim_counts = Counter(key for path in paths for key in (path.lower(), _split_name(path)[0]))
    return {
        path: (os.path.splitext(path)[0] if claim_counts[_split_name(path)[0]] == 1 else path) + ".xmp"
        for path in paths
    }


def _split_name(name: str) -> tuple[str, str]:
    """Return the lower-case stem and extension."""
    stem, dot, extension = name.lower().rpartition(".")
    return (stem, dot + extension) if dot else (extension, "")


def _get_shot_key(name: str) -> str:
    return _PIXEL_PAIR.sub("", _split_name(name)[0])
