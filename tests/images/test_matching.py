import hashlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.image_edits import EDITS, apply_edits
from hashlens.images import (
    FINGERPRINT_BYTES,
    HASH_BYTES,
    Match,
    compute_fingerprint,
    get_fingerprint_versions,
    match_fingerprints,
    open_picture,
)
from hashlens.images.matching import align_fingerprints
from tests.images.scenes import draw_photo, draw_scene


def match_images(old, new):
    return match_fingerprints(compute_fingerprint(old), compute_fingerprint(new))


def compute_version_1_fingerprint(image):
    return np.pad(compute_fingerprint(image)[:HASH_BYTES], (0, FINGERPRINT_BYTES - HASH_BYTES))


@pytest.mark.parametrize("edits", [*EDITS, "crop+straightening+exposure", "crop+quarter turn+greyscale+resize"])
@pytest.mark.parametrize("seed", range(3))
def test_edit_is_the_same_photo_in_both_directions(edits, seed):
    original = draw_photo(seed)
    edited = open_picture(apply_edits(original, edits.split("+"), np.random.default_rng(seed)), 128)
    assert match_images(original, edited) == match_images(edited, original) == Match.SAME


@pytest.mark.parametrize("transpose", Image.Transpose)
def test_every_orientation_of_a_corner_crop_is_the_same_photo(transpose):
    assert match_images(draw_photo(), draw_photo().crop((48, 0, 240, 128)).transpose(transpose)) == Match.SAME


def test_two_overlapping_crops_are_the_same_photo():
    assert match_images(draw_photo().crop((0, 0, 200, 140)), draw_photo().crop((30, 15, 240, 160))) == Match.SAME


def test_alignment_recovers_the_crop():
    crop = draw_photo().crop((40, 8, 232, 152))
    transform = align_fingerprints(compute_fingerprint(crop), compute_fingerprint(draw_photo())).transform
    assert transform[:2] == pytest.approx(np.array([[0.8, 0, 16 / 240], [0, 0.9, 0]]), abs=0.01)


def test_unrelated_photos_differ_even_in_the_same_frame():
    framed = [ImageOps.expand(draw_photo(seed), 40 * (seed % 4 // 2), "white") for seed in range(20)]
    assert set(map(match_images, framed[:-1], framed[1:], strict=True)) == {Match.DIFFERENT}


def test_unrelated_smooth_images_are_never_the_same_photo():
    assert Match.SAME not in {match_images(draw_scene(seed), draw_scene(seed + 1)) for seed in range(20)}


def test_half_replaced_photo_is_uncertain():
    collage = draw_photo()
    collage.paste(draw_photo(1).crop((0, 0, 90, 160)))
    assert match_images(draw_photo(), collage) == Match.UNCERTAIN


def test_images_without_detail_are_uncertain():
    red, blue = Image.new("RGB", (50, 50), "red"), Image.new("RGB", (1, 900), "blue")
    assert match_images(red, red) == match_images(red, blue) == Match.UNCERTAIN
    assert match_images(draw_photo(), red) == Match.DIFFERENT


def test_version_1_proves_a_copy_but_no_difference():
    old, photo = compute_version_1_fingerprint(draw_photo()), draw_photo()
    assert get_fingerprint_versions(np.stack([old, compute_fingerprint(photo)])).tolist() == [1, 2]
    for edited in (photo.reduce(2), photo.rotate(90, expand=True), photo.crop((24, 0, 240, 160))):
        assert match_fingerprints(old, compute_fingerprint(edited)) == Match.SAME
    assert match_fingerprints(old, compute_fingerprint(draw_photo(1))) == Match.UNCERTAIN
    assert match_fingerprints(np.zeros_like(old), np.zeros_like(old)) == Match.UNCERTAIN


def test_stored_layout_is_unchanged():
    """Stores hold these bytes: a change needs a new FINGERPRINT_VERSION. The hash is the one that 0.1.0 computed."""
    pixels = np.frombuffer(hashlib.shake_128(b"layout").digest(64 * 64), np.uint8).reshape(64, 64)
    fingerprint = compute_fingerprint(Image.fromarray(pixels))
    assert (
        fingerprint[:HASH_BYTES].tobytes().hex() == "60a4b2432fd4be1e2f5573cce8767853ec85f8801738f4eff7987bd7291254b5"
    )
    assert hashlib.sha256(fingerprint.tobytes()).hexdigest()[:16] == "c43bf68b86b93d33"
