"""One memory budget for all decoding threads, so that peak memory does not grow with the thread count."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import ExifTags, ImageFile, JpegImagePlugin, TiffImagePlugin

from hashlens.images.formats import UnreadableImageError
from hashlens.images.plugins import ArrayImageFile

MAX_DECODING_BYTES = 640 * 10**6

_MIN_TRIM_BYTES = 2**26
# Size of each decoder's internal buffers, in addition to Pillow's copy of the image.
_DECODER_BYTES_PER_PIXEL = {"WEBP": 12, "AVIF": 6, "HEIF": 5, "JPEG2000": 16}


class MemoryBudget:
    """A semaphore that counts bytes. A waiting reservation blocks later ones, so large ones do not starve."""

    def __init__(self, total: int) -> None:
        self.total = self._free_bytes = total
        self._queue = threading.Lock()
        self._released = threading.Condition()

    @contextmanager
    def reserve_bytes(self, size: int) -> Iterator[None]:
        """Hold `size` bytes during the block, waiting until they are free."""
        if size > self.total:
            raise UnreadableImageError(
                f"decoding it would take {size / 1e6:,.0f} MB of memory; the limit is {self.total / 1e6:,.0f} MB"
            )
        with self._queue, self._released:
            self._released.wait_for(lambda: self._free_bytes >= size)
            self._free_bytes -= size
        try:
            yield
        finally:
            if size >= _MIN_TRIM_BYTES:  # glibc keeps freed blocks in a separate arena for each thread
                trim_heap()
            with self._released:
                self._free_bytes += size
                self._released.notify()


DECODING_BUDGET = MemoryBudget(MAX_DECODING_BYTES)


def trim_heap() -> None:
    """Return freed heap memory to the operating system, where the C library is glibc."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)


def estimate_decoding_bytes(image: ImageFile.ImageFile, full_pixels: int, file_bytes: int) -> int:
    """Return the approximate peak memory of `image.load()`, at the size that `draft` selected."""
    pixels = image.width * image.height
    size = pixels * (1 if image.mode in ("1", "L", "P") else 2 if image.mode.startswith("I;16") else 4)
    if isinstance(image, JpegImagePlugin.JpegImageFile) and image.info.get("progressive"):
        # Every coefficient of the full image is kept, in two bytes, until the last scan.
        samples = [horizontal * vertical for _, horizontal, vertical, _ in image.layer]
        return size + 2 * full_pixels * sum(samples) // max(samples)
    if isinstance(image, ArrayImageFile) and image.bytes_per_sample:
        return size + pixels * len(image.mode) * image.bytes_per_sample + file_bytes
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return size + _estimate_tiff_buffer_bytes(image, size, file_bytes)
    if image.format in _DECODER_BYTES_PER_PIXEL:
        return size + pixels * _DECODER_BYTES_PER_PIXEL[image.format] + file_bytes
    return size


def _estimate_tiff_buffer_bytes(image: TiffImagePlugin.TiffImageFile, size: int, file_bytes: int) -> int:
    tags = image.tag_v2
    transposed_copy_bytes = size if tags.get(ExifTags.Base.Orientation, 1) != 1 else 0
    if not image.use_load_libtiff:
        return transposed_copy_bytes
    # libtiff maps the file and decompresses one strip at a time; a strip may be the whole image.
    rows = min(image.height, tags.get(ExifTags.Base.TileLength) or tags.get(ExifTags.Base.RowsPerStrip, 2**32))
    strip = rows * image.width * sum(tags.get(ExifTags.Base.BitsPerSample, [1])) // 8
    return max(transposed_copy_bytes, file_bytes + strip)
