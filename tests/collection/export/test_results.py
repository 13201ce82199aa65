"""Search results as copies, contact sheets and notebook output."""

import base64
import io
import pickle
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from PIL import Image

from hashlens.collection.export.notebook import HitList
from tests.albums import write_file


def test_copies_overwrite_nothing(collection, tmp_path):
    write_file(tmp_path / "out/0.png", b"existing")
    items = [collection.item("cat/0.png"), collection.item("dog/0.png")]
    assert [collection.copy_to(items, tmp_path / "out") for _ in range(2)] == [2, 0]
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == {
        "0.png": b"existing",
        "0 (2).png": collection.file(items[0]).read_bytes(),
        "0 (3).png": collection.file(items[1]).read_bytes(),
    }


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_sheet_overwrites_only_a_sheet(collection, tmp_path, name):
    sizes = []
    for k in (3, 12):
        collection.draw_sheet(collection.search(["cat/0.png"], k=k), tmp_path / name)
        with Image.open(tmp_path / name) as sheet:
            sizes.append(sheet.size)
    assert sizes[0] < sizes[1]
    with pytest.raises(FileExistsError, match="not an earlier sheet"):
        collection.draw_sheet([], tmp_path / "album/cat/0.png")


def test_hits_display_as_thumbnails_with_escaped_text(collection):
    collection.label(["cat/0.png"], "<script>x</script>")
    first, second = collection.search(["cat/0.png"], k=2)
    hits = [replace(first, box=(0.1, 0.2, 0.5, 1)), replace(second, path='"><b>\udce9.png', content=b"missing")]
    hits = HitList(hits, collection._store, collection.image_directory)
    elements, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(hits[:2]._repr_html_())
    assert {tag for tag, _ in elements} == {"div", "figure", "img", "figcaption", "br", "p"}
    assert "<script>x</script>" in "".join(texts)
    assert '"><b>\\xe9.png' in texts
    (source,) = (attributes["src"] for tag, attributes in elements if tag == "img")
    assert Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).size == (32, 32)
    assert any(attributes.get("style", "").endswith("inset: 20.0% 50.0% 0% 10.0%") for _, attributes in elements)
    assert pickle.loads(pickle.dumps(hits)) == hits
