"""Camera RAW files, read through their embedded preview."""

import io
from functools import partial
from typing import BinaryIO

from PIL import ExifTags, Image

from hashlens.images.attributes import ImageAttributes, read_attributes
from hashlens.images.formats import UnavailableImageError, get_file_size
from hashlens.images.memory import DECODING_BUDGET

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF orientation by LibRaw flip value


def extract_raw_preview(file: BinaryIO) -> tuple[BinaryIO, ImageAttributes]:
    """Return a JPEG file of the embedded preview, or else of the demosaiced sensor data, and the RAW's attributes."""
    try:
        import rawpy
    except ImportError:
        raise UnavailableImageError('camera RAW needs the "raw" extra of hashlens: pip install rawpy') from None

    with DECODING_BUDGET.reserve_bytes(min(DECODING_BUDGET.total, 8 * get_file_size(file))), rawpy.RawPy() as raw:
        file.seek(0)
        raw.open_buffer(file)
        size = (raw.sizes.height, raw.sizes.width) if raw.sizes.flip & 4 else (raw.sizes.width, raw.sizes.height)
        attributes = read_attributes(partial(_read_tiff_exif, file), size)
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = _ORIENTATIONS[raw.sizes.flip]
        try:
            pixels = raw.extract_thumb().data
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
            pixels = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
        if isinstance(pixels, bytes):  # a JPEG; LibRaw gives it the camera's orientation if it has no EXIF of its own
            return io.BytesIO(pixels), attributes
        preview = io.BytesIO()
        Image.fromarray(pixels.squeeze()).save(preview, "JPEG", quality=95, exif=exif)
        return preview, attributes


def _read_tiff_exif(file: BinaryIO) -> Image.Exif:
    """Most RAW formats are TIFF containers. For the others this raises, and the preview's EXIF is used."""
    file.seek(0)
    exif = Image.Exif()
    exif.load_from_fp(file)
    return exif
