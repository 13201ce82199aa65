"""COCO JSON, with LVIS's `neg_category_ids` for images that are not exhaustively annotated."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from hashlens.collection.annotations.formats.builder import FRACTIONS, RecordBuilder
from hashlens.collection.annotations.formats.image_paths import make_image_key


class _Image(TypedDict):
    id: str
    file_name: NotRequired[str]
    coco_url: NotRequired[str | None]
    width: NotRequired[float | None]
    height: NotRequired[float | None]
    neg_category_ids: NotRequired[list[str]]


class _Category(TypedDict):
    id: str
    name: str


class _Annotation(TypedDict):
    image_id: str
    category_id: str
    bbox: NotRequired[list[float] | None]
    score: NotRequired[float | None]
    predicted: NotRequired[bool]


@with_config(ConfigDict(coerce_numbers_to_str=True))
class _Dataset(TypedDict):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def drop_segmentation(values: dict[str, Any]) -> dict[str, Any]:
    """Return a parsed JSON object without its polygons, which take most of a COCO file's memory."""
    values.pop("segmentation", None)
    return values


def is_coco(document: Any) -> bool:
    if isinstance(document, list):  # the results format
        return bool(document) and isinstance(document[0], dict) and {"category_id", "score"} <= document[0].keys()
    return isinstance(document, dict) and isinstance(document.get("images"), list)


def read_coco(document: Any, file: Path, builder: RecordBuilder) -> None:
    if isinstance(document, list):
        raise ValueError("This is a COCO results file: it holds a detector's predictions, not annotations.")
    try:
        dataset = TypeAdapter(_Dataset).validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"Invalid COCO JSON at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
    names = {category["id"]: category["name"] for category in dataset["categories"]}
    images, keys = {}, {}
    for image in dataset["images"]:
        if not (path := image.get("file_name") or image.get("coco_url")):
            raise ValueError(f"Image {image['id']} has no file_name.")
        if image["id"] in images:
            raise ValueError(f"The image id {image['id']} occurs twice, as in concatenated files.")
        images[image["id"]] = image
        key = keys[image["id"]] = make_image_key(path, file.parent)
        if "neg_category_ids" in image:
            builder.add_image(key, ())
            for category_id in image["neg_category_ids"]:
                builder.add_label(key, _get_referent(names, category_id, "category"), is_positive=False)
        else:
            builder.add_complete_image(key)
    for annotation in dataset["annotations"]:
        image = _get_referent(images, annotation["image_id"], "image")
        key, label = keys[image["id"]], _get_referent(names, annotation["category_id"], "category")
        if annotation.get("predicted") or annotation.get("score") not in (None, 1):
            builder.prediction_count += 1
        elif bbox := annotation.get("bbox"):
            if len(bbox) < 4:
                raise ValueError(f"Image {image['id']} has the bbox {bbox}; expected x, y, width and height.")
            x, y, width, height = bbox[:4]
            is_normalized = max(x, y, width, height) <= 1 and min(width, height) < 1
            size = FRACTIONS if is_normalized else (image.get("width") or 0, image.get("height") or 0)
            builder.add_box(key, label, (x, y, x + width, y + height), size)
        else:
            builder.add_label(key, label)


def _get_referent[T](values: dict[str, T], key: str, kind: str) -> T:
    if key not in values:
        raise ValueError(f"An annotation refers to the {kind} id {key}, which the file does not define.")
    return values[key]
