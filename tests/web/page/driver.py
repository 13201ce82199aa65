"""A page object for the Chromium tests."""

from playwright.sync_api import expect

from tests.web.servers import SPECIAL_PATHS, wait_until

DISPLAYED_SPECIAL_PATHS = ["caf\\xe9/<img src=x onerror=alert(1)>.png", "caf\\xe9/two\\nlines #1 100% 猫.png"]
PATHS_BY_TITLE = dict(zip(DISPLAYED_SPECIAL_PATHS, SPECIAL_PATHS, strict=True))
TITLES_BY_PATH = dict(zip(SPECIAL_PATHS, DISPLAYED_SPECIAL_PATHS, strict=True))
UNHIDDEN_TILES = ".tile:not([hidden])"
ARE_VISIBLE_IMAGES_LOADED = """(images) => images.every((image) => {
    const { top, bottom } = image.getBoundingClientRect();
    return image.classList.contains("loaded") || bottom < 0 || top > innerHeight;
})"""


class Tab:
    def __init__(self, page):
        self.page = page

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open(self, api, query_string=""):
        self.page.goto(f"{api.server.url}/{query_string}#token={api.server.token}")
        self.wait_for_results()

    def wait_for_results(self):
        expect(self["#results"]).to_have_attribute("aria-busy", "false")
        wait_until(lambda: self[f"{UNHIDDEN_TILES} img"].evaluate_all(ARE_VISIBLE_IMAGES_LOADED))

    def get_paths(self, selector=UNHIDDEN_TILES):
        self.wait_for_results()
        titles = self[f"{selector} .thumbnail"].evaluate_all("(thumbnails) => thumbnails.map(({ title }) => title)")
        return [PATHS_BY_TITLE.get(title, title) for title in titles]

    def get_selected_paths(self):
        return self.get_paths(".tile[aria-selected=true]")

    def get_tile(self, path):
        return self.page.locator(".tile", has=self.page.get_by_title(TITLES_BY_PATH.get(path, path), exact=True))

    def get_button(self, name):
        return self.page.get_by_role("button", name=name)

    def click_link(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def enter_text(self, selector, text):
        self[selector].focus()
        self.page.keyboard.type(text)
        self.press_keys("Enter")

    def search_for(self, text):
        self.enter_text("#search-input", text)

    def expect_toast(self, text):
        expect(self["#toast"]).to_contain_text(text)

    def expect_title(self, text):
        expect(self["#title"]).to_have_text(text)

    def wait_for_timers(self):
        """Run the page's pending timeouts, such as that of a held shortcut, and wait for the writes that they queue."""
        self.page.clock.run_for(1000)
        self.page.evaluate("import('/static/changes.js').then(({ enqueueWrite }) => enqueueWrite(() => {}))")

    def press_shortcut(self, key):
        """Press a letter with no other letter after it, which makes it a shortcut and not the start of a word."""
        self.press_keys(key)
        self.wait_for_timers()

    def freeze_clock(self):
        """Stop the page's time, so that consecutive actions count as immediate however slow the machine is."""
        self.page.clock.pause_at(self.page.evaluate("Date.now()") / 1000 + 30)

    def drag_box(self, box):
        image = self["#viewer-image .regions"].bounding_box()
        side = min(image["width"], image["height"])  # the test images are square
        left, top = image["x"] + (image["width"] - side) / 2, image["y"] + (image["height"] - side) / 2
        self.page.mouse.move(left + box[0] * side, top + box[1] * side)
        self.page.mouse.down()
        self.page.mouse.move(left + box[2] * side, top + box[3] * side)
        self.page.mouse.up()


def get_values(collection, label):
    """Return the annotated value of `label` by path."""
    items = collection.browse(10**4)
    return {item.path: label in item.labels for item in items if label in item.labels + item.without}
