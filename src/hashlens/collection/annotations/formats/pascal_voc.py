"""Pascal VOC: one XML file per image."""

from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, ParseError

from hashlens.collection.annotations.formats.builder import RecordBuilder, locate_errors
from hashlens.collection.annotations.formats.cells import parse_number
from hashlens.collection.annotations.formats.image_paths import make_sidecar_key
from hashlens.collection.annotations.formats.text import read_text


def read_pascal_voc(files: list[Path], root: Path, builder: RecordBuilder) -> None:
    for file in files:
        text = read_text(file)
        with locate_errors(file):
            _read_annotation(_parse_xml(text), file, root, builder)


def _parse_xml(text: str) -> Element:
    from defusedxml.ElementTree import fromstring

    try:
        element: Element = fromstring(text.lstrip())
    except ParseError as error:
        raise ValueError(f"Invalid XML ({error}).") from None
    if element.tag != "annotation":
        raise ValueError(f"Expected Pascal VOC's root element <annotation>, got <{element.tag}>.")
    return element


def _read_annotation(annotation: Element, file: Path, root: Path, builder: RecordBuilder) -> None:
    # <filename> is often stale after a rename, so the XML file's own name comes first, as in VOC's tools.
    declared = PureWindowsPath(annotation.findtext("filename", "").strip() or file.stem)  # accepts / and \
    directory = annotation.findtext("folder", "").strip() or "."
    declared_paths = declared.as_posix(), f"{directory}/{declared.name}", annotation.findtext("path", "").strip()
    image = make_sidecar_key(file, root, declared.name if declared.stem == file.stem else file.stem, *declared_paths)
    builder.add_complete_image(image)
    width, height = (_read_number(annotation, f"size/{name}", "0") for name in ("width", "height"))
    for element in annotation.findall("object"):
        label = element.findtext("name", "")
        if element.find("bndbox") is None:
            builder.add_label(image, label)
        else:
            corners = [_read_number(element, f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")]
            builder.add_box(image, label, corners, (width, height))


def _read_number(element: Element, path: str, default: str = "") -> float:
    with locate_errors(f"<{path}>"):
        return parse_number(element.findtext(path, "").strip() or default)
