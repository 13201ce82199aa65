"""The same annotations, saved in each data set format, give the same records."""

import json

import pandas as pd
import pytest
from PIL import Image

from hashlens import Collection
from hashlens.collection.annotations.formats.image_paths import select_paths
from hashlens.collection.annotations.formats.label_files import ImageLookup, read_label_file
from hashlens.collection.annotations.records import ALL_OTHERS
from tests.albums import FAST_SETTINGS, make_image_bytes, write_file

# In train/a.jpg, of 200 x 100 pixels, are two dogs and a cat. train/b.jpg is background. val/ has the same names.
OBJECTS = [("dog", (20, 20, 100, 90)), ("dog", (0, 0, 50, 50)), ("café cat", (100, 50, 200, 100))]
CLASSES = ["dog", "café cat"]
EXPECTED = {
    "train/a.jpg": {"dog": [(0.1, 0.2, 0.5, 0.9), (0, 0, 0.25, 0.5)], "café cat": [(0.5, 0.5, 1, 1)]},
    "train/b.jpg": {},
}
IMAGE_PATHS = ["train/a.jpg", "train/b.jpg", "val/a.jpg", "val/b.jpg"]


@pytest.fixture
def lookup(tmp_path):
    for path in IMAGE_PATHS:
        Image.new("L", (200, 100)).save(write_file(tmp_path / "images" / path, b""))
    return ImageLookup(tmp_path / "images", lambda: IMAGE_PATHS)


def read_boxes(path, lookup):
    """Return the boxes of each positive label, by catalog path, for the records that match an image."""
    records = read_label_file(path, lookup)
    assert {record.weak_negatives for record in records} == {ALL_OTHERS}
    matches = lookup.match_paths(record.path for record in records)
    return {
        matches[record.path]: {
            label: [tuple(round(x, 6) for x in box) for box in record.boxes.get(label, ())]
            for label in record.positives
        }
        for record in records
        if record.path in matches
    }


def convert_to_xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def make_coco(prefix="train/", **image_fields):
    return {
        "images": [{"id": i, "file_name": f"{prefix}{name}.jpg", **image_fields} for i, name in enumerate("ab")],
        "categories": [{"id": index + 1, "name": name} for index, name in enumerate(CLASSES)],
        "annotations": [
            *({"image_id": 0, "category_id": CLASSES.index(n) + 1, "bbox": convert_to_xywh(b)} for n, b in OBJECTS),
            {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 0.9},
        ],
    }


def make_voc(file_name, objects):
    elements = "".join(
        f"<object><name>{name}</name><part><name>head</name></part><bndbox><xmin>{box[0]}</xmin><ymin>{box[1]}</ymin>"
        f"<xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>"
        for name, box in objects
    )
    size = "<size><width>200</width><height>100</height></size>"
    return f"<annotation><folder>train</folder><filename>{file_name}</filename>{size}{elements}</annotation>".encode()


def make_label_studio(prefix):
    values = [
        dict(zip(("x", "y", "width", "height"), (x / 2, y, width / 2, height), strict=True), rectanglelabels=[name])
        for name, (x, y, width, height) in ((name, convert_to_xywh(box)) for name, box in OBJECTS)
    ]
    choice = {"result": [{"type": "choices", "value": {"choices": ["fox"]}}]}
    return [
        {"data": {"image": f"{prefix}a.jpg"}, "annotations": [{"result": [{"value": value} for value in values]}]},
        {
            "data": {"photo": f"{prefix}b.jpg"},
            "annotations": [{"result": []}, choice | {"was_cancelled": True}],
            "predictions": [choice],
        },
    ]


def write_json(path, document, encoding="utf-8"):
    return write_file(path, json.dumps(document, ensure_ascii=False).encode(encoding))


@pytest.mark.parametrize(
    ("location", "document", "encoding"),
    [
        ("coco.json", make_coco(width=200, height=100), "utf-8"),
        ("coco.json", make_coco("D:\\export\\train\\"), "utf-16"),
        ("images/train/_annotations.coco.json", make_coco("", width=0, height=0), "utf-8-sig"),
        ("tasks.json", make_label_studio("/data/local-files/?d=photos%2Ftrain/"), "utf-8"),
        ("tasks.json", make_label_studio("s3://bucket/train/"), "utf-8"),
    ],
)
def test_json_formats(tmp_path, lookup, location, document, encoding):
    assert read_boxes(write_json(tmp_path / location, document, encoding), lookup) == EXPECTED


def test_collection_imports_stems_and_pixel_boxes_without_sizes(tmp_path):
    for seed, name in enumerate("ab"):
        write_file(tmp_path / f"images/train/{name}.jpg", make_image_bytes(0, seed, 200, "JPEG"))
    with Collection.create(tmp_path / "images", **FAST_SETTINGS) as collection:
        collection.update()
        assert collection.import_labels(write_json(tmp_path / "coco.json", make_coco("/old/train/"))).item_count == 2
        assert collection.item("train/a.jpg").boxes["café cat"] == [pytest.approx((0.5, 0.25, 1, 0.5), abs=1e-3)]
        collection.import_labels(write_file(tmp_path / "stems.csv", b"ImageID,LabelName,Confidence\nb,fox,0"))
        assert (collection.item("train/b.jpg").labels, collection.item("train/b.jpg").without) == ([], ["fox"])


def test_label_studio_uploads_match_by_their_original_names(tmp_path, lookup):
    path = write_json(tmp_path / "tasks.json", make_label_studio("/data/upload/3/8f2c01ab-"))
    assert read_boxes(path, lookup._replace(iterate_paths=lambda: IMAGE_PATHS[:2])) == EXPECTED
    with pytest.raises(ValueError, match=r"could be 'train/a\.jpg' or 'val/a\.jpg'"):
        read_label_file(path, lookup)


def test_label_studio_minimal_export_with_rotation(tmp_path):
    size = {"original_width": 200, "original_height": 100}
    region = {"x": 50, "y": 10, "width": 10, "height": 40, "rotation": 90, "rectanglelabels": ["dog"], **size}
    tasks = [{"image": "a.jpg", "annotation_id": 1, "choice": "outdoor", "label": [region]}]
    (record,) = read_label_file(write_json(tmp_path / "tasks.json", tasks))
    assert record.positives == ("outdoor", "dog")
    assert record.boxes["dog"][0] == pytest.approx((0.3, 0.1, 0.5, 0.3))


@pytest.mark.parametrize(("directory", "names"), [("Annotations/train", "ab"), ("images/train", "ab"), ("xml", "12")])
def test_pascal_voc(tmp_path, lookup, directory, names):
    stale = "b" if names == "ab" else "a"  # the XML file's name outranks <filename> if it names an image
    write_file(tmp_path / directory / f"{names[0]}.xml", make_voc(f"{stale}.jpg", OBJECTS))
    write_file(tmp_path / directory / f"{names[1]}.xml", make_voc("b.jpg", []))
    assert read_boxes(tmp_path / directory, lookup) == EXPECTED


@pytest.mark.parametrize(
    ("class_list", "content", "argument"),
    [
        ("data.yaml", "names: [dog, café cat]", "data.yaml"),
        ("data.yaml", "names:\n  0: dog\n  1: café cat", "labels/train"),
        ("labels/train/classes.txt", "dog\r\ncafé cat\r\n", "."),
    ],
)
def test_yolo(tmp_path, lookup, class_list, content, argument):
    write_file(tmp_path / class_list, content.encode())
    write_file(tmp_path / "README.roboflow.txt", b"A data set")
    lines = "0 0.3 0.55 0.4 0.7\n0 0 0 0.25 0.1 0.1 0.5\n\n1 0.76 0.75 0.52 0.5\n"  # a polygon; a box past the edge
    write_file(tmp_path / "labels/train/a.txt", lines.encode())
    write_file(tmp_path / "labels/train/b.txt", b"")
    assert read_boxes(tmp_path / argument, lookup) == EXPECTED


def test_labels_of_another_split_do_not_match_by_name(tmp_path, lookup):
    write_file(tmp_path / "labels/train/a.txt", b"0 0.5 0.5 1 1")
    write_file(tmp_path / "labels/val/a.txt", b"1 0.5 0.5 1 1")
    train_lookup = ImageLookup(lookup.root / "train", lambda: ["a.jpg", "b.jpg"])
    assert read_boxes(tmp_path / "labels", train_lookup) == {"a.jpg": {"0": []}}


def test_a_name_that_two_files_share_matches_no_image(tmp_path, lookup):
    for split in ("first", "second"):
        write_file(tmp_path / f"boxes/{split}/a.txt", b"0 0.5 0.5 1 1")
    assert read_boxes(tmp_path / "boxes", ImageLookup(lookup.root / "train", lambda: ["a.jpg"])) == {}


def test_xml_file_name_outranks_a_stale_filename_element(tmp_path, lookup):
    write_file(tmp_path / "Annotations/train/a.xml", make_voc("b.jpg", OBJECTS))
    write_file(tmp_path / "Annotations/train/missing.xml", make_voc("missing.jpg", []))
    assert list(read_boxes(tmp_path / "Annotations", lookup)) == ["train/a.jpg"]


def test_earlier_candidate_wins_a_tie(lookup):
    images = [("a", "train/a.jpg", "val/a.jpg"), ("c", "train/c.jpg", "val/c.jpg")]
    assert select_paths(images, lookup) == ["train/a.jpg", "train/c.jpg"]


def test_yolo_keypoints_are_not_a_polygon(tmp_path):
    write_file(tmp_path / "data.yaml", b"kpt_shape: [2, 2]\nnames: [no]")
    (record,) = read_label_file(write_file(tmp_path / "a.txt", b"0 0.5 0.5 0.5 0.5 0.1 0.1 0.9 0.9"))
    assert record.boxes == {"no": ((0.25, 0.25, 0.75, 0.75),)}


def test_yolo_lines_with_a_confidence_are_predictions(tmp_path):
    assert read_label_file(write_file(tmp_path / "a.txt", b"0 0.5 0.5 0.2 0.2 0.93")) == []


def test_metadata_jsonl_objects(tmp_path, lookup):
    objects = {"bbox": [convert_to_xywh(box) for _, box in OBJECTS], "category": [name for name, _ in OBJECTS]}
    rows = [{"file_name": "a.jpg", "objects": objects}, {"file_name": "b.jpg", "objects": {"bbox": [], "category": []}}]
    write_file(lookup.root / "train/metadata.jsonl", "\r\n".join(map(json.dumps, rows)).encode())
    assert read_boxes(lookup.root, lookup) == EXPECTED


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv", "metadata.parquet", "rows.json", "rows.csv"])
def test_tables_in_a_subdirectory_have_relative_paths(lookup, name):
    frame = pd.DataFrame({"file_name": ["a.jpg", "b.jpg"], "labels": [["dog", "[x]"], [3]], "text": "A caption"})
    path = lookup.root / "val" / name
    match path.suffix:
        case ".csv":
            frame.assign(labels=[["dog", "'[x]"], [3]]).to_csv(path)
        case ".parquet":
            frame.assign(labels=[["dog", "[x]"], ["3"]]).to_parquet(path)
        case _:
            frame.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    records = read_label_file(path, lookup)
    assert list(lookup.match_paths(record.path for record in records).values()) == IMAGE_PATHS[2:]
    assert [record.positives for record in records] == [("dog", "[x]"), ("3",)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps(make_coco())[:-9], "Invalid JSON"),
        ("a.json", "[" * 1_000_000, "Invalid JSON"),
        ("a.json", json.dumps(make_coco() | {"categories": []}), "category id 1"),
        ("a.json", json.dumps(make_coco() | {"annotations": [{"image_id": 0}]}), r"annotations\.0\.category_id"),
        ("a.json", json.dumps(make_coco() | {"images": make_coco()["images"] * 2}), "occurs twice"),
        ("a.json", '[{"image_id": 1, "category_id": 1, "score": 0.5}]', "results file"),
        ("a.json", '[{"data": {"text": "hello"}}]', "task 1 is invalid"),
        ("a.json", '[{"image": "a.jpg", "label": {"name": "dog"}}]', "nested object"),
        ("a.jsonl", '{"file_name": "a.jpg", "label": "dog"}\n{"file_name"', "line 2: Invalid JSON"),
        ("a.jsonl", '{"file_name": "a.jpg", "objects": {"bbox": [[1]]}}', "record 1"),
        ("a.xml", "<annotations/>", "root element"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "EntitiesForbidden"),
        ("a.xml", make_voc("a.jpg", [("dog", (1, 2, "", 4))]).decode(), "bndbox/xmax"),
        ("a.txt", "0 0.5 0.5 0.1 0.1\n0 50 50 10 10", "line 2: Expected coordinates as fractions"),
        ("a.txt", "0 0.5 0.5 0.1 0.1\ndog", "line 2: Expected a class index"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_error_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=rf"{name}.*{message}"):
        read_label_file(write_file(tmp_path / name, content.encode()))
