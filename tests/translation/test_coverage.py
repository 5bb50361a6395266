"""A catalogue that brackets all it is asked for shows up the words that a page never asks about."""

import re
from html.parser import HTMLParser

import pytest
from django.utils.translation.trans_real import DjangoTranslation

from orchestra import ForEach, Lane, Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from orchestra.models import Task
from orchestra.workers.sweeps import SWEEPS
from tests.admin.test_pages import pages as admin_pages
from tests.helpers import DAY, failing, token_at

pytestmark = pytest.mark.django_db
APPS = {"Expenses", "Orders", "Outages", "Products", "Reports"}
APPS |= {"Approval", "levels", "Claims", "Employees", "Purchases", "Purchasing", "Suppliers"}
THE_SITES_OWN = APPS | {
    "Log",
    "out",
    "Expense",
    "claim",
    "Purchase",
    "Dunning",
    "Cards",
    "Invoices",
}


@pytest.fixture(autouse=True)
def _bracketing(monkeypatch):
    def gettext(self, text):
        return f"⟦{text.rpartition(chr(4))[2]}⟧"  # Before that character comes a context.

    monkeypatch.setattr(DjangoTranslation, "gettext", gettext)
    monkeypatch.setattr(DjangoTranslation, "ngettext", lambda s, one, many, n: gettext(s, many))


class Prose(HTMLParser):
    """Collects what a person reads or hears, less code and tracebacks."""

    def __init__(self, page):
        super().__init__()
        self.text, self.hidden = "", 0
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.hidden += tag in ("code", "pre", "script")
        spoken = (v for name, v in attributes if name in ("aria-label", "title", "placeholder"))
        self.text += f" {' '.join(spoken)} "

    def handle_endtag(self, tag):
        self.hidden -= tag in ("code", "pre", "script")

    def handle_data(self, data):
        self.text += "" if self.hidden else f" {data} "


def untranslated(page):
    text = Prose(page).text
    while (shorter := re.sub("⟦[^⟦⟧]*⟧", " ", text)) != text:
        text = shorter
    return set(re.findall(r"\b[A-Za-z_]{2,}\b", re.sub(r"\b[-0-9a-f]{8,}\b", "", text)))


def test_all_the_words_on_every_page_go_through_the_catalogue(admin_client, admin_user):
    flow, child = Workflow("x1"), Workflow("x2", lane=Lane(1))
    child.begin.then(child.wait("x3"))
    task = flow.task("x4", outcomes=["x5", "x6"], due=DAY)
    flow.begin.then(
        task, flow.call("x7", child, for_each=ForEach("x8", item="x17")), flow.wait("x9")
    )
    flow.begin.then(failing(flow, "x10", ValueError("x11")), flow.receive("x12", "x13"))
    task.after(DAY, id="x14").then(flow.end("x15"))
    engine.send("x16")
    instance = engine.start(flow, variables={"x8": [1, 2]}, by=admin_user)

    urls = admin_pages(instance)
    for url in list(urls):
        urls += re.findall(r'href="([^"]*/repair/[^"]*)"', admin_client.get(url).text)
    urls += ["/inbox/", "/inbox/requests/", f"/inbox/requests/{instance.pk}/"]
    urls += [f"/inbox/tasks/{Task.objects.get().pk}/", engine.link(token_at(instance, "x9"))]

    urls += [f"/admin/orchestra/{url}/" for url in ("instance/insight/x1", "message/send", "batch")]
    urls += ["/admin/orchestra/instance/start/?workflow=x1"]
    urls += ["/inbox/decided/", "/inbox/new/", "/inbox/stand-in/"]
    urls += [f"/inbox/tasks/{Task.objects.get().pk}/hand-over/"]
    pages = {url: admin_client.get(url) for url in urls}
    assert {page.status_code for page in pages.values()} == {200}
    assert len(pages) > 30
    labels = {word for found in catalogue.all_in_code() for word in str(found.label).split()}
    names = {*registry, *labels, *SWEEPS, "begin", "default", "admin", "ValueError"} | THE_SITES_OWN
    found = {url: untranslated(page.text) - names for url, page in pages.items()}
    assert {url: words for url, words in found.items() if words} == {}
