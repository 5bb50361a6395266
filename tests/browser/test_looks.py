"""What the console looks like. CI runs this file under each admin theme too."""

import pytest
from playwright.sync_api import expect

from orchestra import engine
from orchestra.models import Incident
from tests.helpers import failing

pytestmark = pytest.mark.slow

# The contrast, as WCAG defines it, between a colour of an element and what lies behind it.
# A canvas does the blending, since a computed colour may be translucent and in any colour space.
CONTRAST = """(element, [property, behind]) => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const paint = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const layers = [];
  for (let one = element; one; one = one.parentElement) {
    layers.unshift(getComputedStyle(one).backgroundColor);
  }
  if (behind) layers.push(getComputedStyle(element.closest(".node").querySelector(behind)).fill);
  const back = ["white", ...layers].map(paint).at(-1);
  const front = paint(getComputedStyle(element)[property].replace("none", "transparent"));
  return Math.max(back, front) / Math.min(back, front);
}"""
READABLE = 4.5


def contrast(element, css_property="color", behind=None):
    return element.evaluate(CONTRAST, [css_property, behind])


def assert_can_be_seen(field):
    assert field.evaluate("field => parseFloat(getComputedStyle(field).borderTopWidth)") >= 1
    assert contrast(field, "borderTopColor") > 1.2
    assert contrast(field) >= READABLE


def test_diagrams_fields_and_buttons_can_be_seen_in_light_and_dark(visit, flow):
    flow.begin.then(failing(flow, "fails"))
    flow.begin.then(flow.wait("waits")).then(flow.wait("later"))
    instance = engine.start(flow)
    incident = Incident.objects.get()
    page = visit("operator", "/admin/orchestra/")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.goto(f"/admin/orchestra/instance/{instance.pk}/change/")
        canvas = page.locator(".orchestra-canvas")
        expect(canvas).to_be_visible()
        # Without this, a theme that stayed light would pass twice.
        assert (contrast(canvas, "floodColor") < 2) == (scheme == "dark")  # The flood is black.
        for node in ("waits", "fails", "later"):
            drawn = page.locator(f"[data-node={node}]")
            assert contrast(drawn.locator(".shape"), "fill") < 1.5
            assert contrast(drawn.locator(".shape"), "stroke") >= 3
            assert contrast(drawn.locator("text:not(.count)").first, "fill", ".shape") >= READABLE
        expect(page.locator("[data-node=fails] .badge")).to_be_visible()
        assert contrast(canvas.locator("polyline").last, "stroke") >= 3
        for text in page.locator(".orchestra-status, .orchestra-buttons .button").all():
            assert contrast(text) >= READABLE, text.inner_text()

        page.goto(f"/admin/orchestra/incident/{incident.pk}/change/")
        page.get_by_role("link", name="Retry", exact=True).click()
        expect(page.get_by_role("heading", name="Retry")).to_have_count(1)
        assert_can_be_seen(page.get_by_label("Reason"))
        assert_can_be_seen(page.get_by_label("Variables"))
        button = page.get_by_role("button", name="Retry")
        assert contrast(button) >= READABLE
        assert button.evaluate("one => getComputedStyle(one).backgroundColor") != "rgba(0, 0, 0, 0)"

        page.goto("/admin/orchestra/instance/")
        assert contrast(page.get_by_role("link", name="Start a workflow")) >= READABLE

    page.goto("/admin/orchestra/resource/")  # It starts filtered, and must say so.
    expect(page.locator("#changelist-filter, #changelist-filters")).to_contain_text("Unreleased")
