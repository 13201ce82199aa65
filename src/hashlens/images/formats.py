"""Format detection, header parsing and limits. No pixels are decoded here."""

import errno
import io
import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import BinaryIO

from PIL import Image, ImageFile

from hashlens.images.plugins import JPEG_XL_SIGNATURES, JpegXlImageFile, TiffImageFile

Source = str | os.PathLike[str] | bytes  # a file's path, or its content

MAX_PIXELS = 1_000_000_000
MAX_FILE_BYTES = 2**30

IMAGE_SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl",
    ".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
})  # fmt: skip
RAW_SUFFIXES = frozenset({
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw", ".nef",
    ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw",
})  # fmt: skip

# Allowlist of Pillow plugins. Others may start a subprocess, as EPS does with Ghostscript.
_PLUGINS = ("Jpeg", "Png", "WebP", "Gif", "Bmp", "Avif", "Ppm", "Jpeg2K")
_pixel_limit_lock = threading.Lock()


class UnreadableImageError(ValueError):
    """A file cannot be decoded. The message is the reason, worded to follow the file name."""


class UnavailableImageError(UnreadableImageError, OSError):
    """An I/O error or a missing decoder, not the file's content, is the cause: a retry may succeed."""


@contextmanager
def open_source(source: Source) -> Iterator[BinaryIO]:
    """Yield `source` as a binary file. Any error inside the block is converted to an `UnreadableImageError`."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            size = get_file_size(file)
            if size == 0:
                raise UnreadableImageError("the file is empty")
            if size > MAX_FILE_BYTES:
                raise UnreadableImageError(f"the file has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
            yield file
    except (UnreadableImageError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"it is too large for Pillow ({str(error).partition(',')[0]})") from error
    except ImportError as error:
        raise UnavailableImageError(f"its decoder is not installed ({error})") from error
    except Exception as error:  # decoders raise nearly every exception type on corrupt data
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a seek to a bad offset
            raise UnavailableImageError(error.strerror) from error
        text = " ".join(os.fsdecode(part) if isinstance(part, bytes) else str(part) for part in error.args)
        detail = " ".join(text.split()) or type(error).__name__
        raise UnreadableImageError(f"corrupt or truncated ({detail})") from error


def get_file_size(file: BinaryIO) -> int:
    return file.seek(0, os.SEEK_END)


def read_header(file: BinaryIO) -> ImageFile.ImageFile:
    """Return the unloaded image in `file`, detecting the format from its signature.

    `Image.open` would apply Pillow's limit on pixels to every format, and find HEIF only if it were registered for the
    whole process, so the plugins are called directly.
    """
    file.seek(0)
    signature = file.read(16)
    for name, reader, accepts in _load_plugins():
        if accepts and accepts(signature) is True:
            file.seek(0)
            try:
                return _add_avif_cicp(reader(file, ""), file) if name == "AVIF" else reader(file, "")
            except (Image.DecompressionBombError, Image.DecompressionBombWarning):
                if name != "JPEG":  # only JPEG is decoded at a reduced scale
                    raise
                file.seek(0)
                with _disable_pillow_pixel_limit():
                    return reader(file, "")
            except (SyntaxError, IndexError, TypeError, struct.error):  # how a Pillow plugin rejects a file
                if name != "AVIF":  # AVIF and HEIF share a signature
                    raise
    if signature[4:8] == b"ftyp":
        from pillow_heif import HeifImageFile

        file.seek(0)
        return HeifImageFile(file)  # type: ignore[no-untyped-call]
    raise UnreadableImageError("not an image in a known format")


@contextmanager
def _disable_pillow_pixel_limit() -> Iterator[None]:
    """Let Pillow parse a 200-megapixel header. The limit is process-wide, so it is restored immediately."""
    with _pixel_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _add_avif_cicp(image: ImageFile.ImageFile, file: BinaryIO) -> ImageFile.ImageFile:
    """Add the colour primaries and transfer function from the first `colr` box, which Pillow does not report."""
    file.seek(0)
    if box := file.read(2**16).partition(b"colrnclx")[2]:
        image.info["cicp"] = struct.unpack_from(">HH", box)
    return image


@cache
def _load_plugins() -> list[tuple[str, Callable[..., ImageFile.ImageFile], Callable[[bytes], bool | str] | None]]:
    """Return the name, the image class and the signature test of each format but HEIF."""
    for plugin in _PLUGINS:
        import_module(f"PIL.{plugin}ImagePlugin")
    names = [plugin.upper().replace("2K", "2000") for plugin in _PLUGINS]
    return [
        *((name, *Image.OPEN[name]) for name in names),
        ("TIFF", TiffImageFile, Image.OPEN["TIFF"][1]),
        ("JXL", JpegXlImageFile, lambda signature: signature.startswith(JPEG_XL_SIGNATURES)),
    ]
