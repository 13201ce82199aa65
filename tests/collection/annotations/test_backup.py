import csv
import io

import pytest

from hashlens import Collection
from hashlens.collection import Region, read_label_file
from hashlens.collection.storage.audits import read_audits, record_audit
from tests.albums import (
    FAST_SETTINGS,
    export_text,
    get_annotations,
    get_training_values,
    import_text,
    make_photo_bytes,
    write_file,
)

TEXT = "path,tags\na.png,Dog;=1+1\nb.png,Dog\nc.png,007\n"


@pytest.fixture
def restore(root, tmp_path):
    def restore_into_new_store(text):
        restored = Collection.create(root, tmp_path / "new store", **FAST_SETTINGS)
        restored.update()
        return restored, import_text(restored, tmp_path / "backup.csv", text)

    return restore_into_new_store


def test_restore_keeps_sources_boxes_classes_and_removals(collection, restore, tmp_path):
    import_text(collection, tmp_path / "first.csv", TEXT)
    import_text(collection, tmp_path / "second.csv", "path,tags\na.png,sky\nd.png,sea\n")
    collection.label([Region("d.png", (0, 0, 0.5, 1))], "Straße", exclusive=True)
    collection.label(["a.png"], "dog", present=False)
    collection.unlabel(["c.png"], "007")
    collection.confirm(["a.png"], "sky")
    text = export_text(collection)
    restored, result = restore(text)
    assert (export_text(restored), get_training_values(restored)) == (text, get_training_values(collection))
    assert (restored.item("d.png").boxes, result.conflicts) == ({"Straße": [(0, 0, 0.5, 1)]}, [])
    assert import_text(restored, tmp_path / "backup.csv", text).change is None
    import_text(restored, tmp_path / "first.csv", TEXT.replace("b.png,Dog", "b.png,007"))
    assert get_annotations(restored) == get_annotations(collection) | {"b.png": (["007"], [])}
    assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(io.StringIO(text)) for cell in row)
    assert read_label_file(tmp_path / "backup.csv")[1].positives == ("Dog",)


def test_restore_matches_by_content(collection, restore, root):
    for name in "abcde":
        collection.label([f"{name}.png"], name)
    text = export_text(collection)
    (root / "b.png").rename(root / "moved.png")
    (root / "a.png").rename(root / "b.png")
    write_file(root / "c.png", make_photo_bytes(99))
    (root / "d.png").unlink()
    restored, result = restore(text)
    assert get_annotations(restored) == {"b.png": (["a"], []), "e.png": (["e"], []), "moved.png": (["b"], [])}
    assert (result.unmatched_paths, result.review_count) == (["d.png"], 1)
    assert [(review.item.path, review.label) for review in restored.pending_reviews()] == [("c.png", "c")]
    write_file(root / "returned.png", make_photo_bytes(3))
    restored.update()
    assert restored.item("returned.png").labels == ["d"]


def test_backup_includes_overwritten_photo_under_another_path(collection, restore, root):
    collection.label(["a.png", "b.png"], "x")
    write_file(root / "a.png", make_photo_bytes(99))
    collection.update()
    text = export_text(collection)
    assert "a.png" not in [row["path"] for row in csv.DictReader(io.StringIO(text))]
    restored, _ = restore(text)
    assert (list(get_annotations(restored)), restored.pending_reviews()) == (["b.png"], [])
    write_file(root / "found.png", make_photo_bytes(0))
    restored.update()
    assert restored.item("found.png").labels == ["x"]


def test_restore_never_overrides_a_manual_annotation(collection, tmp_path):
    collection.label(["a.png", "b.png"], "x")
    collection.label(["a.png"], "y")
    text = export_text(collection)
    collection.label(["a.png"], "x", present=False)
    collection.delete_label("y")
    assert import_text(collection, tmp_path / "backup.csv", text).conflicts == [("a.png", "x")]
    assert get_annotations(collection) == {"a.png": (["y"], ["x"]), "b.png": (["x"], [])}


def test_audit_follows_rename_edit_and_backup(collection, restore, root):
    def summarize_audit(source):
        (audit,) = read_audits(source._catalog, "Y")
        annotated = source._get_snapshot().get_annotated_rows("y")
        answers = [(entry.inclusion_probability, entry.answer, entry.answer_source) for entry in audit.entries]
        return audit.summary, answers, sorted((annotated.positive_positions > audit.position).tolist())

    collection.label(["a.png"], "x")
    contents = [collection.item(f"{name}.png").content for name in "dbc"]
    record_audit(collection._catalog, "x", {"size": 3}, zip(contents, (0.1, 0.2, 0.3), (0.5,) * 3, strict=True))
    collection.rename_label("x", "y")
    write_file(root / "b.png", make_photo_bytes(1, brightness=0.8))
    collection.update()
    collection.answer("y", yes=["b.png", "e.png"], no=["d.png"])
    expected = {"size": 3}, [(0.1, False, "audit"), (0.2, True, "audit"), (0.3, None, None)], [False, True, True]
    assert summarize_audit(collection) == summarize_audit(restore(export_text(collection))[0]) == expected
    collection.delete_label("y")
    assert read_audits(collection._catalog, "y") == []


def test_backup_size_is_linear_with_several_vocabularies(tmp_path):
    ids = [f"id{number}" for number in range(300)]
    collection = Collection.create(tmp_path / "vectors")
    collection.add(ids, [[1.0, number] for number in range(300)])
    texts = ["id,tags\n" + "".join(f"{name},{prefix}{name}\n" for name in ids) for prefix in "xy"]
    for number, text in enumerate(texts):
        import_text(collection, tmp_path / f"{number}.csv", text)
    assert len(export_text(collection)) < sum(map(len, texts)) + 40 * len(ids)


@pytest.mark.parametrize(
    ("row", "message"),
    [("a.png,x,,zz,m,", "hex"), ("a.png,x,,,q,", "unknown source"), ('a.png,x,,,m,"[[1]]"', "unknown detail")],
)
def test_damaged_backup_error_names_the_line(collection, tmp_path, row, message):
    with pytest.raises(ValueError, match=f"line 2.*{message}"):
        import_text(collection, tmp_path / "backup.csv", f"path,tags,without,content,sources,details\n{row}\n")


def test_sources_bring_no_old_label_back_after_a_restore(collection, restore, root, tmp_path):
    text = "path,tags,without\na.png,puppy,\nb.png,dog;old,\nc.png,cat,puppy\nd.png,cat,\n"
    import_text(collection, tmp_path / "labels.csv", text)
    collection.rename_label("puppy", "dog")
    collection.delete_label("old")
    for old, new in ("at", "ca", "tc", "dz"):
        (root / f"{old}.png").rename(root / f"{new}.png")
    collection.update()
    restored, _ = restore(export_text(collection))
    assert export_text(restored) == export_text(collection)
    import_text(restored, tmp_path / "labels.csv", text)
    assert get_training_values(restored).keys() == get_training_values(collection).keys()
    assert get_annotations(restored) == get_annotations(collection)


def test_restore_renames_a_directory_class(album, tmp_path):
    original, restored = (
        Collection.create(album, tmp_path / name, labels_from_folders=True, **FAST_SETTINGS) for name in "12"
    )
    original.update()
    original.rename_label("dog", "hound")
    restored.update()
    import_text(restored, tmp_path / "backup.csv", export_text(original))
    (album / "dog/0.png").rename(album / "dog/renamed.png")
    restored.update()
    assert restored.info().labels == {"cat": 20, "fox": 20, "hound": 20}
