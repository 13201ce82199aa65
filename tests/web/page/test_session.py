"""The token, history, changes by other processes, outages, and the phone layout."""

import re

from playwright.sync_api import expect

from hashlens import Collection
from tests.albums import make_image_bytes, write_file
from tests.web.page.driver import Tab
from tests.web.servers import SPECIAL_PATHS, run_server


def test_link_opens_the_page_and_token_reaches_no_url_or_cookie(tab, context, api):
    urls = []
    context.on("request", lambda request: urls.append(request.url.split("#")[0].removeprefix("blob:")))
    tab.page.goto(api.server.url)
    tab.page.get_by_label("Token or link").fill("wrong")
    tab.press_keys("Enter")
    expect(tab["#token-error"]).to_be_visible()
    expect(tab[".tile"]).to_have_count(0)
    tab.page.goto(api.server.link)
    assert len(tab.get_paths()) == 62
    expect(tab[".tile img.loaded"].first).to_be_visible()
    assert api.server.token not in "".join([tab.page.url, *urls])
    assert all(url.startswith(api.server.url) for url in urls)
    assert context.cookies() == []  # a browser would send one to every port of the host


def test_new_state_is_offered_after_indexing(tab, api):
    tab.open(api)
    write_file(api.collection.image_directory / "ant/new.png", make_image_bytes(3, 0))
    with Collection.open(api.collection.image_directory) as other_collection:
        other_collection.update()
    tab.page.clock.run_for(5000)
    expect(tab["#directories"]).to_contain_text("ant")
    assert "ant/new.png" not in tab.get_paths()
    tab.get_button("The collection has changed").click()
    expect(tab.get_tile("ant/new.png")).to_be_visible()
    expect(tab["#reload"]).to_be_hidden()


def test_back_closes_the_viewer_and_outage_is_not_a_missing_file(tab, album):
    with run_server(Collection.open(album)) as api:
        tab.open(api, "?in=dog")
        tab.search_for("dog")
        tab.expect_title("dog")
        url, paths = tab.page.url, tab.get_paths()
        tab.get_tile(paths[0]).dblclick()
        expect(tab["#viewer-image img"]).to_be_visible()
        tab.page.go_back()
        expect(tab["#viewer"]).to_be_hidden()
        assert (tab.page.url, tab.get_paths()) == (url, paths)

        (album / paths[3]).unlink()
        tab.get_tile(paths[3]).dblclick()
        expect(tab["#viewer-image"]).to_contain_text("file is missing")
        tab.press_keys("Escape")
    tab.get_tile(paths[7]).dblclick()
    expect(tab["#viewer-image"]).to_contain_text("No connection")
    tab.press_keys("Escape")
    tab.page.go_back()  # one step, since the viewer is closed
    expect(tab.page).to_have_url(re.compile(r"/\?in=dog$"))


def test_phone_layout(browser, api):
    options = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}
    with browser.new_context(**options, reduced_motion="reduce") as context:
        (tab := Tab(context.new_page())).open(api)
        tab["#menu"].tap()
        assert tab.page.evaluate("document.elementsFromPoint(300, 300).some((node) => node.matches('.tile'))")
        tab.page.touchscreen.tap(300, 300)
        expect(tab["#sidebar"]).to_be_hidden()
        assert tab.get_selected_paths() == []

        tab["#menu"].tap()
        tab.click_link("caf\\xe9")
        tab.page.reload()
        assert tab.get_paths() == SPECIAL_PATHS
        tab.search_for("cat")
        tab.expect_title("cat")
        tab.wait_for_results()
        expect(tab["#progress"]).to_be_visible()
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360
        tab.get_tile(SPECIAL_PATHS[0]).get_by_label("Large view").tap()
        expect(tab["#viewer-details h2"]).to_have_text(SPECIAL_PATHS[0].split("/")[1])
