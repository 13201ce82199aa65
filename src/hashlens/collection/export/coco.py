"""Labels as COCO JSON.

A label without a box spans the image and has `"image_level": true`. A prediction has `"predicted": true` and a `score`.
Explicit negatives are in LVIS's `neg_category_ids`, which also states that the other labels are unknown.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hashlens.collection.export.content import ExportContent
from hashlens.collection.storage.records import Item
from hashlens.files import write_atomically
from hashlens.images import decode_image

WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)


def write_coco(content: ExportContent, path: Path) -> None:
    """Write the images that have an annotation or a prediction, with their item numbers as ids."""
    category_ids = {label: number for number, label in enumerate(sorted(content.snapshot.label_counts), 1)}

    def get_category_id(label: str) -> int:
        return category_ids.setdefault(label, len(category_ids) + 1)  # another process may have added the label

    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for item in content.iterate_items():
        if item.labels or item.without or content.get_predictions(item):
            width, height = _get_size(item, content.snapshot.store.source)
            images.append(
                {"id": item.number, "file_name": item.path, "width": width, "height": height}
                | {"neg_category_ids": list(map(get_category_id, item.without))}
            )
            for label, box, fields in _iterate_annotations(item, content.get_predictions(item)):
                left, top, right, bottom = box[0] * width, box[1] * height, box[2] * width, box[3] * height
                bbox = [round(value, 2) for value in (left, top, right - left, bottom - top)]
                annotations.append(
                    {"id": len(annotations) + 1, "image_id": item.number, "category_id": get_category_id(label)}
                    | {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "iscrowd": 0, "segmentation": [], **fields}
                )
    categories = [{"id": number, "name": label, "supercategory": label} for label, number in category_ids.items()]
    document = {"info": {"description": "Exported by hashlens"}, "licenses": [], "categories": categories}
    with write_atomically(path) as file:
        file.write(json.dumps(document | {"images": images, "annotations": annotations}).encode())


def _iterate_annotations(
    item: Item, predictions: dict[str, float]
) -> Iterator[tuple[str, tuple[float, ...], dict[str, Any]]]:
    for label in item.labels:
        if boxes := item.boxes.get(label):
            yield from ((label, box, {}) for box in boxes)
        else:
            yield label, WHOLE_IMAGE, {"image_level": True}
    for label, probability in predictions.items():
        yield label, WHOLE_IMAGE, {"image_level": True, "predicted": True, "score": round(probability, 4)}


def _get_size(item: Item, image_directory: Path) -> tuple[int, int]:
    if item.width and item.height:
        return item.width, item.height
    attributes = decode_image(image_directory / item.path, 1)[1]  # a format 1 store recorded no sizes
    return attributes.width, attributes.height
