"""Label Studio's JSON and JSON-MIN exports. Its `predictions` and cancelled annotations are skipped."""

from math import cos, radians, sin
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hashlens.collection.annotations.formats.builder import RecordBuilder, compute_bounding_box
from hashlens.collection.annotations.formats.image_paths import ImageKey, make_image_key
from hashlens.images import IMAGE_SUFFIXES

PERCENTAGES = (100, 100)
LABEL_KEYS = (
    "choices", "taxonomy", "labels", "rectanglelabels", "polygonlabels", "ellipselabels", "keypointlabels",
    "brushlabels",
)  # fmt: skip


def is_label_studio(document: Any) -> bool:
    task = document[0] if isinstance(document, list) and document else document
    return isinstance(task, dict) and (isinstance(task.get("data"), dict) or "annotation_id" in task)


def read_label_studio(document: Any, file: Path, builder: RecordBuilder) -> None:
    for number, task in enumerate(document if isinstance(document, list) else [document], 1):
        try:
            data = task.get("data", task)
            image = make_image_key(_find_image_reference(data), file.parent)
            builder.prediction_count += len(task.get("predictions") or ())
            for regions in _list_annotations(task) if "data" in task else _list_minimal_annotations(task):
                builder.add_complete_image(image)
                for region in regions:
                    _read_region(region, image, builder)
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"Label Studio task {number} is invalid ({type(error).__name__}: {error}).") from None


def _find_image_reference(data: dict[str, Any]) -> str:
    """Return `image`, the usual name of the field, or else the field that names an image file."""
    suffixes = tuple(IMAGE_SUFFIXES)
    texts = (value for value in data.values() if isinstance(value, str))
    references = (text for text in texts if any(s.lower().endswith(suffixes) for s in (text, urlsplit(text).path)))
    return str(data.get("image") or next(references, None) or data["image"])


def _list_annotations(task: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """Return the regions of each annotation, each with its `value` merged in."""
    annotations = task.get("annotations") or task.get("completions") or ()
    return [
        [result | result.get("value", {}) for result in annotation["result"] if result.get("type") != "relation"]
        for annotation in annotations
        if not (annotation.get("was_cancelled") or annotation.get("skipped"))
    ]


def _list_minimal_annotations(task: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """Return the same for a JSON-MIN task, where a single choice is a bare string under the control's name."""
    regions = []
    for name, value in task.items():
        if isinstance(value, str) and name.lower() in ("choice", "choices", "label", "labels", "class", "category"):
            regions.append({"choices": [value]})
        regions += [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, dict)]
    return [regions] if regions else []


def _read_region(region: dict[str, Any], image: ImageKey, builder: RecordBuilder) -> None:
    outline = _compute_outline(region)
    for key in LABEL_KEYS:
        for value in region.get(key) or ():
            for label in map(str, value if isinstance(value, list) else [value]):  # a taxonomy's path gives each level
                if outline:
                    builder.add_box(image, label, compute_bounding_box(outline), PERCENTAGES)
                else:
                    builder.add_label(image, label)


def _compute_outline(region: dict[str, Any]) -> list[float]:
    """Return the x and y of each corner, as percentages; none for a keypoint, a mask or a whole-image choice."""
    if "points" in region:
        return [float(coordinate) for point in region["points"] for coordinate in point[:2]]
    if "radiusX" in region:
        offsets = [(i * region["radiusX"], j * region["radiusY"]) for i in (-1, 1) for j in (-1, 1)]
    elif "height" in region:
        offsets = [(i * region["width"], j * region["height"]) for i in (0, 1) for j in (0, 1)]
    else:
        return []
    # The rotation is clockwise about (x, y), in pixels.
    angle = radians(region.get("rotation") or 0)
    aspect = (region.get("original_width") or 1) / (region.get("original_height") or 1)
    return [
        coordinate
        for dx, dy in offsets
        for coordinate in (
            region["x"] + dx * cos(angle) - dy * sin(angle) / aspect,
            region["y"] + dx * sin(angle) * aspect + dy * cos(angle),
        )
    ]
