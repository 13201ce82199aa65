"""Copies of the labelled images as SPLIT/LABEL/FILE, for Hugging Face's `imagefolder` and torchvision's `ImageFolder`.

An image is in the directory of its first label; SPLIT/metadata.jsonl lists all its labels. An image that has only
predictions is one level deeper, in a directory that `--labels-from-folders` skips.
"""

import json
import ntpath
import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from hashlens.collection.annotations.automatic import PREDICTED_DIRECTORY
from hashlens.collection.export.content import ExportContent, encode_as_utf8
from hashlens.collection.export.copies import number_file_name

# The directory names that Hugging Face takes for splits.
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
MAX_NAME_BYTES = 200

_SPLIT_WORD = re.compile(rf"(?<![^-._ 0-9])({'|'.join(SPLITS)})(?![^-._ 0-9])")


class _UniqueNames:
    """Numbers the names that would collide, also on a case-insensitive file system."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def reserve_name(self, directory: str, name: str) -> str:
        key = directory, name.casefold()
        self._counts[key] += 1
        if self._counts[key] == 1:
            return name
        return self.reserve_name(directory, number_file_name(name, self._counts[key]))


def check_empty(directory: Path) -> None:
    if os.path.lexists(directory) and not (directory.is_dir() and not any(directory.iterdir())):
        raise FileExistsError(f"{directory} is not an empty directory, and an export overwrites nothing.")


def write_image_folder(content: ExportContent, directory: Path) -> None:
    """Write all of `directory`, or nothing."""
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=directory.parent) as temporary:
        _copy_images(content, staging := Path(temporary) / "images")
        if not staging.exists():
            raise ValueError("No image has a label to export. Annotate some, or lower the minimum probability.")
        directory.mkdir(exist_ok=True)
        for split in staging.iterdir():
            shutil.move(split, directory)


def _copy_images(content: ExportContent, directory: Path) -> None:
    names, label_directories = _UniqueNames(), {}
    metadata_files: dict[str, TextIO] = {}
    with ExitStack() as stack:
        for item in content.iterate_items():
            if not (probabilities := dict.fromkeys(item.labels, 1.0) | content.get_predictions(item)):
                continue
            label, split = next(iter(probabilities)), _find_split(item.path)
            if label not in label_directories:
                label_directories[label] = names.reserve_name("", _make_directory_name(label))
            parent = label_directories[label] + ("" if item.labels else f"/{PREDICTED_DIRECTORY}")
            name = names.reserve_name(f"{split}/{parent}", _make_safe_name(encode_as_utf8(Path(item.path).name)))
            (directory / split / parent).mkdir(parents=True, exist_ok=True)
            shutil.copy2(content.snapshot.store.source / item.path, directory / split / parent / name)
            if split not in metadata_files:
                metadata_files[split] = stack.enter_context((directory / split / "metadata.jsonl").open("x"))
            # No list is ever empty, so Arrow infers the same types from any part of the file.
            row = {
                "file_name": f"{parent}/{name}",
                "label": label,
                "labels": list(probabilities),
                "probabilities": [round(probability, 4) for probability in probabilities.values()],
                "source": ["given" if label in item.labels else "predicted" for label in probabilities],
                "original": encode_as_utf8(item.path),
            }
            metadata_files[split].write(json.dumps(row) + "\n")


def _find_split(path: str) -> str:
    """Return the split that the image's own directories name, so that an export never mixes train and test."""
    names = (part.lower().rstrip("-._ 0123456789") for part in path.split("/")[:-1])
    return next((SPLITS[name] for name in names if name in SPLITS), "train")


def _make_directory_name(label: str) -> str:
    name = _SPLIT_WORD.sub(lambda match: match[0].title(), label)  # or Hugging Face takes "test tube" for a split
    name = _make_safe_name(name.encode()[:MAX_NAME_BYTES].decode(errors="ignore"))
    return f"label {name}" if name.casefold() in ("metadata.jsonl", PREDICTED_DIRECTORY) else name


def _make_safe_name(name: str) -> str:
    """Return a file name that is valid on every system, and that no loader skips as hidden."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|^_(?=_)|[. ]$', "-", name)
    return f"-{name}" if ntpath.isreserved(name) else name
