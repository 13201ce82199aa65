import numpy as np
import pytest
from PIL import ImageOps

from benchmarks.image_edits import EDITS, apply_edits
from hashlens import Collection
from hashlens.collection.retrieval.duplicates import candidates
from tests.albums import FAST_SETTINGS, write_file
from tests.images.lookalikes import draw_invoice, draw_product, draw_white_logo
from tests.images.scenes import draw_photo, encode_image


def index_images(directory, images):
    for path, image in images.items():
        write_file(directory / path, image if isinstance(image, bytes) else encode_image(image, compress_level=1))
    collection = Collection.create(directory, **FAST_SETTINGS)
    collection.update()
    return collection


def find_groups(collection, *arguments, **options):
    return [[item.path for item in group] for group in collection.duplicates(*arguments, **options)]


def test_each_kind_of_copy_is_grouped_with_its_original(tmp_path):
    rng, images = np.random.default_rng(0), {}
    for seed, name in enumerate(EDITS):
        images |= {f"{name}/a.png": draw_photo(seed), f"{name}/b.jpg": apply_edits(draw_photo(seed), [name], rng)}
    with index_images(tmp_path, images | {f"{seed}.png": draw_photo(seed) for seed in range(20, 30)}) as collection:
        assert find_groups(collection) == [[f"{name}/a.png", f"{name}/b.jpg"] for name in sorted(EDITS)]


def test_lookalikes_are_distinct_but_their_copies_are_found(tmp_path):
    images = {f"product-{colour}.png": draw_product(colour) for colour in ("red", "green", "blue", "black", "grey")}
    images |= {f"logo-{text}.png": draw_white_logo(text) for text in ("Acme", "Zenith")}
    images |= {"invoice-1.png": draw_invoice(), "invoice-2.png": draw_invoice("1,230.00")}
    images |= {"invoice-copy.jpg": encode_image(draw_invoice(size=(680, 880)), "JPEG")}
    images |= {"product-copy.jpg": encode_image(draw_product("red"), "JPEG")}
    with index_images(tmp_path, images) as collection:
        assert find_groups(collection) == [
            ["invoice-1.png", "invoice-copy.jpg"],
            ["product-copy.jpg", "product-red.png"],
        ]


@pytest.mark.parametrize("thread_count", ["1", "4"])
def test_cliques_larger_than_the_candidate_count_form_one_group(tmp_path, monkeypatch, thread_count):
    monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
    photo = draw_photo(size=(120, 80))
    variants = [photo, photo.crop((0, 0, 100, 70)), ImageOps.mirror(photo)]
    images = {
        f"{number}-{copy}.jpg": encode_image(variant, "JPEG", comment=str(copy))
        for number, variant in enumerate(variants)
        for copy in range(6)
    }
    with index_images(tmp_path, images) as collection:
        assert find_groups(collection) == [sorted(images)]


@pytest.mark.parametrize("disabled", ["MAX_COPY_DISTANCE", "_MAX_DISTANCE_RATIO"])
def test_hashes_and_embeddings_each_find_a_plain_copy(tmp_path, monkeypatch, disabled):
    monkeypatch.setattr(candidates.CropIndex, "find_candidates", lambda *arguments: [])
    monkeypatch.setattr(candidates, disabled, -1)
    with index_images(
        tmp_path, {"a.png": draw_photo(), "b.png": draw_photo().reduce(2), "c.png": draw_photo(1)}
    ) as photos:
        assert find_groups(photos) == [["a.png", "b.png"]]


def test_takeout_edit_is_a_duplicate_whatever_its_filter(tmp_path):
    sepia = ImageOps.colorize(draw_photo().convert("L"), "navy", "orange")
    images = {"a.png": draw_photo(), "a-edited.png": sepia, "b.png": draw_photo(1), "b-edited.png": draw_photo(2)}
    with index_images(tmp_path, images) as collection:
        assert find_groups(collection) == [["a-edited.png", "a.png"]]


def test_between_reports_only_groups_in_both_directories(tmp_path):
    images = {
        "train/leak.png": draw_photo(0),
        "test/leak.png": ImageOps.mirror(draw_photo(0)),
        "other/leak.png": draw_photo(0),
        "train/identical.png": draw_photo(1),
        "test/identical.png": draw_photo(1),
        "train/a.png": draw_photo(2),
        "train/b.png": ImageOps.flip(draw_photo(2)),
    }
    with index_images(tmp_path, images) as collection:
        expected = [["test/identical.png", "train/identical.png"], ["test/leak.png", "train/leak.png"]]
        assert find_groups(collection, between=("train", "test")) == expected
        assert [len(group) for group in collection.duplicates()] == [3, 2, 2]
        for between in ("ab", ("train",), ("train", "train/"), ("train", "missing")):
            with pytest.raises(ValueError, match=r"two subdirectories|missing"):
                collection.duplicates(between=between)


def test_unreadable_candidate_is_reported_and_left_out(tmp_path, caplog):
    with index_images(tmp_path, {"a.png": draw_photo(), "b.png": ImageOps.mirror(draw_photo())}) as collection:
        (tmp_path / "b.png").unlink()
        assert find_groups(collection) == []
    assert "b.png" in caplog.text


def test_external_vectors_are_grouped_by_cosine_without_splitting(tmp_path):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=32) + 0.07 * rng.normal(size=(6, 32))
    vectors = np.vstack([centres.repeat(10, axis=0) + 0.001 * rng.normal(size=(60, 32)), rng.normal(size=(40, 32))])
    with Collection.create(tmp_path) as collection:
        collection.add([f"{row:02}" for row in range(100)], vectors)
        assert find_groups(collection) == [[f"{row:02}" for row in range(60)]]
        assert [len(group) for group in collection.duplicates(0.9999)] == [10] * 6
        with pytest.raises(ValueError, match="cosine"):
            collection.duplicates(0)
