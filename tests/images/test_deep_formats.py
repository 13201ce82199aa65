"""JPEG XL, samples of more than 8 bits, and HDR."""

import io
import struct
from datetime import datetime

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from hashlens.images import ImageAttributes, UnreadableImageError, decode_image, open_picture, read_keyword_paths
from tests.images.scenes import compute_mean_difference, draw_scene, encode_image, make_camera_exif
from tests.images.test_keywords import KEYWORDS, XMP


def scale_scene(white_level, dtype, mode="RGB"):
    return (np.asarray(draw_scene().convert(mode)) / 255 * white_level).astype(dtype)


def measure_error(file, mode="RGB"):
    return compute_mean_difference(open_picture(bytes(file), 64), draw_scene().convert(mode))


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
def test_integer_tiff_is_scaled_by_its_bit_depth(bit_depth, is_declared, mode):
    samples = scale_scene(2**bit_depth - 1, "u2", mode)
    assert measure_error(imagecodecs.tiff_encode(samples, bitspersample=bit_depth if is_declared else 16), mode) < 0.5


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("white_level", [1, 6.4, 255, 4095])
def test_float_tiff_is_scaled_to_its_range(white_level, dtype):
    assert measure_error(imagecodecs.tiff_encode(scale_scene(white_level, dtype), photometric="rgb")) < 1


def test_float_highlights_and_nan_do_not_darken_the_image():
    samples = scale_scene(1, "f4", "L")
    samples[0, :40], samples[1, :2] = 6.4, (np.nan, np.inf)
    assert measure_error(imagecodecs.tiff_encode(samples), "L") < 2


def test_deep_tiff_layouts():
    samples = scale_scene(16383, "u2")
    planar = imagecodecs.tiff_encode(samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", level=6)
    with_alpha = np.dstack([samples, np.full((64, 96), 65535, "u2")])
    assert measure_error(planar) < 0.5
    assert measure_error(imagecodecs.tiff_encode(with_alpha, photometric="rgb", extrasample="unassalpha")) < 0.5
    assert measure_error(imagecodecs.tiff_encode(~scale_scene(65535, "u2", "L"), photometric="miniswhite"), "L") < 0.5


def test_deep_tiff_is_upright():
    stored = Image.fromarray(np.rot90(scale_scene(65535, "u2", "L")))
    file = encode_image(stored, "TIFF", tiffinfo={ExifTags.Base.Orientation: 6})
    assert measure_error(file, "L") < 0.5
    assert decode_image(file, 8)[1] == ImageAttributes(96, 64)


@pytest.mark.parametrize(
    ("samples", "options", "mode"),
    [
        (scale_scene(255, "u1"), {"distance": 1}, "RGB"),
        (scale_scene(255, "u1", "L"), {}, "L"),
        (scale_scene(255, "u1", "RGBA"), {"usecontainer": True}, "RGB"),
        (scale_scene(1023, "u2"), {"bitspersample": 10}, "RGB"),
        (scale_scene(65535, "u2"), {"distance": 1}, "RGB"),
        (scale_scene(1, "f4") ** 2.2, {}, "RGB"),
        (np.stack([scale_scene(255, "u1"), scale_scene(0, "u1")]), {}, "RGB"),
    ],
    ids=["lossy", "grey", "alpha", "10 bits", "16 bits", "linear float", "animation"],
)
def test_jpeg_xl(samples, options, mode):
    assert measure_error(imagecodecs.jpegxl_encode(samples, effort=1, **options), mode) < 3


def test_jpeg_xl_transparency_is_white_and_truncation_is_an_error():
    file = bytes(imagecodecs.jpegxl_encode(np.zeros((8, 8, 4), "u1")))
    assert open_picture(file, 8).getcolors() == [(64, (255, 255, 255))]
    with pytest.raises(UnreadableImageError, match="truncated"):
        open_picture(bytes(imagecodecs.jpegxl_encode(scale_scene(255, "u1")))[:-200], 8)


def test_jpeg_xl_from_a_jpeg_keeps_its_metadata_and_is_rotated_once(tmp_path):
    exif = make_camera_exif("2019:06:01 12:30:05", orientation=6)
    jpeg = encode_image(draw_scene().rotate(90, expand=True), "JPEG", exif=exif, xmp=XMP, quality=95)
    (path := tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode_jpeg(jpeg))
    assert measure_error(path.read_bytes()) < 3
    assert decode_image(path, 8)[1] == ImageAttributes(96, 64, datetime(2019, 6, 1, 12, 30, 5), "X100V")
    assert read_keyword_paths(path) == KEYWORDS


def encode_hdr_signal(transfer):
    """Return the scene in BT.2020 with diffuse white at 203 nits, by the inverse of BT.2100's display functions."""
    srgb = scale_scene(1, "f8")
    light = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    nits = 203 * light @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]).T
    if transfer == 16:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    scene = (nits / 1000) ** (1 / 1.2)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log((12 * scene - 0.28467).clip(1e-9)) + 0.55991)


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("format", ["HEIF", "AVIF", "JXL"])
def test_hdr_is_tone_mapped(format, transfer):
    signal = encode_hdr_signal(transfer)
    if format == "HEIF":
        heif = pillow_heif.from_bytes("RGB;16", (96, 64), (signal * 65535).astype("u2").tobytes())
        heif.save(output := io.BytesIO(), quality=95, color_primaries=9, transfer_characteristics=transfer)
        file = output.getvalue()
    elif format == "AVIF":
        file = encode_image(Image.fromarray(np.rint(signal * 255).astype("u1")), "AVIF", quality=100, speed=10)
        start = file.index(b"colrnclx") + 8
        file = file[:start] + struct.pack(">HH", 9, transfer) + file[start + 4 :]
    else:
        file = imagecodecs.jpegxl_encode((signal * 65535).astype("u2"), primaries=9, transfer=transfer, effort=1)
    assert measure_error(file) < 6
