"""Annotations from the names of directories and from keywords in metadata."""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hashlens.collection.annotations.declarations import declare_labels
from hashlens.collection.annotations.statements import diff_statements
from hashlens.collection.storage import annotation_queries
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.log_entries import DIRECTORY, METADATA, Entry, Kind
from hashlens.collection.storage.log_writer import append_batch
from hashlens.images import IMAGE_SUFFIXES, KeywordPath

PREDICTED_DIRECTORY = "hashlens-predicted"
"""The directory in which an export puts images that have only predicted labels. It is no class."""

_SPLIT_NAME = re.compile(
    r"(?:seg[\W_])?(?:train(?:ing|val)?|test(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|holdout|unlabell?ed)"
    r"[\W_]?(?:set|data|images|split|\d*)",
    re.IGNORECASE,
)

logger = logging.getLogger("hashlens")


class DirectoryClasses:
    """Maps an image's path to the class that its directory names."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._classes: dict[bytes, str | None] = {b"": None}

    def get_class(self, path: bytes) -> str | None:
        if (directory := os.path.dirname(path)) not in self._classes:
            directory_path = self._root / os.fsdecode(directory)
            name = directory_path.name
            is_class = name != PREDICTED_DIRECTORY and not _is_split_directory(directory_path)
            self._classes[directory] = name if is_class and _is_valid_label(name, directory_path) else None
        return self._classes[directory]


def apply_directory_labels(catalog: Catalog, classes: DirectoryClasses, paths: Iterable[tuple[bytes, bytes]]) -> None:
    """Annotate contents with their class. `paths` has every (content, path) of each content that it includes."""
    names_by_content: defaultdict[bytes, dict[str, str]] = defaultdict(dict)
    for content, path in paths:
        if name := classes.get_class(path):
            names = names_by_content[content]
            if names and make_label_key(name) not in names:
                logger.warning(
                    "%s is also in the directory of another class. Only one class counts.", os.fsdecode(path)
                )
            names[make_label_key(name)] = name
    entries = _make_entries(catalog, DIRECTORY, names_by_content)
    if entries:
        append_batch(catalog, entries)


def apply_metadata_labels(catalog: Catalog, keywords: Iterable[tuple[bytes, str, Sequence[KeywordPath]]]) -> None:
    """Annotate each (content, path, keyword paths) with a positive for every level of its keywords."""
    names_by_content: defaultdict[bytes, dict[str, str]] = defaultdict(dict)
    levels_by_key: dict[str, tuple[str, ...]] = {}
    for content, path, keyword_paths in keywords:
        for levels in keyword_paths:
            for depth, name in enumerate(levels, 1):
                if _is_valid_label(name, path):
                    names_by_content[content].setdefault(make_label_key(name), name)
                    if depth > 1:
                        levels_by_key.setdefault(make_label_key(name), levels[:depth])
    entries = _make_entries(catalog, METADATA, names_by_content)
    labels = annotation_queries.read_labels(catalog) if levels_by_key else {}
    new_keys = {entry.label for entry in entries if entry.kind == Kind.NAME}
    entries += [
        Entry(Kind.KEYWORD_PATH, label=key, detail=json.dumps(levels))
        for key, levels in levels_by_key.items()
        if key in new_keys or (key in labels and not labels[key].keyword_path)
    ]
    if entries:
        append_batch(catalog, entries)


def _make_entries(catalog: Catalog, source: int, names_by_content: Mapping[bytes, dict[str, str]]) -> list[Entry]:
    statements = {content: dict.fromkeys(names, (1, None)) for content, names in names_by_content.items()}
    # These sources describe the file as it is now, so an uncertain edit casts no doubt on them.
    claims = diff_statements(catalog, source, statements, renew_held=True)
    names = [
        names_by_content[content].get(key, key) for _, content, key, value, _, _ in claims if value and content and key
    ]
    entries = declare_labels(catalog, names)
    if source == DIRECTORY:
        keys = set(map(make_label_key, names))
        keys -= annotation_queries.find_exclusive_labels(catalog, keys) - {entry.label for entry in entries}
        entries += declare_labels(catalog, (), keys)
    return entries + claims


def _is_split_directory(directory: Path) -> bool:
    """Return whether `directory` is a split of a data set, such as test/ or train/images/."""
    if directory.name.lower() == "images":
        return bool(_SPLIT_NAME.fullmatch(directory.parent.name))
    if directory.name.lower() != "train":
        return bool(_SPLIT_NAME.fullmatch(directory.name))
    # "train" is also a common class, among siblings that are mostly classes.
    siblings = [path for path in directory.parent.iterdir() if path.is_dir() and path != directory]
    splits = [path for path in siblings if _SPLIT_NAME.fullmatch(path.name)]
    return sum(_contains_image(path) for path in siblings if path not in splits) <= len(splits)


def _contains_image(directory: Path) -> bool:
    return any(path.suffix.lower() in IMAGE_SUFFIXES for path in directory.glob("*"))


def _is_valid_label(name: str, origin: str | Path) -> bool:
    try:
        return bool(make_label_key(name))
    except ValueError as error:
        logger.warning("Ignored a label of %s: %s", origin, error)
        return False
