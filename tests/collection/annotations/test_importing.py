from functools import partial

import pytest

from hashlens import Collection
from tests.albums import (
    FAST_SETTINGS,
    export_text,
    get_annotations,
    get_paths,
    get_training_values,
    import_text,
    make_image_bytes,
    make_photo_bytes,
    write_file,
)

TEXT = "path,tags\na.png,x\nb.png,y\nc.png,x;y\n"


@pytest.fixture
def import_labels(collection, tmp_path):
    return partial(import_text, collection, tmp_path / "labels.csv")


def get_positives(collection):
    return {path: "".join(positives) for path, (positives, _) in get_annotations(collection).items()}


@pytest.mark.parametrize("partial", [False, True])
def test_omitted_label_is_a_weak_negative_and_hides_nothing(collection, import_labels, partial):
    result = import_labels("path,tags\na.png,x\nb.png,y\nc.png,\nmissing.png,x\n", partial=partial)
    assert (result.item_count, result.unmatched_paths) == (2, ["missing.png"])
    weak_values = {} if partial else {("a.png", "y"): "weak", ("b.png", "x"): "weak"}
    assert get_training_values(collection) == {("a.png", "x"): 1, ("b.png", "y"): 1} | weak_values
    assert "a.png" in get_paths(collection.search(keywords=["y"]))


def test_reimport_keeps_manual_changes_and_writes_nothing(collection, import_labels):
    import_labels(TEXT)
    collection.label(["a.png"], "x", present=False)
    collection.unlabel(["c.png"], "x")
    change = collection.rename_label("y", "z")
    expected = get_training_values(collection)
    assert import_labels(TEXT).change is None
    assert (get_training_values(collection), collection.last_change()) == (expected, change)
    assert expected == {("a.png", "x"): 0, ("a.png", "z"): "weak", ("b.png", "x"): "weak"} | {
        (path, "z"): 1 for path in ("b.png", "c.png")
    }


def test_reimport_applies_the_changes_of_the_file(collection, import_labels):
    import_labels(TEXT)
    collection.rename_label("y", "z")
    collection.label(["d.png"], "x", present=False)
    result = import_labels("path,tags\nb.png,y;x\nc.png,x\nd.png,x\n")
    assert (result.retracted_count, result.conflicts) == (2, [("d.png", "x")])
    assert get_positives(collection) == {"b.png": "xz", "c.png": "x", "d.png": ""}
    assert not any(path == "a.png" for path, _ in get_training_values(collection))


def test_retraction_is_logged_and_can_be_undone(collection, import_labels, caplog):
    import_labels(TEXT)
    assert import_labels(TEXT.replace("b.png,y\n", "")).retracted_count == 1
    assert "Removed 1 annotations" in caplog.text
    collection.undo()
    assert get_positives(collection) == {"a.png": "x", "b.png": "y", "c.png": "xy"}


def test_batches_under_one_file_name_accumulate(collection, import_labels, root, tmp_path):
    first, second = "path,tags\na.png,x\nb.png,x\n", "path,tags\nb.png,x\nc.png,y\nd.png,y\ne.png,y\n"
    expected = {"a.png": "x", "b.png": "x", "c.png": "y", "d.png": "y", "e.png": "y"}
    texts = first, second, second.replace("e.png,y\n", ""), second, first, second
    assert [import_labels(text).retracted_count for text in texts] == [0, 0, 1, 0, 0, 0]
    assert get_positives(collection) == expected
    with Collection.create(root, tmp_path / "store", **FAST_SETTINGS) as restored:
        restored.update()
        import_text(restored, tmp_path / "backup.csv", export_text(collection))
        restored.import_labels(tmp_path / "labels.csv")
        assert get_positives(restored) == expected
    import_labels("path,tags\na.png,\n")
    assert get_positives(collection).keys() == expected.keys() - {"a.png"}


def test_reimport_keeps_labels_and_pixel_boxes_of_missing_images(collection, import_labels, root, tmp_path):
    text = "path,label,xmin,ymin,xmax,ymax\na.png,x,0,0,48,32\nb.png,x,0,0,48,32\nc.png,x,0,0,48,32\n"
    import_labels(text)
    (root / "a.png").rename(tmp_path / "a.png")
    (root / "b.png").rename(root / "moved.png")
    write_file(root / "c.png", make_image_bytes(0, 0, size=100))
    collection.update()
    collection.compact()
    assert import_labels(text).change is None
    (tmp_path / "a.png").rename(root / "a.png")
    collection.update()
    assert [collection.item(path).boxes for path in ("a.png", "moved.png")] == [{"x": [(0, 0, 0.5, 0.5)]}] * 2


def test_one_hot_label_may_have_the_name_of_another_kind_of_column(collection, import_labels):
    import_labels("filename,dog,text,key\na.png,1,0,1\nb.png,0,1,0\n")
    assert get_annotations(collection) == {"a.png": (["dog", "key"], ["text"]), "b.png": (["text"], ["dog", "key"])}


def test_unread_label_column_is_reported(import_labels, caplog):
    import_labels("path,label,tags\na.png,kite,red\n")
    assert 'read from "tags", not from label' in caplog.text


def test_undo_reverts_the_import_which_can_be_repeated(collection, import_labels):
    collection.label(["e.png"], "x")
    import_labels(TEXT)
    assert collection.undo().summary == 'import "labels.csv"'
    assert get_training_values(collection) == {("e.png", "x"): 1}
    import_labels(TEXT)
    assert len(get_annotations(collection)) == 4


def test_unchanged_row_stays_with_its_photo(collection, import_labels, root):
    import_labels(TEXT)
    write_file(root / "a.png", make_photo_bytes(99))
    (root / "b.png").rename(root / "moved.png")
    write_file(root / "c.png", make_photo_bytes(2, brightness=0.8))
    collection.update()
    assert import_labels(TEXT).change is None
    import_labels(TEXT.replace("x;y", "y"))
    assert get_positives(collection) == {"c.png": "y", "moved.png": "y"}


def test_later_import_wins_and_manual_class_outranks_both(collection, import_labels, tmp_path):
    import_labels("path,tags\na.png,x\nb.png,x\nc.png,y\n", exclusive=True)
    collection.label(["b.png"], "x")
    result = import_text(collection, tmp_path / "other.csv", "path,tags\na.png,y\nb.png,y\n")
    assert (get_positives(collection), result.conflicts) == (
        {"a.png": "y", "b.png": "x", "c.png": "y"},
        [("b.png", "y")],
    )
    collection.unlabel(["a.png"], "y")
    assert collection.item("a.png").labels == []


def test_invalid_import_changes_nothing(collection, import_labels):
    with pytest.raises(ValueError, match=r'"x/y\.jpg".*"a\.png"'):
        import_labels("path,tags\nx/y.jpg,x\n")
    with pytest.raises(ValueError, match="cannot be exclusive"):
        import_labels(TEXT, exclusive=True)
    assert (get_annotations(collection), collection.last_change()) == ({}, None)
