import pytest

from hashlens import Collection
from hashlens.collection import Region
from hashlens.collection.storage import label_names, label_state
from tests.albums import get_annotations, get_training_values, import_text

BOX, OTHER_BOX = (0.1, 0.2, 0.4, 0.6), (0.5, 0.5, 1.0, 1.0)


def test_one_label_implies_nothing_about_another(collection):
    collection.label(["a.png"], "x")
    collection.label(["b.png"], "y")
    assert get_training_values(collection) == {("a.png", "x"): 1, ("b.png", "y"): 1}
    assert not collection.training_set()[1].exclusive


def test_labels_match_without_case_and_display_as_first_typed(collection):
    for name in ("Straße", "STRASSE", "NASA", "nasa"):
        collection.label(["a.png"], name)
    assert list(collection.labels()) == collection.item("a.png").labels == ["NASA", "Straße"]
    collection.rename_label("nasa", "Nasa")
    assert list(collection.labels()) == ["Nasa", "Straße"]
    collection.undo()
    assert list(collection.labels()) == ["NASA", "Straße"]


def test_exclusive_positive_replaces_another_permanently(collection):
    collection.label(["a.png", "b.png"], "x", exclusive=True)
    collection.label(["a.png", "c.png"], "y", exclusive=True)
    assert get_training_values(collection).items() >= {("a.png", "x"): 0, ("a.png", "y"): 1, ("b.png", "y"): 0}.items()
    assert collection.training_set()[1].exclusive
    assert collection._get_snapshot().get_annotated_rows("x").implied_negatives.tolist() == [0, 2]
    collection.delete_label("y")
    assert collection.item("a.png").labels == []


def test_merge_drops_negatives_and_never_gives_two_classes(collection):
    collection.label(["a.png"], "cat", exclusive=True)
    collection.label(["b.png"], "dog", exclusive=True)
    collection.answer("puppy", yes=["a.png", "d.png"], no=["b.png", "c.png"])
    collection.label(["d.png"], "dog", present=False)
    before = get_annotations(collection)
    collection.rename_label("puppy", "dog")
    assert get_annotations(collection) == dict.fromkeys(["a.png", "b.png", "d.png"], (["dog"], []))
    collection.undo()
    assert get_annotations(collection) == before


def test_every_change_can_be_undone_after_reopening(collection, root, tmp_path):
    text = "path,tags,without\na.png,x,y\nb.png,y,\nc.png,z,x\n"
    states = []
    for apply_change in (
        lambda: import_text(collection, tmp_path / "labels.csv", text),
        lambda: collection.label(["a.png", "d.png"], "x", present=False),
        lambda: collection.unlabel(["d.png"], "x"),
        lambda: collection.rename_label("z", "w"),
        lambda: collection.rename_label("w", "x"),
        lambda: collection.delete_label("y"),
    ):
        states.append(get_training_values(collection))
        apply_change()
    assert get_annotations(collection) == {"a.png": ([], ["x"]), "c.png": (["x"], [])}
    with Collection.open(root) as reopened:
        for state in reversed(states):
            reopened.undo()
            assert get_training_values(reopened) == state
        with pytest.raises(ValueError, match="nothing to undo"):
            reopened.undo()


def test_client_undoes_its_own_change_only(collection, root):
    with Collection.open(root) as other:
        first = collection.label(["a.png", "b.png"], "X")
        other.answer("x", yes=["c.png"], no=["b.png"])
        collection.undo(first.id)
        assert get_annotations(other) == {"b.png": ([], ["X"]), "c.png": (["X"], [])}
        with pytest.raises(ValueError, match="cannot be undone"):
            other.undo(first.id)


def test_conditional_answer_fills_only_unannotated_items(collection):
    collection.label(["a.png", "c.png"], "x")
    collection.answer("x", no=["a.png", "b.png", "c.png"], if_unannotated=["a.png", "b.png"])
    assert get_annotations(collection) == {"a.png": (["x"], []), "b.png": ([], ["x"]), "c.png": ([], ["x"])}


def test_recent_positive_rate_follows_undo(collection, monkeypatch):
    monkeypatch.setattr(label_state, "RECENT_COUNT", 4)
    collection.label(["a.png", "b.png"], "x")
    collection.label(["c.png", "d.png", "e.png"], "x", present=False)
    assert collection.labels()["x"] == label_state.LabelCount(2, 3, False, 0.25)
    collection.undo()
    assert collection.labels()["x"] == label_state.LabelCount(2, 0, False, 1.0)


def test_boxes_accumulate_until_a_negative(collection):
    collection.label([Region("a.png", BOX)], "x")
    collection.answer("x", yes=[Region(collection.item("a.png"), OTHER_BOX), "b.png"])
    collection.label(["a.png"], "x")
    assert collection.item("a.png").boxes == {"x": [BOX, OTHER_BOX]}
    assert collection._get_snapshot().get_annotated_rows("x").boxes == {0: [BOX, OTHER_BOX]}
    collection.label(["a.png"], "x", present=False)
    collection.label(["a.png"], "x")
    assert collection.item("a.png").boxes == {}


@pytest.mark.parametrize("box", [(0, 0, 1), (0.5, 0, 0.5, 1), (0, 0, 640, 480), (0, 0, float("nan"), 1), "0011", None])
def test_invalid_box_is_rejected(box):
    with pytest.raises(ValueError, match="box must be"):
        Region("a.png", box)


def test_confirmation_is_stored_until_the_value_changes(collection, root):
    def get_confirmed_rows():
        with Collection.open(root) as reopened:
            return reopened._get_snapshot().get_annotated_rows("x").confirmed.tolist()

    collection.label(["a.png", "b.png"], "x")
    collection.confirm(["b.png"], "x")
    assert get_confirmed_rows() == [1]
    collection.label(["b.png"], "x", present=False)
    assert get_confirmed_rows() == []
    with pytest.raises(ValueError, match="no annotation"):
        collection.confirm(["c.png"], "x")


def test_annotation_invalidates_only_its_own_label(collection):
    collection.label(["a.png"], "x")
    collection.label(["a.png"], "y")
    before = collection._get_snapshot()
    versions = [before.get_annotated_rows(label).version for label in "xy"]
    collection.label(["b.png"], "y")
    after = collection._get_snapshot()
    assert after.get_annotated_rows("x").positives is before.get_annotated_rows("x").positives
    assert [after.get_annotated_rows(label).version in versions for label in "xy"] == [True, False]
    assert after.unused_rows is before.unused_rows


def test_invalid_change_writes_nothing(collection, monkeypatch):
    monkeypatch.setattr(label_names, "MAX_LABEL_COUNT", 1)
    collection.label(["a.png"], "x")
    with pytest.raises(ValueError, match="distinct labels"):
        collection.label(["a.png"], "y")
    with pytest.raises(ValueError, match="No image"):
        collection.label(["b.png", "missing.png"], "x")
    assert get_annotations(collection) == {"a.png": (["x"], [])}
