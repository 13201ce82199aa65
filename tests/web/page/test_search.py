"""Searching on the page."""

import base64

import pytest
from playwright.sync_api import expect

from hashlens import Collection, Region
from hashlens.encoders import ENCODERS
from tests.albums import FAST_SETTINGS, get_paths, make_image_bytes, write_file
from tests.patch_encoder import PatchEncoder, write_scenes
from tests.web.page.driver import get_values
from tests.web.servers import create_vector_collection, run_server, wait_until

DISPATCH_FILE_EVENT = """([type, content]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.fromBase64(content)], "a.png"));
    const options = { bubbles: true, cancelable: true, dataTransfer: transfer, clipboardData: transfer };
    document.body.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
}"""


def test_query_is_stored_in_the_url(tab, api):
    tab.open(api)
    tab.search_for("fo")
    tab.search_for("not ca")
    tab.expect_title("fox · not cat")
    paths = tab.get_paths()
    assert tab.page.url.endswith("/?keyword=fox&not=cat&label=fox")
    assert paths == get_paths(api.collection.search(keywords=["fox"], exclude=["cat"], k=96))

    last_tile = tab.get_tile(paths[-1])
    last_tile.hover()
    scroll_position = tab.page.evaluate("scrollY")
    last_tile.get_by_label("More like this").click()
    tab.expect_title("More like this one")
    assert tab.get_paths()[0] == paths[-1]
    tab.page.go_back()
    tab.expect_title("fox · not cat")
    assert (tab.get_paths(), tab.page.evaluate("scrollY")) == (paths, scroll_position)

    tab.search_for("dgo")
    expect(tab["#results-footer"]).to_contain_text('"dog"')


def test_keywords_become_chips_with_count_and_cut_off(tab, api):
    tab.open(api)
    for texts in (["dog", "Fox"], ["dog fox"], ["dog, fox"], ["dog and fox"]):
        tab["#search-input"].focus()
        for text in texts:
            tab.page.keyboard.type(f"{text}\n")
        expect(tab["#chips .chip"]).to_have_text(["dog", "fox"])
        tab.press_keys("Backspace", "Backspace")
    expect(tab["#result-summary"]).to_have_text("62 images.")

    tab.search_for("dog or fox")
    hits = api.collection.search_all(any_keywords=["dog", "fox"])
    expect(tab["#result-summary"]).to_contain_text(f"{len(hits)} matches among 62 images")
    expect(tab[".cut-off"]).to_have_text("Below the 50% cut-off")
    assert set(tab.get_paths(".tile:has(~ .cut-off)")) == set(get_paths(hits))
    tab.page.get_by_label("Probability cut-off").select_option("0.9")
    match_count = len(api.collection.search_all(any_keywords=["dog", "fox"], min_probability=0.9))
    expect(tab["#result-summary"]).to_contain_text(f"{match_count} matches")
    tab["#hide-annotated"].check()  # the export must still include the annotated positives
    tab["#export"].click()
    expect(tab["#export-summary"]).to_contain_text(f"{match_count} images: all matches at 90%")


def test_search_by_picked_dropped_and_pasted_images(tab, api, tmp_path):
    tab.open(api)
    files = [write_file(tmp_path / "a.png", make_image_bytes(1, 9)), write_file(tmp_path / "notes.png", b"text")]
    tab["#file-input"].set_input_files(files)
    tab.expect_toast("notes.png: Cannot search by this file")
    tab.expect_title("More like this one")
    assert tab.get_paths()[0] == "dog/9.png"
    for count, event_type in enumerate(("drop", "paste"), 2):
        tab.page.evaluate(DISPATCH_FILE_EVENT, [event_type, base64.b64encode(make_image_bytes(2, count)).decode()])
        tab.expect_title(f"More like these {count}")


def test_filters_and_negative_examples(tab, api):
    tab.open(api, f"?like={api.get_number('cat/9.png')}")
    tab.click_link("dog")
    tab.page.get_by_label("Also search fox").click()
    expect(tab["#result-summary"]).to_contain_text("40 images in the filter")
    tab.get_tile(first_path := tab.get_paths()[0]).click()
    tab.press_shortcut("u")
    tab.expect_title("More like this one · unlike 1 example")
    like, unlike = ([api.collection.item(path)] for path in ("cat/9.png", first_path))
    assert tab.get_paths() == get_paths(api.collection.search(like, unlike=unlike, within=["dog", "fox"], k=96))

    tab.open(api)
    tab.get_button("Filter").click()
    tab.page.get_by_label("Captured from").fill("2020-06-01")
    tab.page.get_by_label("Captured before").fill("2022-01-01")
    tab.page.get_by_label("Megapixels").fill("0.002")
    tab.page.get_by_label("camera").fill("X100V")
    tab.get_button("Apply").click()
    expect(tab["#chips .chip"]).to_have_count(4)
    expect(tab["#result-summary"]).to_have_text("1 image in the filter.")
    assert tab.get_paths() == ["cat/19.png"]


def test_next_page_is_ranked_with_the_new_annotations(tab, api):
    api.post("labels/answer", label="owl", yes=["fox/10.png"])
    generation = api.collection.generation
    tab.open(api, "?keyword=owl&label=owl&hide=annotated")
    stale_paths = tab.get_paths()
    tab.press_shortcut("r")
    expected = get_paths(api.collection.search(keywords=["owl"], unjudged=True, k=96))
    assert tab.get_paths() == expected != stale_paths[-len(expected) :]
    assert api.collection.generation == generation


def test_words_probabilities_and_regions(tab, tmp_path, monkeypatch):
    monkeypatch.setitem(ENCODERS, "patches", PatchEncoder)
    write_scenes(tmp_path, count=20)
    collection = Collection.create(tmp_path, encoder="patches")
    collection.update()
    with run_server(collection) as api:
        tab.open(api)
        tab.search_for("kite")
        tab.expect_title("kite")
        hits = collection.search(keywords=["kite"])
        assert tab.get_paths() == get_paths(hits)
        assert not collection.labels()
        tile = tab.get_tile(hits[0].path)
        expect(tile.locator(".probability")).to_contain_text(f"{min(99, round(100 * hits[0].probability))}%")
        assert float(tile.locator("rect.match").get_attribute("x")) == pytest.approx(
            PatchEncoder.resolution * hits[0].box[0]
        )

        tile.dblclick()
        tab.drag_box(box := (0.25, 0.5, 0.75, 0.875))
        tab.get_button("Annotate as “kite”").click()
        wait_until(lambda: get_values(collection, "kite"))
        assert collection.item(hits[0].path).boxes["kite"] == [pytest.approx(box, abs=0.01)]

        tab.drag_box(box)
        with tab.page.expect_request("**/api/search") as request:
            tab.get_button("Search by this region").click()
        tab.expect_title("More like this region")
        assert (sent_box := request.value.post_data_json["like"][0]["box"]) == pytest.approx(box, abs=0.01)
        assert tab.get_paths() == get_paths(collection.search([Region(hits[0], sent_box)]))

        tab.press_keys("/", "Backspace")
        tab.search_for("kites")
        tab["#notes"].get_by_role("link", name="kite").click()
        tab.expect_title("kite")


def test_empty_collection_and_vector_collection(tab, tmp_path):
    with run_server(Collection.create(tmp_path / "empty", **FAST_SETTINGS)) as api:
        tab.open(api)
        expect(tab["#results-footer"]).to_contain_text("hashlens index")
    with run_server(create_vector_collection(tmp_path / "vectors", count=250)) as api:
        tab.open(api, "?like=5")
        expect(tab[".tile .placeholder"].first).to_have_text("id-4")
        expect(tab.page.get_by_label("Search by an image")).to_be_hidden()
        wait_until(lambda: tab.press_keys("End") or "250 items" in tab["#results-footer"].inner_text())
        assert len(paths := tab.get_paths()) == len(set(paths)) == 250
