import shutil

import pytest

from hashlens import Collection
from hashlens.collection import Region
from hashlens.collection.ingest import linking
from hashlens.images import Match
from tests.albums import export_text, get_annotations, get_training_values, make_photo_bytes, write_file


def get_numbers(collection):
    return {item.path: item.number for item in collection.browse()}


def test_move_keeps_annotations_and_number_even_across_scans(collection, root):
    collection.label(["a.png", "b.png"], "x")
    numbers = get_numbers(collection)
    (root / "a.png").rename(root / "moved.png")
    (root / "b.png").unlink()
    counts = collection.update()
    assert (counts.moved, counts.removed, counts.added, counts.embedded, collection.info().away) == (1, 1, 0, 0, 1)
    write_file(root / "later.png", make_photo_bytes(1))
    collection.update()
    assert (list(get_annotations(collection)), collection.info().away) == (["later.png", "moved.png"], 0)
    assert [get_numbers(collection)[path] for path in ("moved.png", "later.png")] == [
        numbers["a.png"],
        numbers["b.png"],
    ]


def test_renamed_files_keep_their_own_annotations_and_numbers(collection, root, monkeypatch):
    monkeypatch.setattr(linking, "match_fingerprints", lambda old, new: Match.SAME)  # as for the frames of a burst
    for name in "abcd":
        collection.label([f"{name}.png"], name)
    numbers = get_numbers(collection)
    for old, new in ("bz", "ab", "ct", "dc", "td"):
        (root / f"{old}.png").rename(root / f"{new}.png")
    collection.update()
    for new, old in ("zb", "ba", "cd", "dc"):
        assert (collection.item(f"{new}.png").labels, get_numbers(collection)[f"{new}.png"]) == (
            [old],
            numbers[f"{old}.png"],
        )
    assert collection.verify() == []


def test_edit_keeps_the_label_drops_the_box_and_can_be_undone(collection, root):
    collection.label([Region("a.png", (0, 0, 0.5, 0.5))], "x")
    stale_item = collection.item("a.png")
    write_file(root / "a.png", make_photo_bytes(0, brightness=0.7))
    assert collection.update().changed == 1
    item = collection.item(stale_item.number)
    assert (item.labels, item.boxes) == (["x"], {})
    collection.undo()
    collection.label([stale_item], "y")
    assert (get_annotations(collection), list(collection.labels())) == ({"a.png": (["y"], [])}, ["y"])


def test_unrelated_photo_inherits_nothing(collection, root):
    collection.label(["a.png"], "x")
    number = collection.item("a.png").number
    write_file(root / "a.png", make_photo_bytes(99))
    collection.update()
    assert (get_annotations(collection), collection.pending_reviews(), collection.item(number)) == ({}, [], None)
    write_file(root / "found.png", make_photo_bytes(0))
    collection.update()
    assert (collection.item(number).path, collection.item(number).labels) == ("found.png", ["x"])


def test_other_directory_with_the_same_names_inherits_nothing(collection, root, tmp_path):
    collection.label(["a.png", "b.png"], "x")
    write_file(tmp_path / "other/a.png", make_photo_bytes(99))
    shutil.copy(root / "b.png", tmp_path / "other/c.png")
    other = Collection.create(tmp_path / "other", root / ".hashlens", exist_ok=True)
    other.update()
    assert get_annotations(other) == {"c.png": (["x"], [])}


@pytest.mark.parametrize("resolution", ["confirm", "unlabel"])
def test_uncertain_edit_holds_annotations_for_review(collection, root, monkeypatch, resolution):
    monkeypatch.setattr(linking, "match_fingerprints", lambda old, new: Match.UNCERTAIN)
    collection.label(["a.png", "b.png"], "x")
    write_file(root / "a.png", make_photo_bytes(99))
    assert collection.update().held == collection.info().held == 1
    assert (get_training_values(collection), collection.labels()["x"].yes) == ({("b.png", "x"): 1}, 1)
    assert [(item.path, label, value) for item, label, value in collection.pending_reviews()] == [("a.png", "x", True)]
    assert export_text(collection).splitlines()[1].startswith("a.png,,,")
    getattr(collection, resolution)(["a.png"], "x")
    assert (collection.pending_reviews(), collection.labels()["x"].yes) == ([], 2 if resolution == "confirm" else 1)


def test_annotations_follow_a_chain_of_edits_and_a_revert(collection, root):
    collection.label([Region("a.png", (0, 0, 0.5, 0.5))], "x")
    for brightness in (0.9, 0.8, 0.7):
        write_file(root / "a.png", make_photo_bytes(0, brightness))
        collection.update()
    collection.label(["a.png"], "y")
    assert collection.item("a.png").labels == ["x", "y"]
    write_file(root / "a.png", make_photo_bytes(0))
    collection.update()
    assert (collection.item("a.png").labels, collection.item("a.png").boxes) == (["x", "y"], {"x": [(0, 0, 0.5, 0.5)]})
