import io
import struct
import sys
import zlib
from datetime import datetime

import numpy as np
import pytest
from PIL import Image, ImageCms

from hashlens.images import (
    MAX_FILE_BYTES,
    ImageAttributes,
    UnreadableImageError,
    convert_to_rgb,
    decode_image,
    decoding,
    open_picture,
)
from tests.images.lookalikes import draw_white_logo
from tests.images.scenes import (
    apply_inverse_orientation,
    compute_mean_difference,
    draw_photo,
    draw_scene,
    encode_dng,
    encode_image,
    make_camera_exif,
    make_exif,
)

FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "HEIF", "AVIF", "PPM", "JPEG2000"]


def encode_png_with_header_size(width, height):
    file = encode_image(draw_scene())
    header = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


@pytest.mark.parametrize("format", FORMATS)
def test_format_is_detected_from_content(tmp_path, format):
    path = tmp_path / "caf\udce9 #1\n.JPG"
    path.write_bytes(encode_image(draw_scene(), format))
    image = open_picture(path, 64)
    assert image.mode == "RGB"
    assert compute_mean_difference(image, draw_scene()) < 8
    assert image == open_picture(path.read_bytes(), 64)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_once(format, orientation):
    image = open_picture(
        encode_image(apply_inverse_orientation(draw_scene(), orientation), format, exif=make_exif(orientation)), 64
    )
    assert compute_mean_difference(image, draw_scene()) < 6
    assert not image.getexif()


def test_corrupt_exif_and_profile_are_ignored():
    file = encode_image(draw_scene(), exif=b"Exif\0\0garbage!", icc_profile=b"garbage")
    assert compute_mean_difference(open_picture(file, 64), draw_scene()) == 0


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "YCbCr"])
def test_every_mode_converts_to_rgb(mode):
    image = draw_scene().convert(mode)
    assert compute_mean_difference(open_picture(encode_image(image, "TIFF", compression="tiff_lzw"), 64), image) < 1


@pytest.mark.parametrize(
    ("dtype", "white", "format"),
    [
        ("<u2", 65535, "PNG"),
        ("<u2", 65535, "PPM"),
        (">u2", 65535, "TIFF"),
        ("<u2", 4095, "TIFF"),
        ("i4", 65535, "TIFF"),
        ("f4", 1, "TIFF"),
    ],
)
def test_high_bit_depth_greyscale_is_scaled_not_clipped(dtype, white, format):
    grey = draw_scene().convert("L")
    deep = Image.fromarray((np.asarray(grey) / 255 * white).astype(dtype))
    assert compute_mean_difference(open_picture(encode_image(deep, format), 64), grey) < 0.5


def test_a_dark_16_bit_image_stays_dark():
    dark = np.asarray(draw_scene().convert("L")) // 8
    assert (
        compute_mean_difference(
            open_picture(encode_image(Image.fromarray(dark * np.uint16(257))), 64), Image.fromarray(dark)
        )
        == 0
    )


@pytest.mark.parametrize(
    "file",
    [
        encode_image(Image.new("RGBA", (4, 4), (200, 0, 0, 0))),
        encode_image(Image.new("LA", (4, 4))),
        encode_image(Image.new("P", (4, 4)), "GIF", transparency=0),
        encode_image(Image.new("RGB", (4, 4), (1, 2, 3)), transparency=(1, 2, 3)),
        encode_image(Image.new("I;16", (4, 4), 9000), transparency=9000),
    ],
    ids=["RGBA", "LA", "palette", "colour key", "16-bit key"],
)
def test_transparency_is_composited_on_white(file):
    assert open_picture(file, 64).getcolors() == [(16, (255, 255, 255))]


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    renamed = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    red, green, blue = draw_scene().split()
    assert (
        compute_mean_difference(
            open_picture(encode_image(Image.merge("RGB", (blue, green, red)), icc_profile=renamed), 64), draw_scene()
        )
        < 1
    )


@pytest.mark.parametrize("format", ["GIF", "TIFF", "MPO", "WEBP", "PNG"])
def test_first_frame_is_decoded(format):
    assert (
        compute_mean_difference(
            open_picture(encode_image(draw_scene(), format, save_all=True, append_images=[draw_scene(1)]), 64),
            draw_scene(),
        )
        < 8
    )


@pytest.mark.parametrize("size", [(1, 1), (2000, 100), (1, 5000), (1203, 807)])
@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_reduction_keeps_aspect_ratio_and_min_side(size, format):
    image = open_picture(encode_image(draw_scene(size=size), format), 40)
    assert min(*size, 40) <= min(image.size) < 160
    assert image.width / image.height == pytest.approx(size[0] / size[1], rel=0.03)


def test_banded_reduction_equals_whole_image_reduction(monkeypatch):
    monkeypatch.setattr(decoding, "_BAND_PIXELS", 3000)
    large = draw_scene(size=(301, 203))
    assert compute_mean_difference(open_picture(encode_image(large), 25), large.reduce(4)) == 0


def test_a_200_megapixel_photo_opens_and_pillow_keeps_its_own_limit():
    file = encode_image(Image.new("L", (16320, 12240), 90), "JPEG")
    assert open_picture(file, 160).getextrema() == ((90, 90),) * 3
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(file))


def test_pillow_pixel_limit_is_reported_as_too_large(monkeypatch):
    file = encode_image(draw_scene(), "TIFF")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(UnreadableImageError, match="too large"):
        open_picture(file, 64)


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (encode_png_with_header_size(50_000, 50_000), "50,000 × 50,000 pixels; the limit is"),
        (encode_png_with_header_size(20_000, 20_000), "MB of memory; the limit is"),
    ],
    ids=["empty", "text", "EPS", "pixels", "memory"],
)
def test_error_states_the_reason(file, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        open_picture(file, 64)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("format", FORMATS)
def test_truncated_file_is_unreadable(format):
    file = encode_image(draw_scene(), format)
    for length in (20, len(file) // 2):
        with pytest.raises(UnreadableImageError) as raised:
            open_picture(file[:length], 64)
        assert not isinstance(raised.value, OSError)


def test_limits_on_bytes_and_pixels(tmp_path):
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(UnreadableImageError, match="bytes; the limit is"):
        open_picture(tmp_path / "huge.png", 64)
    with pytest.raises(UnreadableImageError, match="the limit is 6,143"):
        open_picture(encode_image(draw_scene()), 64, max_pixels=96 * 64 - 1)


def test_transient_error_is_also_an_os_error(tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(encode_image(draw_scene(), "HEIF"))
    monkeypatch.setitem(sys.modules, "rawpy", None)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.NEF").write_bytes(b"raw")
    for name, reason in (("missing.jpg", "No such file"), ("a.NEF", '"raw" extra'), ("a.heic", "not installed")):
        with pytest.raises(UnreadableImageError, match=reason) as raised:
            open_picture(tmp_path / name, 64)
        assert isinstance(raised.value, OSError)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("preview", [True, False])
def test_raw_is_read_upright_from_its_preview_or_else_its_sensor(tmp_path, orientation, preview):
    upright = draw_scene(size=(192, 128))
    (tmp_path / "a.DNG").write_bytes(encode_dng(apply_inverse_orientation(upright, orientation), orientation, preview))
    image, attributes = decode_image(tmp_path / "a.DNG", 128)
    assert (attributes.width, attributes.height) == upright.size
    image = image.resize(upright.size)
    assert np.corrcoef(np.ravel(image.convert("L")), np.ravel(upright.convert("L")))[0, 1] > 0.9


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_attributes_are_those_of_the_upright_original(format):
    file = encode_image(draw_scene(), format, exif=make_camera_exif("2019:06:01 12:30:05", orientation=6))
    assert decode_image(file, 8)[1] == ImageAttributes(64, 96, datetime(2019, 6, 1, 12, 30, 5), "X100V")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("2019-06-01T12:30:05+02:00", datetime(2019, 6, 1, 12, 30, 5)), ("0000:00:00 00:00:00", None), ("  :  :  ", None)],
)
def test_capture_time_is_local_or_none(text, expected):
    assert decode_image(encode_image(draw_scene(), exif=make_camera_exif(text)), 8)[1].capture_time == expected


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("min_side", [16, 160])
def test_jpeg_without_its_end_marker_is_decoded_but_not_one_without_its_data(progressive, min_side):
    file = encode_image(draw_photo(), "JPEG", progressive=progressive)
    assert open_picture(file[:-2], min_side) == open_picture(file, min_side)
    for length in range(700, 1000, 37) if progressive else range(700, len(file) - 100, 397):
        with pytest.raises(UnreadableImageError, match="truncated"):
            open_picture(file[:length], min_side)


def test_white_logo_on_transparency_stays_visible():
    logos = [open_picture(encode_image(draw_white_logo(text)), 64) for text in ("Acme", "Zenith")]
    assert compute_mean_difference(*logos) > 5
    assert convert_to_rgb(draw_white_logo("Acme")) == logos[0]
