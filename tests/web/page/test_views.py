"""The views other than search, and the audit."""

import io
import zipfile

from PIL import Image
from playwright.sync_api import expect

from tests.albums import make_image_bytes, write_file
from tests.images.scenes import draw_photo
from tests.web.page.driver import Tab, get_values


def encode_image(image, file_format, **options):
    image.save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def test_keep_is_stored_for_other_browsers(tab, browser, api):
    api.post("labels/answer", label="dog", yes=["fox/15.png"])
    tab.open(api, "?view=doubts")
    tile = tab.get_tile("fox/15.png")
    tile.get_by_role("button", name="Change to no").click()
    tile.get_by_role("button", name="Change back").click()
    expect(tile).to_have_attribute("data-annotation", "positive")
    tile.get_by_role("button", name="Keep").click()
    expect(tile).to_be_hidden()
    assert api.collection.item("fox/15.png").labels == ["dog"]
    with browser.new_context() as other_context:
        (other_tab := Tab(other_context.new_page())).open(api, "?view=doubts")
        assert "fox/15.png" not in other_tab.get_paths()
    tab.press_shortcut("z")
    expect(tile).to_be_visible()


def test_annotation_held_after_an_uncertain_edit_can_be_kept(tab, api):
    path = api.collection.image_directory / "flat.png"
    for color in ("gray", "silver"):  # flat images have no detail to match
        write_file(path, encode_image(Image.new("RGB", (200, 200), color), "PNG"))
        api.collection.update()
        if color == "gray":
            api.collection.label(["flat.png"], "wall")
    tab.open(api, "?view=doubts")
    expect(tab["#held-count"]).to_have_text("1")
    expect(tab.get_tile("flat.png")).to_contain_text("file changed")
    assert get_values(api.collection, "wall") == {}
    tab.get_tile("flat.png").get_by_role("button", name="Keep").click()
    expect(tab["#held-count"]).to_be_empty()
    assert get_values(api.collection, "wall") == {"flat.png": True}


def test_duplicates_rank_by_pixels_and_compare_directories(tab, api):
    photo = draw_photo(0)
    small_photo = photo.resize((photo.width // 2, photo.height // 2))
    directory = api.collection.image_directory
    write_file(directory / "dog/original.jpg", encode_image(photo, "JPEG", quality=60))
    write_file(directory / "fox/small.bmp", encode_image(small_photo, "BMP"))
    write_file(directory / "cat/copy.png", make_image_bytes(0, 3))
    assert (directory / "dog/original.jpg").stat().st_size < (directory / "fox/small.bmp").stat().st_size
    api.collection.update()
    tab.open(api, "?view=duplicates")
    assert "cat/copy.png" in tab.get_paths()
    tab.page.get_by_label("First directory").fill("dog")
    tab.enter_text("[aria-label='Second directory']", "fox")
    tab.expect_title("Duplicates between dog and fox")
    assert tab.get_paths() == ["dog/original.jpg", "fox/small.bmp"]
    expect(tab.get_tile("dog/original.jpg")).to_contain_text(f"{photo.width} × {photo.height}")
    tab.get_button("Select all but the largest").click()
    tab.press_shortcut("e")
    with tab.page.expect_download() as download:
        tab.get_button("Zip of the files").click()
    assert zipfile.ZipFile(download.value.path()).namelist() == ["fox/small.bmp"]


def test_suggestions_are_annotated_by_page(tab, api):
    tab.open(api, "?label=cat")
    tab.click_link("Label next")
    tab.expect_title("Which of these show “cat”?")
    paths = tab.get_paths()
    tab.get_tile(paths[0]).click()
    tab.get_tile(paths[2]).click(modifiers=["Shift"])
    tab.press_shortcut("r")
    assert [get_values(api.collection, "cat")[path] for path in paths[:5]] == [True, True, True, False, False]
    assert not set(tab.get_paths()) & set(paths[:5])


def test_audit_is_answered_in_order_and_resumes(tab, api):
    def answer_item(position):
        expect(tab["#audit-position"]).to_have_text(f"{position + 1} of {len(sample)}")
        expect(tab["#audit"]).to_have_attribute("aria-busy", "false")
        tab.page.clock.run_for(250)
        tab.press_keys("y" if sample[position].startswith("dog") else "n")

    api.post("labels/answer", label="dog", yes=[f"dog/{index}.png" for index in range(6, 16)])
    api.post(
        "labels/answer", label="dog", no=[f"{name}/{index}.png" for name in ("cat", "fox") for index in range(6, 19)]
    )
    tab.open(api, "?keyword=dog&label=dog")
    expect(tab["#progress"]).to_contain_text("No audit yet")
    tab.get_button("Audit").click()
    expect(tab["#audit-image img"]).to_be_visible()
    sample = [item.path for item in api.collection.pending_audit("dog")]
    assert "%" not in tab["#audit"].inner_text()
    for position in range(3):
        answer_item(position)
    expect(tab["#audit-position"]).to_have_text(f"4 of {len(sample)}")
    expect(tab["#audit"]).to_have_attribute("aria-busy", "false")
    tab.press_keys("z")
    expect(tab["#audit-position"]).to_have_text(f"3 of {len(sample)}")
    assert [path for path in sample if path in get_values(api.collection, "dog")] == sample[:2]

    tab.page.reload()
    tab.get_button("Continue the audit").click()
    for position in range(2, len(sample)):
        answer_item(position)
    tab.expect_toast("complete")
    assert get_values(api.collection, "dog").items() >= {path: path.startswith("dog") for path in sample}.items()
    expect(tab["#progress .statistic b"].first).to_have_text("20")
    expect(tab["#progress"]).to_contain_text("not worth")
