"""The pages in German, whose words are the longest."""

from pprint import pformat

import pytest
from django.test import Client

from project.demo import people
from tests.translation import scenes

pytestmark = pytest.mark.slow

# Wide tables, diagrams and code scroll by design, and Django's own lists hang over by 20 pixels.
OVERFLOWING = """() => {
  document.querySelectorAll("main details, #content details").forEach((one) => (one.open = true));
  const byDesign = `.unseen, .orchestra-unseen, .orchestra-canvas, svg, pre, input, textarea,
    #content-main:has(#changelist), .orchestra-panel:has(table), .orchestra-sheet`;
  const parts = document.querySelectorAll("html, body > header *, main *, #content *");
  const tooWide = [...parts].filter(
    (one) => one.clientWidth && one.scrollWidth > one.clientWidth + 1 && !one.closest(byDesign));
  const ruler = new OffscreenCanvas(1, 1).getContext("2d"), arrow = 24;
  const cutOff = [...document.querySelectorAll(".filters select")].filter((one) => {
    ruler.font = getComputedStyle(one).font;
    return ruler.measureText(one.selectedOptions[0].text).width + arrow > one.clientWidth;
  });
  const broken = [...document.querySelectorAll(".orchestra-menu b")].filter((one) => {
    ruler.font = getComputedStyle(one).font;
    const widths = one.innerText.split(" ").map((word) => ruler.measureText(word).width);
    return Math.max(...widths) > one.clientWidth + 1;
  });
  return [...tooWide, ...cutOff, ...broken].map((one) => one.outerHTML.slice(0, 80));
}"""


def test_no_german_page_overflows_on_a_desk_or_a_phone(visit, settings):
    settings.LANGUAGE_CODE = "de"
    operator, client = people.get("operator"), Client()
    client.force_login(operator)
    urls = scenes.pages_of_an_instance(client, operator) + scenes.pages_of_a_design(operator)
    page = visit("operator", "/inbox/")
    assert page.get_by_role("heading", name="Meine Aufgaben").is_visible()
    found = {}
    for url in urls:
        page.goto(url)
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            if parts := page.evaluate(OVERFLOWING):
                found[url, width] = parts
    assert not found, pformat(found, width=200)
