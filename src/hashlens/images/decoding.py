"""Decoding a file into a reduced, upright RGB image, in bounded memory."""

import io
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image

from hashlens.images.attributes import ImageAttributes, read_attributes
from hashlens.images.color import convert_to_srgb, prepare_flattening
from hashlens.images.formats import (
    MAX_PIXELS,
    RAW_SUFFIXES,
    Source,
    UnreadableImageError,
    get_file_size,
    open_source,
    read_header,
)
from hashlens.images.memory import DECODING_BUDGET, estimate_decoding_bytes
from hashlens.images.raw import extract_raw_preview

DecodedImage = tuple[Image.Image, ImageAttributes]

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_BAND_PIXELS = 2**20
_MAX_RESULT_PIXELS = 2**25
_ORIENTATION_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AXIS_SWAPS = [_ORIENTATION_TRANSPOSES[orientation] for orientation in (5, 6, 7, 8)]


def open_picture(source: Source, min_side: int, *, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Return the first frame of `source` as a viewer displays it: upright, in sRGB, without metadata.

    A large image is reduced by an integer factor that keeps its shorter side at least `min_side`.
    Raises `UnreadableImageError` with the reason if `source` cannot be decoded or exceeds a limit.
    """
    return decode_image(source, min_side, max_pixels=max_pixels)[0]


def decode_image(source: Source, min_side: int, *, max_pixels: int = MAX_PIXELS) -> DecodedImage:
    """Return the image that `open_picture` returns, and the attributes of the full-size original."""
    with open_source(source) as file:
        if isinstance(source, bytes) or Path(source).suffix.lower() not in RAW_SUFFIXES:
            try:
                return _decode_file(file, min_side, max_pixels)
            except OSError as error:
                if error.errno is None and (decoded := _decode_unterminated_jpeg(source, min_side, max_pixels)):
                    return decoded
                raise
        preview, raw_attributes = extract_raw_preview(file)
        image, attributes = _decode_file(preview, min_side, max_pixels)
        return image, replace(attributes, **{name: value for name, value in vars(raw_attributes).items() if value})


def _decode_unterminated_jpeg(source: Source, min_side: int, max_pixels: int) -> DecodedImage | None:
    """Return the image of a JPEG that lacks only its end marker, or None for any other file."""
    with open_source(source) as file:
        file.seek(0)
        if file.read(2) != _JPEG_START:
            return None
        data = _JPEG_START + file.read()
        # libjpeg fills in whatever an end marker cuts off. If no data is missing, it never reads the padding.
        first, second = (
            _decode_file(io.BytesIO(data + padding + _JPEG_END), min_side, max_pixels)
            for padding in (b"", bytes(range(255)) * 16)
        )
        return first if first[0] == second[0] else None


def _decode_file(file: BinaryIO, min_side: int, max_pixels: int) -> DecodedImage:
    file_bytes = get_file_size(file)
    image = read_header(file)
    width, height = image.size
    if width * height > max_pixels:
        raise UnreadableImageError(f"it has {width:,} × {height:,} pixels; the limit is {max_pixels:,} in all")
    image.draft(None, (min_side, min_side))  # JPEG decodes at 1/2, 1/4 or 1/8 scale; HEIF selects a thumbnail
    band_bytes = 16 * min(image.width * image.height, _BAND_PIXELS)
    with DECODING_BUDGET.reserve_bytes(estimate_decoding_bytes(image, width * height, file_bytes) + band_bytes):
        try:
            image.load()
            reduced = convert_to_srgb(_reduce_image(image, min_side), image.info)
            transpose = _get_orientation_transpose(image)
            attributes = read_attributes(
                image.getexif, (height, width) if transpose in _AXIS_SWAPS else (width, height)
            )
        finally:
            image.close()
            del image  # frees the decoder's buffers before the reservation is released
    reduced.info = {}
    return reduced if transpose is None else reduced.transpose(transpose), attributes


def _reduce_image(image: Image.Image, min_side: int) -> Image.Image:
    """Return a flattened, reduced copy, computed in bands of rows to avoid a second full-size image."""
    width, height = image.size
    # A box filter aliases, so a factor of two is left to the caller's resampling filter.
    factor = max(min(width, height) // (2 * min_side), math.ceil(math.sqrt(width * height / _MAX_RESULT_PIXELS)))
    rows = factor * max(1, _BAND_PIXELS // (width * factor))
    flatten = prepare_flattening(image)
    if rows >= height:
        return flatten(image).reduce(factor)
    reduced = Image.new("L", (0, 0))
    for top in range(0, height, rows):
        band = flatten(image.crop((0, top, width, min(top + rows, height)))).reduce(factor)
        if top == 0:
            reduced = Image.new(band.mode, (band.width, math.ceil(height / factor)))
        reduced.paste(band, (0, top // factor))
    return reduced


def _get_orientation_transpose(image: Image.Image) -> Image.Transpose | None:
    """Return the transpose that makes `image` upright. A plugin that transposes on load also clears the tag."""
    try:
        return _ORIENTATION_TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):  # corrupt EXIF does not affect the pixels
        return None
