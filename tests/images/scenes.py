"""Generated images and image files."""

import io
import struct

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps


def draw_scene(seed=0, size=(96, 64)):
    """Return smooth colour blobs: asymmetric, and nearly unchanged by lossy compression."""
    blobs = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def draw_photo(seed=0, size=(240, 160)):
    """Return colour noise with detail at every scale, as in a photograph."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)).resize(size) for n in (3, 6, 12, 24, 48))
    pixels = 128 + sum((np.asarray(layer, np.float32) - 128) * 0.6 / 1.25**i for i, layer in enumerate(layers))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encode_image(image, format="PNG", **options):
    file = io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def make_exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def make_camera_exif(capture_time, orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Model] = orientation, "X100V  \0\0"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = capture_time
    return exif.tobytes()


def apply_inverse_orientation(upright, orientation):
    """Return the pixels that a camera stores with this EXIF orientation."""
    tagged = upright.copy()
    tagged.info["exif"] = make_exif({6: 8, 8: 6}.get(orientation, orientation))
    return Image.fromarray(np.asarray(ImageOps.exif_transpose(tagged)))


def compute_mean_difference(first, second):
    """Return the mean absolute error of two images of equal size, in 8-bit levels."""
    assert first.size == second.size
    return np.abs(np.asarray(first.convert("RGB"), float) - np.asarray(second.convert("RGB"), float)).mean()


def encode_dng(image, orientation, preview):
    """Return a DNG file of `image`. With a preview the sensor data is black, which shows which one was read."""
    width, height = image.size
    rgb = np.asarray(image)
    mosaic = np.zeros((height, width), "<u2")
    if not preview:
        for y, x, channel in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 2)):
            mosaic[y::2, x::2] = (rgb[y::2, x::2, channel] / 255) ** 2.2 * 65535
    size = {256: width, 257: height, 274: orientation, 278: height, 50706: b"\1\4\0\0"}
    sensor = {254: 0, 258: 16, 259: 1, 262: 32803, 277: 1, 33421: (2, 2), 33422: b"\0\1\1\2"}
    pages = [(size | sensor, mosaic.tobytes())]
    if preview:
        pages.insert(0, (size | {254: 1, 258: 8, 259: 7, 262: 6, 277: 3}, encode_image(image, "JPEG", quality=95)))

    def pack_entry(tag, value):
        if isinstance(value, bytes):
            return struct.pack("<HHI4s", tag, 1, 4, value)
        if isinstance(value, tuple):
            return struct.pack("<HHIHH", tag, 3, 2, *value)
        return struct.pack("<HHII", tag, 4 if tag in (254, 273, 279) else 3, 1, value)

    file = b"II*\0\x08\0\0\0"
    for number, (tags, data) in enumerate(pages, 1):
        start = len(file) + 6 + 12 * (len(tags) + 2)
        entries = [pack_entry(*pair) for pair in sorted((tags | {273: start, 279: len(data)}).items())]
        next_offset = start + len(data) if number < len(pages) else 0
        file += struct.pack("<H", len(entries)) + b"".join(entries) + struct.pack("<I", next_offset) + data
    return file
