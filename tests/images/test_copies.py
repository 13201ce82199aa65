import itertools

import pytest
from PIL import ImageEnhance, ImageOps

from hashlens.images import are_copies, compute_fingerprint, copies, may_be_copies, open_comparable_image
from tests.images.lookalikes import draw_glyph, draw_product
from tests.images.scenes import draw_photo, encode_image


def compare_images(first, second):
    files = encode_image(first, "BMP"), encode_image(second, "JPEG", quality=60)
    return are_copies(*(open_comparable_image(file) for file in files))


@pytest.mark.parametrize("on_photo", [False, True])
def test_colour_variant_is_no_copy(on_photo):
    red = draw_product("red", on_photo)
    assert compare_images(red, red)
    assert not compare_images(red, draw_product((0, 130, 0), on_photo))  # of equal luma
    assert not compare_images(red, draw_product((76, 76, 76), on_photo))
    assert not compare_images(draw_product("black", on_photo), draw_product((50, 50, 50), on_photo))


def test_content_beyond_the_other_images_content_is_a_difference():
    page = ImageOps.expand(draw_photo(), 40, "white")
    annotated = page.copy()
    annotated.paste("black", (100, 208, 140, 212))
    assert compare_images(page, page)
    assert not compare_images(page, annotated)


def test_small_local_change_is_no_copy():
    changed = draw_photo()
    changed.paste("black", (100, 70, 108, 78))
    assert not compare_images(draw_photo(), changed)


def test_combined_edits_are_a_copy():
    edited = ImageEnhance.Brightness(draw_photo(size=(360, 240)).crop((60, 10, 350, 220))).enhance(1.4)
    assert compare_images(draw_photo(), ImageOps.expand(edited.rotate(90, expand=True), 20, "teal"))


def test_similar_glyphs_are_distinct_and_most_are_rejected_by_their_fingerprints():
    glyphs = [draw_glyph(seed) for seed in range(8)]
    assert all(compare_images(glyph, glyph) for glyph in glyphs)
    pairs = list(itertools.combinations(glyphs, 2))
    remaining = [pair for pair in pairs if may_be_copies(*map(compute_fingerprint, pair))]
    assert len(remaining) <= len(pairs) / 4
    assert not any(compare_images(*pair) for pair in remaining)


def test_large_local_change_is_rejected_in_the_preview(monkeypatch):
    photo = draw_photo(size=(600, 400))
    changed = photo.copy()
    changed.paste("black", (280, 180, 320, 220))
    widths, measure_difference = [], copies._measure_difference

    def record_width(template, *arguments):
        widths.append(template.width)
        return measure_difference(template, *arguments)

    monkeypatch.setattr(copies, "_measure_difference", record_width)
    assert not compare_images(photo, changed)
    assert compare_images(photo, photo)
    assert widths == [192, 192, 600]


@pytest.mark.parametrize("size", [(1, 1), (5, 7), (900, 3), (20, 900)])
def test_extreme_sizes_are_compared_without_error(size):
    assert not compare_images(draw_photo(0, size), draw_photo(1, size))
    assert compare_images(draw_photo(0, size), draw_photo(0, size)) == (min(size) >= 20)
