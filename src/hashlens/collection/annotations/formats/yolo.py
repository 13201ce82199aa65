"""YOLO: one text file per image, with a class index and a box or polygon in fractions on each line."""

import logging
import re
from pathlib import Path

from hashlens.collection.annotations.formats.builder import (
    FRACTIONS,
    RecordBuilder,
    compute_bounding_box,
    locate_errors,
)
from hashlens.collection.annotations.formats.image_paths import ImageKey, make_sidecar_key
from hashlens.collection.annotations.formats.text import read_text

MAX_COORDINATE = 1.5  # augmentation leaves boxes slightly outside the image
CLASS_LIST_SEARCH_DEPTH = 3  # data.yaml is two directories above labels/train

_CLASS_LIST_NAME = re.compile(r".*\.(ya?ml|names|labels)|classes\.txt", re.IGNORECASE)
_OTHER_TEXT_NAME = re.compile(r"(classes|labels|train|val|valid|test|trainval)(\d{4})?|(readme|licen[cs]e).*", re.I)
_LABEL_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.,\deE]+){4,}[ \t]*(\r|\n|$)")


def is_class_list(file: Path) -> bool:
    return bool(_CLASS_LIST_NAME.fullmatch(file.name))


def is_label_file(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and bool(_LABEL_LINE.match(read_text(file)))


def read_yolo(files: list[Path], root: Path, builder: RecordBuilder, class_list: Path | None = None) -> None:
    """Read the label files among `files`, which lie below `root`."""
    directories = [root, *root.parents][:CLASS_LIST_SEARCH_DEPTH]
    nearby_files = [*files, *(file for directory in directories for file in sorted(directory.iterdir()))]
    class_lists = map(_read_class_list, [class_list] if class_list else filter(is_class_list, nearby_files))
    names, has_keypoints = next((result for result in class_lists if result[0]), ({}, False))
    label_files = [f for f in files if f.suffix.lower() == ".txt" and not _OTHER_TEXT_NAME.fullmatch(f.stem)]
    if not label_files:
        raise ValueError(f"{root} holds no YOLO label files (.txt). Name the directory that holds them.")
    if not names:
        logging.getLogger("hashlens").warning(f"No data.yaml or classes.txt near {root}: labels are class indices.")
    for file in label_files:
        image = make_sidecar_key(file, root, file.stem)
        lines = [(number, line) for number, line in enumerate(read_text(file).splitlines(), 1) if line.strip()]
        prediction_count = builder.prediction_count
        for number, line in lines:
            with locate_errors(f"{file}, line {number}"):
                _read_line(line, names, has_keypoints, image, builder)
        if builder.prediction_count == prediction_count:
            builder.add_complete_image(image)


def _read_line(line: str, names: dict[int, str], has_keypoints: bool, image: ImageKey, builder: RecordBuilder) -> None:
    if not _LABEL_LINE.match(line):
        raise ValueError(f"Expected a class index, center x, center y, width and height, got {line[:60]!r}.")
    index, *values = map(float, line.replace(",", ".").split())
    if names and index not in names:
        raise ValueError(f"The class index {index:.0f} is not among the {len(names)} class names.")
    if has_keypoints:
        del values[4:]
    if len(values) % 2:  # a detector appended its confidence
        builder.prediction_count += 1
        return
    if max(values) > MAX_COORDINATE:
        raise ValueError(f"Expected coordinates as fractions of the image, got {max(values):g}.")
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    builder.add_box(image, names.get(int(index), f"{index:.0f}"), compute_bounding_box(values), FRACTIONS)


def _read_class_list(file: Path) -> tuple[dict[int, str], bool]:
    """Return the class names by index, and whether lines hold pose keypoints after the box."""
    text = read_text(file)
    if file.suffix.lower() not in (".yaml", ".yml"):
        return {index: line for index, line in enumerate(text.strip().splitlines()) if line.strip()}, False
    import yaml

    try:
        settings = yaml.load(text, yaml.BaseLoader)  # every scalar stays a string: "no" is a class name
        names = settings.get("names", []) if isinstance(settings, dict) else []
        pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
        return {int(index): str(name) for index, name in pairs}, bool(names) and "kpt_shape" in settings
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"{file} is not a valid YOLO data set description ({' '.join(str(error).split())}).") from None
