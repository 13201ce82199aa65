"""Annotating on the page: nothing is saved that the user did not intend."""

from playwright.sync_api import expect

from tests.albums import get_annotations
from tests.web.page.driver import Tab, get_values


def test_keyboard_annotation(tab, api):
    tab.open(api, "?in=dog")
    paths = tab.get_paths()
    tab.press_keys("Tab", "Enter", "ArrowRight", "Space", "ArrowDown", "Shift+Space")
    assert tab.get_selected_paths() == paths[1:7]
    tab.press_keys("Escape", "Shift+ArrowRight")
    tab.press_shortcut("y")  # with no label, it focuses the label input
    tab.page.keyboard.type("Pup")
    tab.press_keys("Enter", "y", "ArrowRight", "n", "n", "ArrowLeft")
    tab.press_shortcut("x")
    assert get_values(api.collection, "Pup") == {paths[6]: True, paths[7]: True, paths[8]: False}

    tab.press_keys("Enter")
    expect(tab["#viewer-details"]).to_contain_text(paths[9])
    expect(tab["#viewer-details .predicted li"].first).to_contain_text("dog")
    expect(tab["#viewer-image img"]).to_be_visible()
    tab.press_keys("y")
    expect(tab["#viewer-details"]).to_contain_text(paths[10])
    tab.press_keys("ArrowLeft")
    expect(tab["#viewer-details .tag.positive"]).to_have_text("Pup")


def test_typing_outside_an_input_never_annotates(tab, api):
    before = get_annotations(api.collection)
    tab.open(api, "?keyword=fox&not=cat&label=fox")
    tab.freeze_clock()
    focus_targets = {
        "tree": tab["#chips .exclude button.text"],
        "train": tab["#labels a[title^=fox]"],
        "rat": tab["#title"],
        "tiny": tab[".tile:nth-child(9) .frame"],
        "x-ray": tab[".tile:nth-child(10) .frame"],
        "any": tab[".tile:nth-child(11) .frame"],
    }
    for word, target in focus_targets.items():
        target.click(force=True)
        tab.page.keyboard.type(word)
        tab.wait_for_timers()
        expect(tab["#search-input"]).to_have_value(word)
        tab["#search-input"].clear()
        tab["#search-input"].blur()
    assert get_annotations(api.collection) == before


def test_repeated_no_to_the_rest_answers_one_page(tab, api):
    tab.open(api, "?label=owl")
    button = tab.get_button("No to the rest")
    tab.freeze_clock()
    button.click()
    tab.expect_toast("owl")
    first_page = get_values(api.collection, "owl")
    tab.wait_for_results()
    button.click()  # before the user can have checked the page
    tab.wait_for_timers()
    button.dispatch_event("click", {"detail": 2})  # the second click of a slow double click
    tab.wait_for_timers()
    assert get_values(api.collection, "owl") == first_page
    assert 0 < len(first_page) <= 15
    button.click()
    tab.wait_for_timers()
    assert len(get_values(api.collection, "owl")) > len(first_page)


def test_yes_to_the_rest_skips_selected_annotated_and_offscreen_tiles(tab, api):
    api.post("labels/answer", label="pup", no=["dog/1.png"])
    tab.open(api, "?in=dog&label=pup")
    paths = tab.get_paths()
    tab.get_tile(paths[0]).click()
    tab.press_shortcut("t")
    assert get_values(api.collection, "pup") == {path: index >= 2 for index, path in enumerate(paths[:10])}


def test_tabs_do_not_overwrite_or_undo_each_other(tab, context, api):
    other_tab = Tab(context.new_page())
    for current_tab in (tab, other_tab):
        current_tab.open(api, "?in=dog&label=owl")
    paths = tab.get_paths()
    other_tab.get_tile(paths[3]).click()
    other_tab.press_shortcut("y")
    tab.get_tile(paths[0]).click()
    tab.press_shortcut("r")
    assert get_values(api.collection, "owl") == {path: index in (0, 3) for index, path in enumerate(paths[:10])}

    other_tab.page.reload()
    other_tab.wait_for_results()
    other_tab.press_shortcut("z")
    expected = {path: index == 0 for index, path in enumerate(paths[:10]) if index != 3}
    assert get_values(api.collection, "owl") == expected
    other_tab.press_shortcut("z")
    other_tab.expect_toast("This tab has nothing to undo")
    assert get_values(api.collection, "owl") == expected


def test_undo_restores_recent_rate_and_label_name(tab, api):
    def edit_label(label, name, button):
        tab.page.get_by_label(f"Rename, merge or delete {label}").click()
        tab.page.get_by_label("Name", exact=True).fill(name)
        tab.page.get_by_role("button", name=button, exact=True).click()

    tab.open(api, "?in=dog&label=fox")
    counts = tab["#label-counts"].inner_text()
    tab.press_shortcut("r")
    expect(tab["#label-counts"]).not_to_have_text(counts)
    tab.press_shortcut("z")
    expect(tab["#label-counts"]).to_have_text(counts)

    tab.open(api, "?keyword=fox&label=fox")
    for name, button, title in [
        ("<b>Vixen</b>", "Rename", "<b>Vixen</b>"),
        ("DOG", "Merge", "dog"),
        ("x", "Delete label", "All images"),
    ]:
        edit_label("fox", name, button)
        tab.expect_title(title)
        assert "fox" not in api.collection.labels()
        tab.press_shortcut("z")
        tab.expect_title("fox")
        expect(tab["#label-input"]).to_have_value("fox")
        assert api.collection.labels()["fox"].yes == 6


def test_hide_annotated_applies_to_the_active_label_only(tab, api):
    api.post("labels/answer", label="owl", yes=["dog/10.png"], no=["dog/11.png"])
    all_paths = {f"dog/{index}.png" for index in range(20)}
    for terms in ("", f"&like={api.get_number('dog/12.png')}"):
        tab.open(api, f"?in=dog&label=owl&hide=annotated{terms}")
        assert all_paths - set(tab.get_paths()) == {"dog/10.png", "dog/11.png"}


def test_failed_write_keeps_the_selection(tab, api):
    tab.open(api, "?in=dog&label=owl")
    tab.page.route("**/api/labels/**", lambda route: route.abort())
    tab.get_tile("dog/1.png").click()
    tab.press_shortcut("y")
    tab.expect_toast("No connection")
    assert tab.get_selected_paths() == ["dog/1.png"]
    expect(tab.get_tile("dog/1.png")).to_have_attribute("data-annotation", "")
