"""Search by words and boxes, with an encoder that has text and regions."""

import logging

import pytest
from PIL import Image

from hashlens import Collection, Region
from hashlens.collection.retrieval import predictors
from tests.albums import get_paths
from tests.patch_encoder import PatchEncoder


def test_word_finds_its_objects_with_boxes_and_leaves_no_trace(scenes, truth):
    store_files = sorted((scenes.image_directory / ".hashlens").iterdir())
    hits = scenes.search_all(keywords=["kite"])
    assert {hit.path: hit.box for hit in hits} == truth["kite"]
    assert all(0.5 <= hit.probability < 1 for hit in hits)
    assert scenes.search_all(text="kite") == hits
    assert scenes.search_all(keywords=["giraffe"]) == []
    assert (scenes.labels(), sorted((scenes.image_directory / ".hashlens").iterdir())) == ({}, store_files)


def test_probability_of_several_words_is_that_all_conditions_hold(scenes, truth):
    kite, boat = (
        {hit.path: hit.probability for hit in scenes.search(None, [word], k=240)} for word in ("kite", "boat")
    )
    for arguments, combine, expected in [
        ({"keywords": ["kite", "boat"]}, lambda a, b: a * b, truth["kite"].keys() & truth["boat"]),
        ({"keywords": ["kite"], "exclude": ["boat"]}, lambda a, b: a * (1 - b), truth["kite"].keys() - truth["boat"]),
        ({"any_keywords": ["kite", "boat"]}, lambda a, b: a + b - a * b, truth["kite"].keys() | truth["boat"]),
    ]:
        hits = scenes.search_all(**arguments)
        assert set(get_paths(hits)) == expected
        assert [hit.probability for hit in hits] == pytest.approx(
            [combine(kite[h.path], boat[h.path]) for h in hits], abs=0.003
        )


@pytest.mark.parametrize("label", ["boat", "class_7", "kite", "a name that is too long for the text model"])
def test_annotations_decide_whatever_the_name_means(scenes, truth, label):
    scenes.label(list(truth["boat"])[:4], label)
    for _ in range(3):
        page = get_paths(scenes.search(keywords=[label], k=10, unjudged=True))
        scenes.answer(label, [path for path in page if path in truth["boat"]], set(page) - truth["boat"].keys())
    assert set(get_paths(scenes.search(keywords=[label], k=len(truth["boat"])))) == truth["boat"].keys()


def test_negatives_alone_keep_the_word(scenes, truth):
    scenes.label(sorted(truth["boat"].keys() - truth["kite"])[:5], "kite", present=False)
    assert set(get_paths(scenes.search_all(keywords=["kite"]))) == truth["kite"].keys()


def test_first_annotation_of_a_common_thing_keeps_the_others_probable(scenes, truth):
    for path in sorted(scenes.image_directory.glob("*.png"))[50:]:
        if path.name not in truth["kite"]:
            path.unlink()
    scenes.update()
    scenes.label(list(truth["kite"])[:1], "kite")
    assert set(get_paths(scenes.search_all(keywords=["kite"]))) == truth["kite"].keys()


def test_box_selects_one_object_of_an_image(scenes, truth):
    path = min(truth["kite"].keys() & truth["boat"])
    for name in ("kite", "boat"):
        for image in (path, Image.open(scenes.image_directory / path)):
            hits = scenes.search([scenes.embed(Region(image, truth[name][path]))], k=len(truth[name]))
            assert {hit.path: hit.box for hit in hits} == truth[name]
        scenes.label([Region(path, truth[name][path])], label := f"class_{len(scenes.labels())}")
        assert set(get_paths(scenes.search(keywords=[label], k=15))) <= truth[name].keys()


def test_box_is_cropped_for_an_encoder_without_regions(animals):
    pair = Image.new("RGB", (64, 32))
    for left, path in enumerate(["cat/3.png", "fox/4.png"]):
        pair.paste(Image.open(animals.image_directory / path), (32 * left, 0))
    pair.save(animals.image_directory / "pair.png")
    animals.update()
    assert get_paths(animals.search([Region("pair.png", (0.5, 0, 1, 1))], k=1)) == ["fox/4.png"]


def test_suggest_takes_a_word_without_annotations(scenes, truth):
    assert len(set(get_paths(scenes.suggest(10, "kite")))) == 10
    assert get_paths(scenes.suggest(10, "")) == get_paths(scenes.suggest(10))
    assert scenes.labels() == {}


def test_word_close_to_a_label_gets_a_note(scenes, truth, caplog):
    scenes.label(list(truth["kite"])[:1], "Kite")
    with caplog.at_level(logging.INFO, "hashlens"):
        scenes.search(keywords=["kite", "boat"])
        assert not caplog.text
        scenes.search(keywords=["kites"])
    assert 'Did you mean "Kite"?' in caplog.text


def test_saved_model_needs_no_text_model_and_damage_is_repaired(scenes, truth, monkeypatch):
    monkeypatch.setattr(predictors, "MIN_SAVED_FIT_SECONDS", 0)
    scenes.label(list(truth["kite"])[:2], "kite")
    expected = scenes.search(keywords=["kite"])
    with monkeypatch.context() as patch:
        patch.setattr(PatchEncoder, "encode_text", None)
        assert Collection.open(scenes.image_directory).search(keywords=["kite"]) == expected
    (path,) = scenes.image_directory.glob(".hashlens/*label-*.npz")
    path.write_bytes(path.read_bytes()[:200])
    assert Collection.open(scenes.image_directory).search(keywords=["kite"]) == expected
