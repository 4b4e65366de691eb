"""The HTML page, used in Chromium as a reader would use it."""

import os
import re
import shutil
import tempfile

import pytest

import minigraph as mg

webdriver = pytest.importorskip("selenium.webdriver")


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "window-size=1200,800"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")  # Chromium does not start as root with it.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in [*flags, f"user-data-dir={profile}"]:
            options.add_argument(f"--{flag}")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield browser


class Page:
    def __init__(self, browser):
        self.browser = browser

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def cards(self, selector=".node"):
        """The element of each card, by the text that can be seen on it."""
        return dict(
            self.browser.execute_script(
                """return [...document.querySelectorAll(arguments[0])].map(node => [
                    [...node.querySelectorAll("text")]
                        .filter(text => getComputedStyle(text).visibility === "visible")
                        .map(text => text.textContent.trim()).join(" "),
                    node])""",
                selector,
            )
        )

    def card(self, title):
        (found,) = [node for text, node in self.cards().items() if text.startswith(title + " ")]
        return found

    def arrows(self):
        return self.browser.execute_script(
            """return [...document.querySelectorAll(".edge path")]
                .filter(path => getComputedStyle(path).visibility === "visible").length"""
        )


@pytest.fixture
def opened(browser, tmp_path):
    def open_page(picture):
        path = tmp_path / "graph.html"
        if isinstance(picture, list):
            path.write_text(
                '<meta charset="utf-8">' + picture._repr_mimebundle_()["text/html"], "utf-8"
            )
        else:
            picture.save(path)
        browser.get(path.as_uri())
        return Page(browser)

    yield open_page
    # A script's error shows here, and so does any request, which the page's policy refuses.
    assert browser.get_log("browser") == []


@pytest.fixture
def line():
    x, w = mg.placeholder(mg.float32, [None]), mg.Variable(0.5)
    scaled = w * x
    loss = mg.reduce_sum(scaled * w)
    return mg.draw(mg.train.GradientDescentOptimizer(0.1).minimize(loss), {x: [1, 2, 3, 4, 5]})


def test_a_click_shows_a_cards_shape_values_and_line(opened, line):
    page = opened(line)
    assert not page["#details"].is_displayed()
    page.card("scaled").click()
    details = page["#details"].text
    assert "(5,), float32" in details
    assert "[0.5 1.  1.5 2.  2.5]" in details
    assert re.search(r"^test_page.py:\d+\n +scaled = w \* x$", details, re.MULTILINE)


def test_the_wheel_zooms_a_drag_pans_and_fit_undoes_both(opened, line):
    page = opened(line)
    card, actions = page.card("scaled"), webdriver.ActionChains(page.browser, duration=0)
    before = card.rect
    origin = webdriver.common.actions.wheel_input.ScrollOrigin.from_element(card)
    actions.scroll_from_origin(origin, 0, -200).pause(0.1).perform()
    zoomed = card.rect
    assert zoomed["width"] > 1.2 * before["width"]
    actions.click_and_hold(card).move_by_offset(60, 30).release().perform()
    moved = [card.rect[axis] - zoomed[axis] for axis in "xy"]
    assert moved == pytest.approx([60, 30], abs=2)
    assert not page["#details"].is_displayed()
    page["#fit"].click()
    assert card.rect == pytest.approx(before, abs=1)


def test_a_search_marks_cards_and_enter_goes_to_one(opened, line):
    page = opened(line)
    page["#search"].send_keys("LOSS" + webdriver.Keys.ENTER)
    assert page["#details dd"].text == "loss"
    card, canvas = page.card("loss").rect, page["#canvas"].rect
    assert card["x"] + card["width"] / 2 == pytest.approx(canvas["width"] / 2, abs=5)
    page["#search"].clear()
    page["#search"].send_keys("Descent")
    assert [*page.cards(".found")] == ["GradientDescent updates 1 variable"]
    assert page["#matches"].text == "1 found"


def test_the_step_slider_shows_what_the_slides_do(opened, line):
    from test_drawing import Seen

    page = opened(line)
    assert not page["#depth"].is_displayed()
    page["#step"].send_keys(webdriver.Keys.HOME)
    for slide in map(Seen, line.steps()):
        assert sorted(filter(None, page.cards())) == sorted(slide.cards)
        assert page.arrows() == len(slide.arrows)
        page["#step"].send_keys(webdriver.Keys.RIGHT)


def test_the_depth_slider_opens_and_closes_scopes(opened):
    x = mg.placeholder(mg.float32)
    with mg.name_scope("outer"), mg.name_scope("inner"):
        y = mg.sin(mg.cos(x))
    page = opened(mg.draw(y, depth=1))
    assert not page["#step"].is_displayed()
    for key, titles in [
        ("", "inner x"),
        (webdriver.Keys.END, "Cos x y"),
        (webdriver.Keys.HOME, "outer x"),
    ]:
        page["#depth"].send_keys(key)
        assert sorted(text.split()[0] for text in page.cards()) == titles.split()


@pytest.mark.parametrize(
    "name", ["</script><b id=made>", "<img id=made>\"'&lt;", "<!--<script>{{data}}"]
)
def test_a_name_stays_text(opened, name):
    w = mg.Variable(1.0, name=name)
    picture = mg.draw(mg.exp(w), {}, gradients=True)
    for shown in (picture, picture.steps()):
        page = opened(shown)
        if shown is not picture:
            page.browser.switch_to.frame(page["iframe"])
        page.card(name).click()
        assert page["#details dd"].text == name
        assert page.browser.find_elements("id", "made") == []


def test_a_notebook_shows_the_steps_from_the_first(opened, line):
    page = opened(line.steps())
    page.browser.switch_to.frame(page["iframe"])
    assert "loss = sum(mul_1) 3.75 ∂loss/∂loss" in page.cards()
    page["#step"].send_keys(webdriver.Keys.RIGHT)
    assert "loss = sum(mul_1) 3.75 ∂loss/∂loss = 1" in page.cards()
