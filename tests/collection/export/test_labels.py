"""Labels and predictions in each export format, read by the format's own reader and by our importers."""

import json
import shutil
import subprocess

import pandas as pd
import pytest
from pycocotools.coco import COCO

from hashlens import Collection
from hashlens.images import read_keyword_paths
from tests.albums import CLASSES, FAST_SETTINGS, get_annotations, make_image_bytes, write_file

POSITIVES = {f"{label}/{seed}.png": label for label in CLASSES for seed in range(5)}


def get_predictions(collection):
    predictions = {item.path: probabilities for item, probabilities in collection.tag() if not item.labels}
    assert sum(map(bool, predictions.values())) > 40
    return {path: probabilities for path, probabilities in predictions.items() if probabilities}


def index_again(directory, store, **settings):
    collection = Collection.create(directory, store, **FAST_SETTINGS, **settings)
    collection.update()
    return collection


def test_parquet_has_predictions_in_separate_columns(collection, tmp_path):
    collection.export(parquet=tmp_path / "t.parquet", predicted=True)
    rows = list(pd.read_parquet(tmp_path / "t.parquet").itertuples())
    assert {row.path: row.labels[0] for row in rows if len(row.labels)} == POSITIVES
    assert get_predictions(collection) == {
        row.path: dict(zip(row.predicted_labels, row.predicted_probabilities, strict=True))
        for row in rows
        if len(row.predicted_labels)
    }


def test_coco_is_read_by_pycocotools(collection, tmp_path):
    collection.export(coco=tmp_path / "coco.json", predicted=True)
    coco = COCO(tmp_path / "coco.json")
    positives, predictions = {}, {}
    for annotation in coco.loadAnns(coco.getAnnIds(iscrowd=False)):
        path, label = coco.imgs[annotation["image_id"]]["file_name"], coco.cats[annotation["category_id"]]["name"]
        assert annotation["bbox"] == [0, 0, 32, 32]
        if annotation.get("predicted"):
            predictions.setdefault(path, {})[label] = pytest.approx(annotation["score"], abs=1e-4)
        else:
            positives[path] = label
    assert (positives, predictions) == (POSITIVES, get_predictions(collection))


@pytest.mark.parametrize("output", [{"coco": "coco.json"}, {"parquet": "t.parquet"}])
def test_reimport_restores_annotations_but_no_prediction(collection, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    collection.export(**output, predicted=True)
    with index_again("album", "store") as other:
        other.import_labels(*output.values())
        assert get_annotations(other) == get_annotations(collection)


@pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is not installed")
def test_xmp_is_read_by_exiftool(collection, tmp_path):
    collection.export(xmp=tmp_path / "xmp", predicted=True)
    command = ["exiftool", "-json", "-struct", "dog/0.xmp", "dog/9.xmp"]
    annotated, predicted = json.loads(subprocess.check_output(command, cwd=tmp_path / "xmp"))
    assert annotated["Subject"] == ["dog"]
    assert not predicted.get("Subject")
    probability = pytest.approx(get_predictions(collection)["dog/9.png"]["dog"], abs=1e-4)
    assert predicted["Predictions"] == [{"Label": "dog", "Probability": probability}]


def test_sidecars_are_refreshed_and_reimported_without_predictions(collection, tmp_path):
    collection.export(xmp=tmp_path / "album")
    collection.unlabel(["dog/0.png"], "dog")
    collection.export(xmp=tmp_path / "album", predicted=True)
    with index_again(tmp_path / "album", tmp_path / "store", labels_from_metadata=True) as other:
        assert get_annotations(other) == {
            path: ([label], []) for path, label in POSITIVES.items() if path != "dog/0.png"
        }


def test_sidecar_is_cleared_when_its_last_label_is_removed(collection, tmp_path):
    collection.export(xmp=tmp_path / "album")
    assert read_keyword_paths(tmp_path / "album/dog/0.png") == [("dog",)]
    collection.unlabel(["dog/0.png"], "dog")
    collection.export(xmp=tmp_path / "album")
    assert read_keyword_paths(tmp_path / "album/dog/0.png") == []


def test_sidecar_of_another_program_stops_the_whole_export(collection, tmp_path):
    write_file(tmp_path / "xmp/fox/4.xmp", b"<edits/>")
    with pytest.raises(FileExistsError, match="another program"):
        collection.export(xmp=tmp_path / "xmp")
    assert [path.read_bytes() for path in tmp_path.glob("xmp/*/*")] == [b"<edits/>"]


def test_image_folder_has_a_directory_per_class(collection, tmp_path):
    collection.export(imagefolder=tmp_path / "out", predicted=True)
    frame = pd.read_json(tmp_path / "out/train/metadata.jsonl", lines=True)
    assert set(frame.original) == POSITIVES.keys() | get_predictions(collection).keys()
    for row in frame.itertuples():
        assert row.file_name.split("/")[0] == row.label == row.labels[0]
        assert row.source[0] == ("given" if row.original in POSITIVES else "predicted")
        assert (tmp_path / "out/train" / row.file_name).read_bytes() == (tmp_path / "album" / row.original).read_bytes()
    with pytest.raises(FileExistsError, match="not an empty directory"):
        collection.export(imagefolder=tmp_path / "out")


@pytest.mark.parametrize("labels_from_folders", [False, True])
def test_image_folder_is_reimported_without_predictions(collection, tmp_path, labels_from_folders):
    collection.export(imagefolder=tmp_path / "out", predicted=True)
    with index_again(tmp_path / "out", tmp_path / "store", labels_from_folders=labels_from_folders) as other:
        if not labels_from_folders:
            other.import_labels(tmp_path / "out")
        assert get_annotations(other) == {f"train/{path}": ([label], []) for path, label in POSITIVES.items()}


def test_image_folder_keeps_splits_and_sanitizes_names(tmp_path):
    labels = {"train/a/1.png": "../x", "train/b/1.png": "../x", "val2017/1.png": "test tube", "2.png": "con"}
    for seed, path in enumerate(labels):
        write_file(tmp_path / "images" / path, make_image_bytes(0, seed))
    with index_again(tmp_path / "images", tmp_path / "store") as collection:
        for path, label in labels.items():
            collection.label([path], label)
        collection.export(imagefolder=tmp_path / "out")
    assert {path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.glob("out/**/*.png")} == {
        *("train/-.-x/1.png", "train/-.-x/1 (2).png", "validation/Test tube/1.png", "train/-con/2.png")
    }


def test_failed_image_folder_export_leaves_nothing(collection, tmp_path):
    (tmp_path / "album/fox/4.png").unlink()
    with pytest.raises(FileNotFoundError, match=r"4\.png"):
        collection.export(imagefolder=tmp_path / "exports/out")
    assert not list((tmp_path / "exports").iterdir())
