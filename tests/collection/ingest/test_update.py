import os
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pytest

from hashlens import Collection
from hashlens.collection import UpdateCounts
from hashlens.collection.ingest import scan, update
from hashlens.encoders import Embeddings, Encoder
from tests.albums import FAST_SETTINGS, get_annotations, get_paths, make_image_bytes, make_photo_bytes, write_file


@dataclass(frozen=True)
class HalvesEncoder(Encoder):
    """A user's own encoder with two regions, which is not registered by name."""

    error: Exception | None = None
    name, dim, signature = "halves", 64, "halves-v1"
    region_boxes = np.array([[0, 0, 1, 0.5], [0, 0.5, 1, 1]], np.float32)

    def encode_batch(self, images):
        if self.error:
            raise self.error
        pixels = np.array([np.asarray(image.convert("L").resize((8, 16))) for image in images], np.float32)
        regions = pixels.reshape(-1, 2, 64) / 128 - 1
        return Embeddings(regions.mean(axis=1), regions)


def test_second_run_reads_no_file(collection, monkeypatch):
    monkeypatch.setattr(update, "process_files", pytest.fail)
    assert (collection.update(), len(collection)) == (UpdateCounts(), 5)


def test_unplugged_drive_loses_nothing(root, tmp_path):
    collection = Collection.create(root, tmp_path / "store", **FAST_SETTINGS)
    collection.update()
    collection.label(["a.png"], "x")
    root.rename(tmp_path / "unplugged")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        collection.update()
    root.mkdir()
    assert collection.update().removed == 5
    assert (collection.info().away, collection.search(keywords=["x"]), collection.refresh()) == (1, [], False)
    (tmp_path / "unplugged").rename(root)
    assert collection.update() == UpdateCounts(added=5)
    assert get_annotations(collection) == {"a.png": (["x"], [])}


def test_copied_directory_needs_no_embedding_or_training(collection, root, tmp_path):
    collection.label(["a.png"], "x")
    collection.train()
    copy = Collection.open(shutil.copytree(root, tmp_path / "copy"))
    assert (copy.update().embedded, get_annotations(copy), copy.is_behind) == (0, get_annotations(collection), False)


def test_identical_files_are_embedded_once_and_both_found(root):
    shutil.copy(root / "a.png", root / "copy.png")
    collection = Collection.create(root, **FAST_SETTINGS)
    assert collection.update().embedded == 5
    assert set(get_paths(collection.search(["a.png"], k=2))) == {"a.png", "copy.png"}


def test_unreadable_files_are_skipped_and_keep_their_annotations(collection, root):
    collection.label(["a.png"], "x")
    collection.label(["b.png"], "y")
    for name in ("a.png", "b.png"):
        write_file(root / name, b"the same invalid bytes")
    write_file(root / "empty.jpg", b"")
    os.mkfifo(root / "pipe.jpg")
    (root / "broken.jpg").symlink_to("nowhere")
    collection.update()
    reasons = {entry.path: entry.reason for entry in collection.info().skipped}
    assert set(reasons) == {"a.png", "b.png", "empty.jpg", "pipe.jpg", "broken.jpg"}
    with pytest.raises(ValueError, match=r"It was skipped.*empty"):
        collection.label(["empty.jpg"], "x")
    write_file(root / "a.png", make_photo_bytes(0))
    write_file(root / "b.png", make_photo_bytes(1, brightness=0.8))
    (root / "empty.jpg").unlink()
    collection.update()
    assert get_annotations(collection) == {"a.png": (["x"], []), "b.png": (["y"], [])}
    assert (len(collection.info().skipped), collection.verify()) == (2, [])


def test_scan_selects_images_and_counts_other_media(tmp_path):
    root = tmp_path / "photos"
    indexed = ["a b#%.JPG", "<b>[red].png", "line\nbreak.png", "caf\udce9.png", "e\u0301/写真.png", "a/x.png"]
    indexed += ["a.b/x.png", "P.photoslibrary/originals/x.png"]
    omitted = [
        "._x.jpg",
        ".hidden/x.png",
        "@eaDir/x.png",
        "png",
        "old/x.png",
        "a/tmp_1.png",
        "a/x.CR2",
        "u\u0308/x.png",
    ]
    omitted += ["ä.png", "P.photoslibrary/resources/x.png", "a/1.mp4", "2.MP4", "3.psd"]
    for seed, name in enumerate(indexed + omitted):
        write_file(root / name, make_image_bytes(0, seed))
    write_file(tmp_path / "outside/y.png", make_image_bytes(1, 0))
    for link, target in {"loop": ".", "up": "..", "again": "a", "o1": "../outside", "link.png": "a/x.png"}.items():
        (root / link).symlink_to(target)
    (tmp_path / "outside/back").symlink_to(root)
    collection = Collection.create(root, root / "store", ignore=["old/", "tmp_*", "ü", "a\u0308.*"], **FAST_SETTINGS)
    collection.update()
    collection.label(indexed, "x")
    collection.thumbnail(collection.item("a/x.png"))
    assert collection.update() == UpdateCounts(unsupported={".mp4": 2, ".psd": 1})
    assert sorted(get_paths(collection.browse())) == sorted([*indexed, "o1/y.png", "link.png"])
    assert collection.subfolders() == ["P.photoslibrary", "a.b", "a", "e\u0301", "o1"]


def test_stamp_on_windows_uses_the_file_id(monkeypatch):
    monkeypatch.setattr(scan, "IS_WINDOWS", True)
    stamps = {scan.make_stamp(SimpleNamespace(st_size=1, st_mtime=2.0, st_ino=2**100 + file_id)) for file_id in (1, 2)}
    assert len(stamps) == 2


def test_change_of_encoder_keeps_annotations_and_reuses_embeddings(collection, root):
    collection.label(["a.png", "b.png"], "x")
    collection.configure(encoder="gist", method="itq", bits=4)
    write_file(root / "b.png", make_photo_bytes(1, brightness=0.8))
    assert (collection.update().embedded, collection.refresh()) == (5, True)
    info = collection.info()
    assert (info.encoder, info.dim, info.method, info.bits) == ("gist", 384, "itq", 4)
    collection.configure(**FAST_SETTINGS)
    assert collection.update().embedded == 1
    assert get_paths(collection.search([make_photo_bytes(1, brightness=0.8)], k=1)) == ["b.png"]
    assert (list(get_annotations(collection)), collection.verify()) == (["a.png", "b.png"], [])


@pytest.mark.parametrize("failure", ["interrupt", "download"])
def test_old_embeddings_serve_until_the_new_are_complete(collection, root, monkeypatch, failure):
    def raise_interrupt(stage, completed_count, total_count):
        if (stage, completed_count) == ("Embedding", 4):
            raise KeyboardInterrupt

    monkeypatch.setattr(update, "MAX_BATCH_SIZE", 1)
    expected = collection.search(["a.png"])
    collection.configure(encoder=HalvesEncoder(ConnectionError("no model") if failure == "download" else None))
    with pytest.raises((KeyboardInterrupt, OSError)):
        collection.update(progress=raise_interrupt)
    with Collection.open(root) as reopened:
        assert (reopened.search(["a.png"]), reopened.info().encoder, reopened.verify()) == (expected, "pixels", [])
    collection.configure(encoder=HalvesEncoder())
    assert collection.update().embedded == (2 if failure == "interrupt" else 5)
    assert (len(collection), collection.info().encoder, collection.verify()) == (5, "halves", [])


def test_own_encoder_object_writes_checksummed_regions(root):
    Collection.create(root, encoder=HalvesEncoder()).update()
    collection = Collection.open(root, encoder=HalvesEncoder())
    assert get_paths(collection.search([make_photo_bytes(2, brightness=0.99)], k=1)) == ["c.png"]
    path = root / ".hashlens/regions-1.bin"
    assert collection.embed("a.png").regions.tobytes() == path.read_bytes()[: path.stat().st_size // 5]
    path.write_bytes(path.read_bytes()[::-1])
    assert "regions-1.bin" in collection.verify()[0]


def test_default_encoder_and_invalid_device(root):
    collection = Collection.create(root)
    assert collection.info().encoder == "siglip2"
    with pytest.raises(ValueError, match="device must be one of"):
        collection.update(device="tpu")


def test_processes_write_the_same_store_as_threads(collection, root, tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        Collection.create(root, tmp_path / "store", **FAST_SETTINGS).update(pool)
    assert (tmp_path / "store/vectors-1.f16").read_bytes() == (root / ".hashlens/vectors-1.f16").read_bytes()


def test_second_run_waits_while_annotating_and_searching_continue(collection, root, caplog):
    write_file(root / "new.png", make_photo_bytes(99))
    other, results = Collection.open(root), []
    second_run = threading.Thread(target=lambda: results.append(other.update()))

    def start_second_run(stage, completed_count, total_count):
        if stage == "Indexing" and completed_count:
            second_run.start()
            while "Waiting for another `index`" not in caplog.text:
                second_run.join(0.01)
            other.label(["a.png"], "x")
            assert get_paths(other.search(keywords=["x"], k=1)) == ["a.png"]

    assert collection.update(progress=start_second_run).embedded == 1
    second_run.join()
    assert results[0].embedded == 0
