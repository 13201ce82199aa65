import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import date

import numpy as np
import pytest
from PIL import Image

from hashlens import Collection
from tests.albums import FAST_SETTINGS, get_annotations, get_paths, make_image_bytes, write_file
from tests.web.servers import NON_UTF8_DIRECTORY, SPECIAL_PATHS, create_vector_collection, run_server


def test_search_matches_collection_search(api):
    like, unlike = ([api.collection.item(path)] for path in ("cat/9.png", "fox/9.png"))
    for arguments in [
        {"keywords": ["dog"], "exclude": ["fox"], "within": "dog", "unjudged": True},
        {"any_keywords": ["dog", "fox"], "within": ["dog", "fox"], "unjudged": "dog"},
        {"ignore_labels": True},
    ]:
        expected = api.collection.search(like, unlike=unlike, k=7, **arguments)
        for key in (api.get_number("cat/9.png"), "cat/9.png"):
            hits = api.post("search", like=[key], unlike=["fox/9.png"], k=7, **arguments)
            assert [hit["path"] for hit in hits] == get_paths(expected)
            assert [hit["score"] for hit in hits] == pytest.approx([hit.score for hit in expected], abs=1e-6)
            assert [hit["probability"] for hit in hits] == pytest.approx([hit.probability for hit in expected])


def test_filter_applies_to_search_browse_summary_and_export(api):
    assert api.get("attributes")["camera"] == ["X100V", "Pixel 9"]
    for item_filter, indexes in [
        ({"after": "2020-06-01", "before": "2022-01-01"}, [17, 18, 19]),
        ({"where": {"camera": "Pixel 9"}}, [17]),
        (
            {"where": {"camera": ["Pixel 9", "X100V"]}, "min_pixels": 64 * 64, "within": ["cat", "dog"]},
            [15, 16, 17, 19],
        ),
    ]:
        expected = [f"cat/{index}.png" for index in indexes]
        assert sorted(api.fetch_paths(like=["dog/9.png"], **item_filter)) == expected
        assert api.fetch_paths("browse", filter=item_filter) == expected
        assert api.post("search/summary", **item_filter)["item_count"] == len(expected)
        assert api.post("exports", **item_filter)["count"] == len(expected)
    details = api.get(f"items/{api.get_number('cat/19.png')}")
    assert (details["width"], details["camera"], details["capture_time"]) == (
        64,
        "X100V",
        f"{date(2020, 6, 1)}T00:00:00",
    )


def test_invalid_request_returns_one_line_error(api):
    for route, status, body, expected in [
        ("search", 400, {"keywords": ["dgo"]}, '"dog"'),
        ("search", 422, {"keyword": "dog"}, "keyword"),
        ("search", 422, {"keywords": ["dog"], "k": 10**6}, "body.k"),
        ("search", 422, {"vectors": [[float("nan")]]}, "finite"),
        ("search", 422, {"keywords": ["dog"], "after": "01/02/2024"}, "body.after"),
        ("search", 422, {"keywords": ["dog"], "after": 0}, "body.after"),
        ("search", 400, {"keywords": ["dog"], "where": {"lens": "50"}}, "lens"),
        ("search", 400, {"text": "a red boat"}, "siglip"),
        ("search", 400, {"like": [{"item": 1, "box": [0.5, 0, 0.2, 1]}]}, "left < right"),
        ("search", 422, {"like": [{"item": 1, "box": [0, 0, 1]}]}, "box"),
        ("exports", 400, {"items": [1], "within": "dog"}, "within"),
        ("vectors/add", 400, {"ids": ["x"], "vectors": [[0.5] * 64]}, "image"),
        ("vectors/search", 400, {"vectors": [[1.0]] * 101, "k": 10_000}, "at most 1,000,000"),
        ("labels/answer", 404, {"label": "owl", "yes": [1, 999]}, "999"),
    ]:
        assert expected in api.post(route, status, **body)["detail"], body
    assert "twice" in api.get("duplicates", 400, between="dog")["detail"]
    assert "owl" not in api.collection.labels()


def test_upload_finds_its_copy(api):
    upload_id = api.http.post("/api/uploads", content=make_image_bytes(2, 11, file_format="BMP")).json()["id"]
    assert api.fetch_paths(uploads=[upload_id], k=1) == ["fox/11.png"]
    assert Image.open(io.BytesIO(api.get(f"uploads/{upload_id}"))).format == "JPEG"
    assert "expired" in api.post("search", 404, uploads=["unknown"])["detail"]


def test_browse_paginates_and_preserves_special_paths(api):
    paths = []
    while page := api.fetch_paths("browse", n=7, after=paths[-1] if paths else ""):
        paths += page
    assert paths == get_paths(api.collection.browse(1000))
    assert api.post("folders") == [NON_UTF8_DIRECTORY, "cat", "dog", "fox"]
    assert api.fetch_paths("browse", within=NON_UTF8_DIRECTORY) == SPECIAL_PATHS
    assert sorted(api.fetch_paths(keywords=["cat"], within=NON_UTF8_DIRECTORY)) == SPECIAL_PATHS
    assert api.get(f"items/{api.get_number(SPECIAL_PATHS[1])}/file") == make_image_bytes(0, 101)


def test_every_change_can_be_undone(api):
    before = get_annotations(api.collection)
    changes = [
        api.post("labels/answer", label=" Owl ", yes=[{"item": "cat/7.png", "box": [0, 0, 1, 0.5]}], no=["cat/8.png"]),
        api.post("labels/withdraw", label="dog", items=["dog/0.png"]),
        api.post("labels/confirm", label="dog", items=["dog/1.png"]),
        api.post("labels/rename", label="owl", to="a/b"),
        api.post("labels/rename", label="fox", to="dog"),
        api.post("labels/delete", label="cat"),
    ]
    status = api.get("status")
    assert {name: count["yes"] for name, count in status["labels"].items()} == {"a/b": 1, "dog": 11}
    assert api.post("lookup", items=["cat/7.png"])[0]["boxes"] == {"a/b": [[0, 0, 1, 0.5]]}
    assert status["last_change"] == changes[-1]
    assert [api.post("labels/undo") for _ in changes] == changes[::-1]
    assert get_annotations(api.collection) == before


def test_predictions_suggestions_and_doubts(api):
    api.post("labels/answer", label="dog", yes=["fox/15.png"])
    assert next(iter(api.get(f"items/{api.get_number('cat/12.png')}")["predicted"])) == "cat"
    suggestions = api.get("suggestions", label="dog", n=5)
    assert [item["path"] for item in suggestions] == get_paths(api.collection.suggest(5, "dog"))
    doubt = api.get("doubts")[0]
    assert (doubt["item"]["path"], doubt["label"], doubt["present"]) == ("fox/15.png", "dog", True)


def test_audit_lists_pending_items_in_order_without_probabilities(api):
    assert api.get("audits") == {}
    sample = api.post("audits", label="dog", n=20)
    assert not {"probability", "score"} & sample[0].keys()
    api.post("labels/answer", label="dog", no=[item["number"] for item in sample[:5]])
    assert api.get("audits/pending", label="dog") == sample[5:]
    expected = {"pending_count": len(sample) - 5, "estimate": asdict(api.collection.estimate_recall("dog"))}
    assert api.get("audits") == api.get("audits", label="dog") == {"dog": expected}


def test_duplicates_follow_items_and_annotations(api):
    assert api.get("duplicates")["total"] == 0
    write_file(api.collection.image_directory / "fox/copy.png", make_image_bytes(1, 9))
    api.collection.update()
    assert [item["path"] for item in api.get("duplicates")["groups"][0]] == ["dog/9.png", "fox/copy.png"]
    api.post("labels/answer", label="owl", yes=["dog/9.png"])
    assert api.get("duplicates")["groups"][0][1]["labels"] == ["owl"]
    assert api.get("duplicates", between=["cat", "dog"])["total"] == 0


def test_thumbnail_converts_other_formats_to_jpeg(tmp_path):
    Image.new("RGB", (900, 600), "red").save(path := tmp_path / "a.tiff")
    collection = Collection.create(tmp_path, **FAST_SETTINGS)
    collection.update()
    with run_server(collection) as api:
        thumbnail = Image.open(io.BytesIO(api.get("items/1/thumbnail", side=600)))
        assert (thumbnail.format, thumbnail.size) == ("JPEG", (600, 400))
        path.unlink()
        assert "missing" in api.get("items/1/thumbnail", 404, side=600)["detail"]
        assert api.get("items/1")["bytes"] is None


def test_only_current_thumbnail_version_is_cacheable(api):
    item = api.post("browse", n=1)[0]
    url = f"/api/items/{item['number']}/thumbnail"
    assert "immutable" in api.http.get(url, params={"v": item["version"]}).headers["cache-control"]
    write_file(api.collection.image_directory / item["path"], make_image_bytes(1, 77))
    api.collection.update()
    assert "no-cache" in api.http.get(url, params={"v": item["version"]}).headers["cache-control"]


def test_vectors_are_added_searched_replaced_and_removed(tmp_path):
    first, second = [1, 2, 3, 4], [4, -3, 2, -1.5]
    with run_server(create_vector_collection(tmp_path)) as api:
        assert api.post("vectors/add", ids=["7", "new"], vectors=[first, second]) == {"items": 32}
        assert api.fetch_paths(vectors=[first], k=1) == api.fetch_paths(like=["7"], k=1) == ["7"]
        assert api.fetch_paths(like=[7], k=1) == ["id-6"]  # an integer is an item number, and a string is an id
        neighbors = api.post("vectors/search", vectors=[second, first], k=3)
        assert [ids[0] for ids in neighbors["ids"]] == ["new", "7"]
        np.testing.assert_allclose(neighbors["scores"], api.collection.search_vectors([second, first], 3).scores)

        assert "new" in api.post("vectors/add", 400, ids=["x", "new"], vectors=[first] * 2)["detail"]
        assert "4" in api.post("vectors/add", 400, ids=["x"], vectors=[[1, 2]])["detail"]
        assert api.post("vectors/add", ids=["new"], vectors=[first], replace=True) == {"items": 32}
        assert api.post("vectors/remove", ids=["7"]) == {"items": 31}
        assert api.post("vectors/search", vectors=[first], k=1)["ids"] == [["new"]]
        assert "no image files" in api.get("items/1/thumbnail", 400)["detail"]


def test_concurrent_clients_lose_no_annotation(api):
    def run_client(index):
        for number in range(1, 4):
            api.post("labels/answer", label=f"label {index}", yes=[number])
            assert number in [hit["number"] for hit in api.post("search", keywords=[f"label {index}"], k=3)]

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(run_client, range(16)))
    with Collection.open(api.collection.image_directory) as reopened:
        assert [reopened.labels()[f"label {index}"].yes for index in range(16)] == [3] * 16


def test_openapi_describes_every_route(api):
    paths = api.http.get("/openapi.json").json()["paths"]
    assert "/api/search" in paths
    assert all(operation["description"] for operations in paths.values() for operation in operations.values())
