"""Reading XMP, IPTC and EXIF keywords, embedded in an image or in its sidecar files."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from defusedxml.ElementTree import fromstring
from PIL import ExifTags, IptcImagePlugin
from PIL.ImageFile import ImageFile

from hashlens.images.file_names import select_images
from hashlens.images.formats import UnreadableImageError, open_source, read_header
from hashlens.images.sidecars import MAX_SIDECAR_BYTES, NAMESPACES, PREDICTED_ROOT, KeywordPath, is_own_document

_HIERARCHY_SEPARATORS = {
    f"{{{NAMESPACES['lr']}}}hierarchicalSubject": "|",
    "{http://www.digikam.org/ns/1.0/}TagsList": "/",
}
_SUBJECT = f"{{{NAMESPACES['dc']}}}subject"
_INTERNAL_ROOTS = ("darktable", "_Digikam_Internal_Tags_", PREDICTED_ROOT)
_IPTC_KEYWORDS = (2, 25)
_LIST_COMMA = re.compile(r"(?<!\d),|,(?!\d)")  # not the one in 1,000


class _Field(NamedTuple):
    """The entries of one keyword field. A flat field has no `hierarchy_separator`."""

    entries: list[str]
    hierarchy_separator: str | None = None


def read_keyword_paths(image: Path, sidecar_names: Iterable[str] | None = None) -> list[KeywordPath]:
    """Return the keywords of `image` and its sidecars: `Animals|Dog` gives `("Animals", "Dog")`.

    `sidecar_names` are those from `select_images`; without them the image's directory is listed. Predictions,
    application-internal tags and corrupt metadata are skipped.
    """
    if sidecar_names is None:
        sidecar_names = select_images({*os.listdir(image.parent), image.name}).images.get(image.name, ())
    fields: list[_Field] = []

    def collect_fields(read: Callable[[], Iterable[_Field]]) -> None:
        with suppress(Exception):  # parsers raise nearly every exception type on corrupt data
            fields.extend(read())

    with suppress(UnreadableImageError), open_source(image) as file:
        header = read_header(file)
        for read in (_read_embedded_xmp, _read_iptc, _read_windows_tags):
            collect_fields(partial(read, header))
    for name in sidecar_names:
        collect_fields(partial(_read_sidecar, image.with_name(name)))
    return _merge_fields(fields)


def _merge_fields(fields: list[_Field]) -> list[KeywordPath]:
    """Applications repeat each level of a hierarchical keyword in the flat fields, so those entries are dropped."""
    paths = [_split_levels(entry, separator) for entries, separator in fields if separator for entry in entries]
    repeated = {level for levels in paths for level in levels}
    for entries, separator in fields:
        if separator:
            continue
        if len(entries) == 1 and entries[0].strip() not in repeated and ";" not in entries[0]:
            entries = _LIST_COMMA.split(entries[0])  # in a list of several entries, a comma is part of its keyword
        keywords = (keyword.strip() for entry in entries for keyword in entry.split(";"))
        paths += [_split_levels(keyword, "|") for keyword in keywords if keyword not in repeated]
    return list(dict.fromkeys(levels for levels in paths if levels and levels[0] not in _INTERNAL_ROOTS))


def _split_levels(keyword: str, separator: str) -> KeywordPath:
    return tuple(filter(None, map(str.strip, keyword.split(separator))))


def _parse_xmp(packet: bytes) -> Iterator[_Field]:
    is_utf16 = packet.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # there, a NUL is half of a character
    document = fromstring(packet if is_utf16 else packet.strip(b"\0 \t\r\n"))
    subject_separator = "|" if is_own_document(document) else None  # hashlens never joins keywords with commas
    for name, separator in (_HIERARCHY_SEPARATORS | {_SUBJECT: subject_separator}).items():
        entries = [text for element in document.iter(name) for text in element.itertext() if text.strip()]
        entries += [element.attrib[name] for element in document.iterfind(f".//*[@{name}]")]
        yield _Field(entries, separator)
        if entries and subject_separator:
            return  # its own dc:subject repeats the hierarchy


def _read_sidecar(path: Path) -> Iterator[_Field]:
    if path.is_file() and path.stat().st_size <= MAX_SIDECAR_BYTES:
        yield from _parse_xmp(path.read_bytes())


def _read_embedded_xmp(header: ImageFile) -> Iterator[_Field]:
    if packet := header.info.get("xmp"):
        yield from _parse_xmp(packet.encode() if isinstance(packet, str) else packet)


def _read_iptc(header: ImageFile) -> Iterator[_Field]:
    values = (IptcImagePlugin.getiptcinfo(header) or {}).get(_IPTC_KEYWORDS) or []
    yield _Field([_decode_iptc_text(value) for value in ([values] if isinstance(values, bytes) else values)])


def _decode_iptc_text(value: bytes) -> str:
    """IPTC text is UTF-8 or Latin-1, and few applications declare the encoding."""
    value = value.rstrip(b"\0")  # some applications write C strings
    text = value.decode(errors="replace")
    return value.decode("cp1252", "replace") if "\ufffd" in text else text


def _read_windows_tags(header: ImageFile) -> Iterator[_Field]:
    if header.format != "PNG" and (tags := header.getexif().get(ExifTags.Base.XPKeywords)):  # PNG would be decoded
        yield _Field([bytes(tags).decode("utf-16-le").rstrip("\0")])
