from pathlib import Path

import pytest

from hashlens.collection.storage.path_matching import match_paths

ROOT = Path("/home/ana/photos")
CATALOG_PATHS = [
    *("a/b.jpg", "a/twin.jpg", "c/twin.jpg", "top.jpg", "c/top.jpg", "photos/top.jpg", "c/Case.jpg", "c/case.jpg"),
    *("cafe\u0301/é.jpg", "back\\slash.jpg", "ni\udcf1o.jpg"),
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *((form, "a/b.jpg") for form in (".\\a\\b.jpg", "./a/b.jpg", "a//b.jpg", "b.jpg", "A/B.JPG", "B.jpg")),
        *((form, "a/b.jpg") for form in ("/home/ana/photos/a/b.jpg", "photos/a/b.jpg", "D:\\Old\\Photos\\a\\b.jpg")),
        ("/home/ana/photos/top.jpg", "top.jpg"),
        ("café/e\u0301.jpg", "cafe\u0301/é.jpg"),
        *((form, "a/b.jpg") for form in ("b", "B", "a/b", "/home/ana/photos/a/b")),
        ("niño.jpg", "ni\udcf1o.jpg"),
    ],
)
def test_path_spellings_match(query, expected):
    assert match_paths([query], iter(CATALOG_PATHS), ROOT) == {query: expected}


@pytest.mark.parametrize("root", [ROOT, None])
def test_catalog_paths_match_themselves(root):
    assert match_paths(CATALOG_PATHS, CATALOG_PATHS, root) == {path: path for path in CATALOG_PATHS}


def test_missing_path_does_not_match_by_file_name():
    assert (
        match_paths(
            ["gone.jpg", "b.png", "c/b", "c/b.jpg", "./b.jpg", "/elsewhere/a/b.jpg", "../top.jpg", ""],
            CATALOG_PATHS,
            ROOT,
        )
        == {}
    )


@pytest.mark.parametrize("name", ["twin.jpg", "twin"])
def test_ambiguous_name_lists_both_paths(name):
    with pytest.raises(ValueError, match=r"'a/twin\.jpg' or 'c/twin\.jpg'"):
        match_paths([name], CATALOG_PATHS, ROOT)


def test_ids_match_exactly():
    assert match_paths(["sku", "7", "x/7"], ["SKU", "shop/7", "x/7"], None) == {"x/7": "x/7"}


def test_root_may_be_a_symbolic_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    query = [str(tmp_path / name / "a/b.jpg") for name in ("link", "real")]
    assert match_paths(query, CATALOG_PATHS, tmp_path / "link") == dict.fromkeys(query, "a/b.jpg")
