"""JSON and JSON Lines: dispatch to COCO and Label Studio, and Hugging Face's `metadata.jsonl`."""

import json
from pathlib import Path
from typing import Any

from hashlens.collection.annotations.formats import label_studio
from hashlens.collection.annotations.formats.builder import FRACTIONS, RecordBuilder, locate_errors
from hashlens.collection.annotations.formats.label_columns import has_label_header
from hashlens.collection.annotations.formats.spreadsheets import format_cell
from hashlens.collection.annotations.formats.tables import make_row_key, read_objects
from hashlens.collection.annotations.formats.text import read_text

MAX_JSON_BYTES = 512 << 20  # COCO's own training annotations have 448 MiB

_CATEGORY_KEYS = ("category_name", "label", "labels", "category", "categories", "category_id")


def read_json(file: Path, builder: RecordBuilder) -> None:
    from hashlens.collection.annotations.formats import coco  # it imports Pydantic

    text = read_text(file, MAX_JSON_BYTES)
    with locate_errors(file):
        document = _parse_json(text, object_hook=coco.drop_segmentation)
        del text
        if coco.is_coco(document):
            return coco.read_coco(document, file, builder)
        if label_studio.is_label_studio(document):
            return label_studio.read_label_studio(document, file, builder)
        if isinstance(document, dict) and not any(isinstance(value, dict) for value in document.values()):
            document = [{"path": path, "labels": labels} for path, labels in document.items()]
        if not isinstance(document, list):
            raise ValueError("Expected COCO, a Label Studio export, a list of objects, or an object of labels by path.")
    return _read_objects(list(enumerate(document, 1)), file, builder)


def read_json_lines(file: Path, builder: RecordBuilder) -> None:
    objects = []
    for line, text in enumerate(read_text(file).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if text.strip():
            with locate_errors(f"{file}, line {line}"):
                objects.append((line, _parse_json(text)))
    _read_objects(objects, file, builder)


def _parse_json(text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"Invalid JSON ({error}).") from None


def _read_objects(objects: list[tuple[int, Any]], file: Path, builder: RecordBuilder) -> None:
    if not objects:
        raise ValueError(f"{file} is empty.")
    for line, values in objects:
        if not isinstance(values, dict):
            raise ValueError(f"{file}, record {line}: expected a JSON object, got {values!r:.60}.")
    header = list(dict.fromkeys(name for _, values in objects for name in values))
    if "objects" not in header or has_label_header(header):
        read_objects(header, lambda: objects, file, builder)
    for line, values in objects:
        if values.get("objects") is not None:
            try:
                _read_detections(values, file, builder)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise ValueError(
                    f'{file}, record {line}: expected "file_name", and "objects" with "bbox" and "category" ({error}).'
                ) from None


def _read_detections(values: dict[str, Any], file: Path, builder: RecordBuilder) -> None:
    """Read Hugging Face's `objects`, a list of objects or an object of lists, with COCO's x, y, width and height."""
    image, objects = make_row_key(values["file_name"], file, builder), values["objects"]
    if isinstance(objects, dict):
        objects = [dict(zip(objects, row, strict=True)) for row in zip(*objects.values(), strict=True)]
    builder.add_complete_image(image)
    for detection in objects:
        label = format_cell(detection[next((key for key in _CATEGORY_KEYS if key in detection), "category")])
        x, y, width, height = map(float, detection["bbox"])
        size = (float(values.get("width") or 0), float(values.get("height") or 0))
        builder.add_box(
            image, label, (x, y, x + width, y + height), FRACTIONS if max(x, y, width, height) <= 1 else size
        )
