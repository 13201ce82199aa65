"""Pillow image classes for what Pillow cannot decode: JPEG XL, and TIFF of more than 8 bits.

imagecodecs decodes both to arrays. As with Pillow's own plugins, opening reads the header and `load` the pixels.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from hashlens.images.samples import estimate_white_level, scale_to_bytes

JPEG_XL_SIGNATURES = (b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n")

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_MAX_BOX_BYTES = 2**24


class ArrayImageFile(ImageFile.ImageFile):
    """An image whose decoder returns an array. It loads with 8 bits per channel."""

    #: The decoder's peak memory per sample, or None for a TIFF that Pillow decodes itself.
    bytes_per_sample: int | None = None

    def decode_bytes(self, data: bytes) -> NDArray[np.uint8]:
        """Return the pixels of the file content `data`, of shape (height, width, channels)."""
        raise NotImplementedError

    def load(self) -> Any:
        if self.bytes_per_sample is None:
            return super().load()
        if self._im is None:
            assert self.fp
            self.fp.seek(0)
            pixels = self.decode_bytes(self.fp.read())
            self.im = Image.fromarray(pixels[..., 0] if self.mode == "L" else pixels).im
        return Image.Image.load(self)


class JpegXlImageFile(ArrayImageFile):
    """JPEG XL. The decoder applies the codestream's orientation, and that in EXIF is to be ignored."""

    format = "JXL"
    bytes_per_sample = 10

    def _open(self) -> None:
        from imagecodecs import JPEGXL, jpegxl_info

        assert self.fp
        data = self.fp.read()
        header = jpegxl_info(data)
        height, width = header["shape"][header["frames"] > 1 :][:2]
        has_alpha = header["extrachannels"][:1] == (JPEGXL.CHANNEL.ALPHA,)
        self._size = width, height
        self._mode = _MODES[(1 if header["colorspace"] == JPEGXL.COLOR_SPACE.GRAY else 3) + has_alpha]
        bit_depth = header["bitspersample"]
        self._white_level = 1 if header["dtype"].kind == "f" else 2**bit_depth - 1
        self.info = {"icc_profile": header["iccprofile"], "cicp": (header["primaries"], header["transfer"])}
        for name, content in _iterate_metadata_boxes(data):
            self.info[name] = content

    def decode_bytes(self, data: bytes) -> NDArray[np.uint8]:
        from imagecodecs import jpegxl_decode

        samples = jpegxl_decode(data, index=0).reshape(self.height, self.width, -1)
        return scale_to_bytes(samples[..., : len(self.mode)], self._white_level)

    def getexif(self) -> Image.Exif:
        exif = super().getexif()
        exif.pop(ExifTags.Base.Orientation, None)
        return exif


class TiffImageFile(ArrayImageFile, TiffImagePlugin.TiffImageFile):
    """TIFF. Pillow rejects float RGB and 10 or 14 bits, and keeps only the high byte of 16-bit RGB."""

    def _setup(self) -> None:
        tags = self.tag_v2
        self._bit_depth = max(tags.get(ExifTags.Base.BitsPerSample, [1]))
        self._photometric = tags.get(ExifTags.Base.PhotometricInterpretation)
        if self._bit_depth <= 8 or self._photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
            super()._setup()
            return
        sample_count = tags.get(ExifTags.Base.SamplesPerPixel, 1)
        self._colour_count = 3 if self._photometric == _RGB else 1
        has_alpha = tags.get(ExifTags.Base.ExtraSamples, ())[:1] in ((1,), (2,))
        self._mode = _MODES[self._colour_count + has_alpha]
        self._size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        self.bytes_per_sample = 1 + -(-self._bit_depth // 8) * sample_count // len(self.mode)
        self.info["icc_profile"] = tags.get(ExifTags.Base.InterColorProfile)

    def decode_bytes(self, data: bytes) -> NDArray[np.uint8]:
        from imagecodecs import tiff_decode

        samples = tiff_decode(data)
        if self.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2 and samples.ndim == 3:
            samples = np.moveaxis(samples, 0, -1)
        samples = samples.reshape(self.height, self.width, -1)[..., : len(self.mode)]
        step = 1 + int(np.sqrt(self.width * self.height)) // 512
        parts = []
        for part in filter(np.size, np.split(samples, [self._colour_count], axis=-1)):  # colour, then alpha
            is_packed = self._bit_depth < 16
            parts.append(
                scale_to_bytes(
                    part, 2**self._bit_depth - 1 if is_packed else estimate_white_level(part[::step, ::step])
                )
            )
        if self._photometric == _WHITE_IS_ZERO:
            np.invert(parts[0], out=parts[0])
        return np.concatenate(parts, axis=-1)


def _iterate_metadata_boxes(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the EXIF and XMP of a JPEG XL container, under their keys in `Image.info`."""
    from imagecodecs import BrotliError, brotli_decode

    offset = 0
    while data.startswith(JPEG_XL_SIGNATURES[1]) and offset + 16 <= len(data):
        size, kind, large_size = struct.unpack_from(">I4sQ", data, offset)
        start, size = (offset + 16, large_size) if size == 1 else (offset + 8, size or len(data) - offset)
        offset += max(size, 8)
        if kind not in (b"Exif", b"xml ", b"brob"):
            continue
        content = data[start:offset]
        if kind == b"brob":  # Brotli-compressed, as cjxl writes metadata by default
            try:
                kind, content = content[:4], bytes(brotli_decode(content[4:], out=_MAX_BOX_BYTES))
            except BrotliError:  # corrupt metadata does not affect the pixels
                continue
        if kind == b"Exif":
            yield "exif", content[4 + int.from_bytes(content[:4]) :]
        elif kind == b"xml ":
            yield "xmp", content
