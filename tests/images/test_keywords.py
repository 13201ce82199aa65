import json
import shutil
import struct
import subprocess

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from hashlens.images import is_own_sidecar, read_keyword_paths, write_sidecar
from tests.images.scenes import draw_scene, encode_image

XMP = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:dk="http://www.digikam.org/ns/1.0/"
  xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" crs:Tint="+7">
<dc:creator><rdf:Seq><rdf:li>Ana</rdf:li></rdf:Seq></dc:creator>
<dc:subject><rdf:Bag><rdf:li>Dog</rdf:li><rdf:li>AC/DC</rdf:li><rdf:li/>
<rdf:li>darktable</rdf:li><rdf:li>format</rdf:li><rdf:li>jpg</rdf:li></rdf:Bag></dc:subject>
<lr:hierarchicalSubject><rdf:Bag><rdf:li>Animals|Dog</rdf:li><rdf:li>darktable|format|jpg</rdf:li></rdf:Bag>
</lr:hierarchicalSubject>
<dk:TagsList><rdf:Seq><rdf:li>Places/Köln</rdf:li></rdf:Seq></dk:TagsList>
</rdf:Description></rdf:RDF></x:xmpmeta>
<?xpacket end="w"?>""".encode()
KEYWORDS = [("Animals", "Dog"), ("Places", "Köln"), ("AC/DC",)]


@pytest.fixture
def image(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode_image(draw_scene(), "JPEG"))
    return tmp_path / "a.jpg"


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_embedded_xmp(image, format):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    options = {"PNG": {"pnginfo": text}, "TIFF": {"tiffinfo": {700: XMP}}}.get(format, {"xmp": XMP})
    image.write_bytes(encode_image(draw_scene(), format, **options))
    assert read_keyword_paths(image) == KEYWORDS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("words", [["café"], ["café", "sea"]])
def test_iptc_is_read_despite_corrupt_xmp(image, encoding, words):
    records = b"".join(
        struct.pack(">3BH", 28, 2, 25, len(word.encode(encoding))) + word.encode(encoding) for word in words
    )
    block = b"Photoshop 3.0\08BIM\4\4\0\0" + struct.pack(">I", len(records)) + records
    segment = b"\xff\xed" + struct.pack(">H", len(block) + 2) + block
    image.write_bytes(encode_image(draw_scene(), "JPEG", extra=segment, xmp=b"<broken"))
    assert read_keyword_paths(image) == [(word,) for word in words]


def test_tags_from_windows_explorer(image):
    exif = Image.Exif()
    exif[ExifTags.Base.XPKeywords] = "Dog;Sea\0".encode("utf-16-le")
    image.write_bytes(encode_image(draw_scene(), "JPEG", exif=exif))
    assert read_keyword_paths(image) == [("Dog",), ("Sea",)]


@pytest.mark.parametrize("name", ["a.xmp", "a.jpg.xmp", "a.XMP", "a.CR2.xmp"])
def test_a_sidecar_is_read_even_if_the_image_is_not(image, name):
    image.write_bytes(b"not an image")
    image.with_name("a.CR2").touch()
    image.with_name(name).write_bytes(XMP)
    assert read_keyword_paths(image) == KEYWORDS


def test_corrupt_sidecars_and_entities_are_skipped(image):
    image.with_name("a.xmp").write_bytes(XMP[:400])
    with_entity = b'<!DOCTYPE x [<!ENTITY e "cat">]>' + XMP.partition(b"\n")[2].replace(b"Dog", b"&e;")
    image.with_name("a.jpg.xmp").write_bytes(with_entity)
    assert read_keyword_paths(image) == []


def format_sidecar(properties, toolkit="other"):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{toolkit}">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""
      xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/">{properties}
    </rdf:Description></rdf:RDF></x:xmpmeta>"""


def format_bag(name, *entries):
    return f"<{name}><rdf:Bag>{''.join(f'<rdf:li>{entry}</rdf:li>' for entry in entries)}</rdf:Bag></{name}>"


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (format_sidecar(format_bag("dc:subject", "dog, cat,1,000 islands")), ["dog", "cat", "1,000 islands"]),
        (format_sidecar("<dc:subject>dog, cat</dc:subject>"), ["dog", "cat"]),
        (format_sidecar("").replace('about=""', 'about="" dc:subject="dog,cat"'), ["dog", "cat"]),
        (format_sidecar(format_bag("dc:subject", "Smith, Jo", "cat")), ["Smith, Jo", "cat"]),
        (format_sidecar(format_bag("dc:subject", "Smith, Jo; cat")), ["Smith, Jo", "cat"]),
        (format_sidecar(format_bag("dc:subject", "a, b") + format_bag("lr:hierarchicalSubject", "a, b")), ["a, b"]),
        (format_sidecar(format_bag("dc:subject", "a, b"), toolkit="hashlens"), ["a, b"]),
    ],
    ids=["joined", "text", "attribute", "list", "semicolons", "hierarchical", "own"],
)
def test_commas_separate_keywords_only_in_a_field_with_one_entry(image, document, expected):
    image.with_name("a.xmp").write_text(document)
    assert read_keyword_paths(image) == [(keyword,) for keyword in expected]


def test_own_sidecar_round_trips_without_predictions_and_is_refreshed(tmp_path):
    sidecar, image = tmp_path / "new" / "a.xmp", tmp_path / "new" / "a.jpg"
    keywords = [("Animals", "Dog"), ("<b> & 犬's {0}",), ("=1+1",), ("Straße, NASA",)]
    write_sidecar(sidecar, keywords, {"kite": 0.9, "Dog": 0.7})
    assert read_keyword_paths(image) == keywords
    write_sidecar(sidecar, ["cat"])
    assert read_keyword_paths(image) == [("cat",)]
    write_sidecar(sidecar, [], {"kite": 0.9})
    assert read_keyword_paths(image) == []


def test_predictions_are_skipped_after_a_photo_manager_flattens_them(image):
    hierarchy = format_bag("lr:hierarchicalSubject", "hashlens predicted|kite", "hashlens predicted|dog", "dog")
    flat = format_bag("dc:subject", "hashlens predicted", "kite", "dog")
    image.with_name("a.xmp").write_text(format_sidecar(flat + hierarchy))
    assert read_keyword_paths(image) == [("dog",)]


@pytest.mark.parametrize(
    "document",
    [format_sidecar(format_bag("dc:subject", "dog")), format_sidecar("<dc:title/>", toolkit="hashlens"), "<broken"],
    ids=["foreign", "edited", "corrupt"],
)
def test_sidecar_of_another_program_is_not_overwritten(tmp_path, document):
    (sidecar := tmp_path / "a.xmp").write_text(document)
    with pytest.raises(FileExistsError, match="another program"):
        write_sidecar(sidecar, ["cat"])
    assert sidecar.read_text() == document


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_exiftool_reads_and_edits_the_sidecar(image):
    write_sidecar(sidecar := image.with_name("a.xmp"), [("Animals", "Dog"), "Köln"], {"kite": 0.9})
    (tags,) = json.loads(subprocess.check_output(["exiftool", "-json", "-struct", sidecar]))
    assert tags["Subject"] == ["Animals", "Dog", "Köln"]
    assert tags["HierarchicalSubject"] == ["Animals|Dog", "Köln", "hashlens predicted|kite"]
    assert tags["Predictions"] == [{"Label": "kite", "Probability": 0.9}]
    subprocess.run(["exiftool", "-quiet", "-overwrite_original", "-Subject+=cat", sidecar], check=True)
    assert not is_own_sidecar(sidecar)
    assert read_keyword_paths(image) == [("Animals", "Dog"), ("Köln",), ("cat",)]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_sidecar_is_read(image, encoding):
    image.with_suffix(".xmp").write_bytes(f"\ufeff{XMP.decode()}\n".encode(encoding))
    assert read_keyword_paths(image) == KEYWORDS


def test_iptc_keyword_has_no_trailing_nul(image):
    record = b"\x1c\x02\x19\0\4sea\0"
    segment = b"Photoshop 3.0\0008BIM\4\4\0\0" + struct.pack(">I", len(record)) + record + b"\0"
    content = image.read_bytes()
    image.write_bytes(content[:2] + b"\xff\xed" + struct.pack(">H", len(segment) + 2) + segment + content[2:])
    assert read_keyword_paths(image) == [("sea",)]


def test_keyword_that_xml_cannot_store_leaves_the_sidecar_intact(tmp_path):
    write_sidecar(tmp_path / "a.xmp", ["dog"])
    with pytest.raises(ValueError, match="XML cannot store"):
        write_sidecar(tmp_path / "a.xmp", ["dog\x1b"])
    assert is_own_sidecar(tmp_path / "a.xmp")
