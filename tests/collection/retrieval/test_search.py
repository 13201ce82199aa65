import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hashlens import Collection
from tests.albums import get_paths, make_image_bytes, write_file


def get_directories(hits):
    return {hit.path.partition("/")[0] for hit in hits}


@pytest.mark.usefixtures("retrieval_mode")
@pytest.mark.parametrize("is_trained", [False, True])
def test_keywords_find_unannotated_images(animals, is_trained):
    if is_trained:
        animals.train()
    hits = animals.search(keywords=[" Dog "], k=20)
    assert get_directories(hits) == {"dog"}
    assert [(hit.labels, hit.probability == 1) for hit in hits] == [(["dog"], True)] * 5 + [([], False)] * 15
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert get_directories(animals.search(["cat/9.png"], ["fox"], k=10)) == {"fox"}
    assert get_directories(animals.search(exclude=["cat", "fox"], k=15)) == {"dog"}
    assert get_directories(animals.search(any_keywords=["cat", "fox"], k=40)) == {"cat", "fox"}
    assert sorted(get_paths(animals.search_all(keywords=["cat"]))) == sorted(f"cat/{seed}.png" for seed in range(20))
    assert animals.search_all(keywords=["cat"], k=7) == animals.search(keywords=["cat"], k=7)


@pytest.mark.usefixtures("retrieval_mode")
@pytest.mark.parametrize("method", ["lens", "bsh", "bbshr", "lsh"])
def test_every_method_ranks_a_copy_first_and_takes_keywords(animals, method):
    animals.configure(method=method)
    animals.train()
    for seed in range(10):
        assert get_paths(animals.search([make_image_bytes(1, seed, 48, "JPEG")], k=1)) == [f"dog/{seed}.png"]
    assert get_directories(animals.search(keywords=["dog"], k=4, unjudged=True)) == {"dog"}
    assert get_directories(animals.search(["dog/9.png"], ["dog"], k=4)) == {"dog"}


def test_annotation_outranks_prediction(animals):
    animals.answer("dog", yes=["cat/10.png"], no=["dog/10.png"])
    assert "dog/10.png" not in get_paths(
        animals.search(["dog/10.png"], ["dog"], k=60) + animals.search_all(None, ["dog"])
    )
    assert "cat/10.png" not in get_paths(animals.search(["cat/10.png"], exclude=["dog"], k=60))
    assert "cat/10.png" in get_paths(animals.search(keywords=["dog"], k=6))
    assert animals.predict(animals.item("cat/10.png"))["dog"] == 1
    assert "dog" not in animals.predict(animals.item("dog/10.png"), 0)


def test_each_annotation_changes_the_next_search_without_training(animals):
    animals.label(["fox/11.png"], "red")
    assert get_directories(animals.search(keywords=["red"], k=10)) == {"fox"}
    animals.answer("red", yes=["cat/11.png", "cat/12.png"], no=["fox/11.png"])
    assert get_directories(animals.search(keywords=["red"], k=10)) == {"cat"}
    assert animals.generation == 0


@pytest.mark.usefixtures("retrieval_mode")
def test_added_images_are_found_and_removed_ones_are_not(animals):
    animals.train()
    reader = Collection.open(directory := animals.image_directory)
    assert len(reader.search(keywords=["fox"], k=1000)) == 50
    write_file(directory / "new.png", make_image_bytes(2, 99))
    (directory / "fox/19.png").unlink()
    animals.update()
    assert set(get_paths(reader.search_all(keywords=["fox"]))) == {"new.png", *(f"fox/{i}.png" for i in range(19))}


@pytest.mark.usefixtures("retrieval_mode")
def test_filters_never_shorten_a_page(animals):
    assert [hit.path[:3] for hit in animals.search(["cat/0.png"], within="dog/", k=3)] == ["dog"] * 3
    hits = animals.search(["cat/0.png"], within=["dog", "fox"], k=60)
    assert (len(hits), get_directories(hits)) == (40, {"dog", "fox"})
    assert len(animals.search(keywords=["cat"], k=60, unjudged=True)) == 45
    animals.label(["cat/19.png"], "red")
    assert len(animals.search(["cat/0.png"], k=60, unjudged=True)) == 44
    assert len(animals.search(["cat/0.png"], k=60, unjudged="red")) == 59
    assert len(animals.search(["cat/0.png"], k=60, unjudged="no such label")) == 60


@pytest.mark.usefixtures("retrieval_mode")
def test_examples_of_different_things_each_find_their_own(animals):
    hits = animals.search(["cat/0.png", "cat/1.png", "cat/2.png", "fox/0.png"], k=8)
    assert sorted(hit.path[:3] for hit in hits) == ["cat"] * 4 + ["fox"] * 4
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.usefixtures("retrieval_mode")
@pytest.mark.parametrize(("unlike", "expected"), [("cat", "fox"), ("fox", "cat")])
def test_unlike_demotes_what_resembles_it(animals, unlike, expected):
    options = {"unlike": [f"{unlike}/7.png"], "k": 4, "unjudged": True}
    assert get_directories(animals.search(any_keywords=["cat", "fox"], **options)) == {expected}
    blend = animals.embed("cat/8.png").vector + animals.embed("fox/8.png").vector
    assert get_directories(animals.search([blend], **options)) == {expected}
    assert unlike not in get_directories(animals.search(**options))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "at least one of like"),
        ({"keywords": ["dgo"]}, 'Did you mean "dog"'),
        ({"keywords": [" "]}, "not empty"),
        ({"keywords": ["dog"], "exclude": ["DOG"]}, "both a keyword and excluded"),
        ({"keywords": ["dog"], "k": 0}, "from 1 to 10,000,000"),
        ({"keywords": ["dog"], "within": "birds"}, '"birds"'),
        ({"keywords": ["dog"], "ignore_labels": True}, "no text model"),
        ({"like": ["nowhere.png"]}, '"nowhere.png"'),
        ({"like": [np.ones(5)]}, r"shape \(64,\), got shape \(5,\)"),
        ({"like": np.ones((2, 64))}, r"got shape \(2, 64\)"),
        ({"like": [np.ones((2, 64))]}, r"got shape \(2, 64\)"),
        ({"like": [np.full(64, np.nan)]}, "NaN"),
        ({"like": [np.zeros(64)]}, "must not be zero"),
        ({"like": ["cat/0.png"], "unjudged": ["dog"]}, "unjudged must be"),
        ({"text": "a dog"}, "siglip2"),
    ],
)
def test_invalid_argument_is_named(animals, arguments, message):
    with pytest.raises(ValueError, match=message):
        animals.search(**arguments)


def test_threads_search_and_annotate_during_training(animals):
    def annotate_and_search(seed):
        animals.label([f"dog/{seed}.png"], "good")
        if seed % 7 == 0:
            animals.train()
        return f"dog/{seed}.png" in get_paths(animals.search(keywords=["good"], k=20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(annotate_and_search, range(20)))
    assert (animals.info().labels["good"], animals.verify()) == (20, [])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_searches(animals):
    expected = get_paths(animals.search(keywords=["dog"]))
    if not (child := os.fork()):
        try:
            os._exit(get_paths(animals.search(keywords=["dog"])) != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
