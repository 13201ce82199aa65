"""Identifying the format of a label file or directory, and reading it."""

import os
from pathlib import Path

from hashlens.collection.annotations.formats import yolo
from hashlens.collection.annotations.formats.builder import RecordBuilder
from hashlens.collection.annotations.formats.image_paths import ImageLookup
from hashlens.collection.annotations.formats.json_files import read_json, read_json_lines
from hashlens.collection.annotations.formats.pascal_voc import read_pascal_voc
from hashlens.collection.annotations.formats.tables import read_parquet, read_spreadsheet
from hashlens.collection.annotations.records import LabelRecord

__all__ = ["ImageLookup", "read_label_file"]

_READERS_BY_SUFFIX = {
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": read_parquet,
}
_METADATA_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet", "_classes.csv", "_annotations.csv")


def read_label_file(path: str | os.PathLike[str], lookup: ImageLookup | None = None) -> list[LabelRecord]:
    """Return one record for each image of a label file or annotation directory, in order of first occurrence.

    Without `lookup`, paths are returned as written, and boxes in pixels need the image size in the file.
    """
    source, builder = Path(path).expanduser().absolute(), RecordBuilder(lookup)
    if source.is_dir():
        _read_directory(source, builder)
    elif yolo.is_class_list(source):
        yolo.read_yolo(_list_files(source.parent), source.parent, builder, source)
    elif source.suffix.lower() == ".xml":
        read_pascal_voc([source], source.parent, builder)
    elif yolo.is_label_file(source):
        yolo.read_yolo([source], source.parent, builder)
    else:
        _READERS_BY_SUFFIX.get(source.suffix.lower(), read_spreadsheet)(source, builder)
    return builder.build_records()


def _read_directory(directory: Path, builder: RecordBuilder) -> None:
    files = _list_files(directory)

    def find_files(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix.lower() in suffixes]

    if not (documents := [file for file in files if file.name.lower() in _METADATA_NAMES]):
        if xml_files := find_files(".xml"):
            return read_pascal_voc(xml_files, directory, builder)
        if any(map(yolo.is_label_file, files)):
            return yolo.read_yolo(files, directory, builder)
        documents = find_files(*_READERS_BY_SUFFIX)
    if not documents:
        raise ValueError(f"{directory} holds no Pascal VOC, YOLO, JSON or metadata.csv annotations. Name a label file.")
    for file in documents:
        _READERS_BY_SUFFIX.get(file.suffix.lower(), read_spreadsheet)(file, builder)
    return None


def _list_files(directory: Path) -> list[Path]:
    files: list[Path] = []
    for parent, subdirectories, names in directory.walk():
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        files += (parent / name for name in sorted(names) if not name.startswith("."))
    return files
