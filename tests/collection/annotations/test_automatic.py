import pytest

from hashlens import Collection
from hashlens.images import write_sidecar
from tests.albums import FAST_SETTINGS, get_annotations, make_image_bytes, make_photo_bytes, write_file


def test_directory_class_follows_a_move_and_a_removal_persists(album):
    photos = Collection.create(album, labels_from_folders=True, **FAST_SETTINGS)
    photos.update()
    assert photos.training_set()[1].exclusive
    photos.unlabel(["fox/0.png"], "fox")
    photos.label(["fox/1.png"], "cat")
    for old, new in {"fox/0.png": "fox/renamed.png", "cat/0.png": "dog/moved.png", "fox/1.png": "dog/x.png"}.items():
        (album / old).rename(album / new)
    photos.update()
    assert photos.info().labels == {"cat": 20, "dog": 21, "fox": 18}


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["train/dog", "val/dog", "test", "train/dog/hashlens-predicted"], ["dog"]),
        (["train", "Test", "val2017", "valid/images"], []),
        (["train/car", "train/train", "test/bus"], ["bus", "car", "train"]),
    ],
)
def test_split_directories_are_no_classes(tmp_path, directories, expected):
    for seed, directory in enumerate(directories):
        write_file(tmp_path / directory / "x.png", make_image_bytes(0, seed))
    photos = Collection.create(tmp_path, labels_from_folders=True, **FAST_SETTINGS)
    photos.update()
    assert list(photos.labels()) == expected


def test_keywords_are_positives_that_manual_changes_outrank(collection, root):
    write_sidecar(root / "a.png.xmp", [("Animals", "Dog")])
    collection.label(["b.png"], "sofa", present=False)
    collection.configure(labels_from_metadata=True)
    collection.update()
    collection.unlabel(["a.png"], "animals")
    for suffix in ("png", "png.xmp"):
        (root / f"a.{suffix}").rename(root / f"z.{suffix}")
    write_sidecar(root / "b.xmp", ["dog", "sofa"])
    assert collection.update().embedded == 0
    assert get_annotations(collection) == {"b.png": (["Dog"], ["sofa"]), "z.png": (["Dog"], [])}
    assert collection.keyword_paths() == {"Dog": ("Animals", "Dog")}
    (root / "z.png.xmp").unlink()
    write_file(root / "z.png", make_photo_bytes(0, brightness=0.8))
    collection.update()
    assert collection.item("z.png").labels == ["Dog"]
