"""A lab's picture under a real mouse and keyboard. For speed, a stub stands in for Jupyter."""

import pytest

from labkit.labs import float_bits, fragments, swizzle_solver, tile_access, workbench
from labkit.labs.benchmarks.browser import browser_problem, new_page
from labkit.viz.canvas.links import places_of

pytestmark = pytest.mark.skipif(bool(browser_problem()), reason=browser_problem() or "")

MOUNT = """async ([script, state]) => {
  const { default: widget } = await import(`data:text/javascript,${encodeURIComponent(script)}`);
  window.sent = [];
  const model = {
    get: (name) => state[name],
    send: (message) => window.sent.push(message),
    on: (_event, redraw) => (window.setValue = (value) => ((state.value = value), redraw())),
  };
  widget.render({ model, el: document.querySelector("main") });
}"""


@pytest.fixture(scope="module")
def page():
    with new_page() as page:
        page.set_default_timeout(30_000)
        yield page


def mount(page, lab):
    view = lab.prediction_view
    page.set_content(f"<style>{view._css}</style><main></main>")
    page.evaluate(MOUNT, [view._esm, {"value": view.value, "hint": view.hint}])
    return page.get_by_role("application")


def answer(page, lab):
    """Do what the kernel would with the presses so far."""
    for message in page.evaluate("window.sent.splice(0)"):
        lab.click(places_of(message["pressed"]))
    page.evaluate("(value) => window.setValue(value)", lab.prediction_view.value)


def marked(page, mark):
    """How many cells have the mark, in each grid that has any."""
    paths = page.locator(f"path.labkit-{mark}").all()
    return [path.get_attribute("d").count("M") for path in paths]


def test_a_click_lights_the_lane_the_bank_and_the_partner(page):
    lab = tile_access.lab()
    bar = mount(page, lab)
    page.locator('[data-shows^="element 3,5;"]').click()
    answer(page, lab)
    assert bar.inner_text() == (
        "(3,5): offset 101, lane 3. bank 5 lane 3 partner: bank 5, from byte 404: lane 3"
    )
    assert marked(page, "bank") == [16, 8]  # a column of the tile, and of the wavefronts
    assert marked(page, "thread") == [32, 1]
    assert marked(page, "partner") == [1, 1]


def test_a_vector_is_followed_to_its_bank_after_the_swizzle(page):
    bar = mount(page, swizzle_solver.lab())
    page.locator('[data-shows^="element 2,0..7;byte"]').click()
    assert "bank 0..3 lane 2 new bank 8..11" in bar.inner_text()
    assert marked(page, "partner") == [2]


def test_keys_flip_a_bit_and_the_focus_outlasts_the_redraw(page):
    lab = float_bits.lab()
    bar = mount(page, lab)
    assert "flip" in bar.get_attribute("aria-label")
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter", "ArrowRight", "Space"):
        page.keyboard.press(key)
        answer(page, lab)
    assert lab.prediction.code == 0x3C ^ 0x40 ^ 0x20
    assert bar.locator("[aria-live]").inner_text().startswith("bit 5, of the exponent, is 0")
    assert page.locator("path.labkit-cursor").is_visible()
    page.keyboard.press("Escape")
    assert page.locator(".labkit-mark").count() == 0


def test_keys_cross_from_one_picture_to_the_other(page):
    bar = mount(page, fragments.lab(operand="c"))
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert bar.inner_text().startswith("(1,2): thread 5")
    page.keyboard.press("PageDown")
    assert bar.inner_text().startswith("(1,2): got")
    assert marked(page, "thread") == [4, 4]


def test_a_section_that_does_not_change_stays_folded(page):
    lab = workbench.lab()
    mount(page, lab)
    page.get_by_text("Offsets", exact=True).click()
    lab.controls["read"].value = "columns"
    answer(page, lab)
    assert page.locator("details:not([open]) summary").all_inner_texts() == ["Offsets"]


@pytest.mark.parametrize(
    "text",
    [
        "first line\r\nsecond\n\tsA: smem_ptr[16b](0x400) o (_64,_64):(_64,$)\nlast",
        "x" * 150 + " (" + "_2," * 12 + "_2):(" + "_1," * 6 + "$" + ",_1" * 20 + ")",
        "\N{GRINNING FACE} \u5171\u6709 (64,64):(64,$)",
    ],
    ids=["lines", "long", "wide letters"],
)
def test_the_caret_is_under_the_mistake_where_lines_wrap(page, text):
    mount(page, workbench.lab(text=text))
    page.add_style_tag(content="main { width: 300px }")
    culprit, caret = page.locator("mark"), page.get_by_text("^", exact=True)
    above, below = culprit.bounding_box(), caret.bounding_box()
    assert culprit.inner_text() == "$"
    assert below["x"] == pytest.approx(above["x"], abs=1)
    assert 0 < below["y"] - above["y"] < 2 * above["height"]
