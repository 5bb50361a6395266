import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.db import connections
from playwright.sync_api import sync_playwright

from project.demo import people
from tests.helpers import missing

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# An admin theme changes its colours from a script, a frame later, and may fade them in.
# A fade in a hidden part of the page never ends by itself.
COLOURS_HAVE_SETTLED = """async () => {
  await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
  const fades = () => document.getAnimations().filter((one) => one instanceof CSSTransition);
  for (let round = 0; round < 10 && fades().length; round++) fades().forEach((one) => one.finish());
}"""


def check_page(page, within=None):
    """Check that a page fits its window, and that axe-core finds nothing serious in any theme."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        page.evaluate(COLOURS_HAVE_SETTLED)
        found = Axe().run(page, context=within).response["violations"]
        serious = [
            (one["id"], one["nodes"][0]["html"])
            for one in found
            if one["impact"] in ("serious", "critical")
        ]
        assert serious == [], page.url


class Visitor:
    def __init__(self, browser, site):
        self.browser, self.site = browser, site

    def __call__(self, role, path, **options):
        """Log in as one of the demo's people, in a window of their own."""
        page = self.browser.new_context(base_url=self.site, **options).new_page()
        page.goto(path)
        page.fill("[name=username]", f"demo-{role}")
        page.fill("[name=password]", people.password())
        page.press("[name=password]", "Enter")
        page.wait_for_url(f"**{path}")
        return page


@pytest.fixture
def visit(live_server, transactional_db, settings, monkeypatch):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("chromium on PATH")
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright runs an event loop.
    settings.AUTHENTICATION_BACKENDS = ["project.demo.people.DemoBackend"]
    settings.DEMO_PASSWORD = "for the tests alone"
    people.seed()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield Visitor(browser, live_server.url)
        browser.close()
        connections.close_all()  # The event loop has its own, which nothing else would close.
