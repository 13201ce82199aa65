"""Writing keywords and predicted labels to XMP sidecar files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml.ElementTree import fromstring

from hashlens.files import write_atomically

KeywordPath = tuple[str, ...]  # the levels of a hierarchical keyword, from the root

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "hashlens": "urn:hashlens:xmp:1/",
}
PREDICTED_ROOT = "hashlens predicted"
MAX_SIDECAR_BYTES = 2**24

_TOOLKIT = "hashlens"
_INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_OWN_NAMES = frozenset(
    f"{{{NAMESPACES[prefix]}}}{name}"
    for prefix, names in {
        "x": ("xmpmeta", "xmptk"),
        "rdf": ("RDF", "Description", "about", "Bag", "li", "parseType"),
        "dc": ("subject",),
        "lr": ("hierarchicalSubject",),
        "hashlens": ("Predictions", "Label", "Probability"),
    }.items()
    for name in names
)


def write_sidecar(
    path: Path, keywords: Iterable[str | KeywordPath], predictions: Mapping[str, float] | None = None
) -> None:
    """Write `keywords`, and `predictions` (probability by label), to the XMP file at `path`, atomically.

    Photo managers show a prediction as a keyword under "hashlens predicted", which `read_keyword_paths` skips.
    Raises `FileExistsError` if another program wrote or edited the file, since it may hold an editor's settings,
    and `ValueError` if a keyword has a character that XML cannot store.
    """
    if path.exists() and not is_own_sidecar(path):
        raise FileExistsError(f"{path} was written or edited by another program, so it is not overwritten.")
    predictions = predictions or {}
    paths = [(keyword,) if isinstance(keyword, str) else keyword for keyword in keywords]
    hierarchy = [*paths, *((PREDICTED_ROOT, label) for label in predictions)]
    for levels in hierarchy:
        if any(map(_INVALID_XML_CHARACTER.search, levels)):
            raise ValueError(f"{path} is not written: XML cannot store a character of keyword {'|'.join(levels)!r}.")

    root = Element("x:xmpmeta", {f"xmlns:{prefix}": uri for prefix, uri in NAMESPACES.items()} | {"x:xmptk": _TOOLKIT})
    description = SubElement(SubElement(root, "rdf:RDF"), "rdf:Description", {"rdf:about": ""})
    for name, values in {
        "dc:subject": [level for levels in paths for level in levels],
        "lr:hierarchicalSubject": ["|".join(levels) for levels in hierarchy],
    }.items():
        bag = SubElement(SubElement(description, name), "rdf:Bag")
        for value in dict.fromkeys(values):
            SubElement(bag, "rdf:li").text = value
    if predictions:
        bag = SubElement(SubElement(description, "hashlens:Predictions"), "rdf:Bag")
        for label, probability in predictions.items():
            prediction = SubElement(bag, "rdf:li", {"rdf:parseType": "Resource"})
            SubElement(prediction, "hashlens:Label").text = label
            SubElement(prediction, "hashlens:Probability").text = f"{probability:.4f}"
    indent(root, " ")
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as file:
        file.write(tostring(root, "utf-8") + b"\n")


def is_own_sidecar(path: Path) -> bool:
    """Return whether `path` is a sidecar that hashlens wrote, and that no other program has edited since."""
    try:
        return path.stat().st_size <= MAX_SIDECAR_BYTES and is_own_document(fromstring(path.read_bytes()))
    except (OSError, ParseError, ValueError, LookupError):
        return False


def is_own_document(root: Element) -> bool:
    """Return whether an XMP document names hashlens as its toolkit, and has only the properties that it writes."""
    names = {name for element in root.iter() for name in (element.tag, *element.attrib)}
    return root.get(f"{{{NAMESPACES['x']}}}xmptk") == _TOOLKIT and names <= _OWN_NAMES
