"""A catalogue that brackets all it is asked for shows up the words that a page never asks about."""

import re
from html.parser import HTMLParser

import pytest
from django import forms
from django.utils.translation.trans_real import DjangoTranslation

from orchestra import Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from orchestra.definition.toolbox import toolboxes
from orchestra.models import Incident
from orchestra.models.notice import NoticeKind
from orchestra.workers.sweeps import SWEEPS
from tests.factories import people
from tests.helpers import DAY, decide, failing
from tests.translation import scenes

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
    urls = scenes.pages_of_an_instance(admin_client, admin_user)
    pages = {url: admin_client.get(url) for url in urls}
    assert {page.status_code for page in pages.values()} == {200}
    assert len(pages) > 30
    labels = {word for found in catalogue.all_in_code() for word in str(found.label).split()}
    names = {*registry, *labels, *SWEEPS, "begin", "default", "admin", "ValueError"} | THE_SITES_OWN
    found = {url: untranslated(page.text) - names for url, page in pages.items()}
    assert {url: words for url, words in found.items() if words} == {}


def test_all_the_designers_words_go_through_the_catalogue(admin_client, admin_user):
    pages = {url: admin_client.get(url) for url in scenes.pages_of_a_design(admin_user)}
    assert {page.status_code for page in pages.values()} == {200}
    tools = [tool for box in toolboxes.values() for tool in (box, *box._steps.values())]
    tools += [tool for box in toolboxes.values() for tool in box._people.values()]
    labels = {word for tool in tools for word in re.findall(r"\w+", str(tool.label))}
    names = labels | {"admin"} | THE_SITES_OWN
    found = {url: untranslated(page.text) - names for url, page in pages.items()}
    assert {url: words for url, words in found.items() if words} == {}


def test_all_the_words_of_each_notice_go_through_the_catalogue(heard, workflows, settings):
    asker, approver, colleague = people("x1 x2 x3")
    people("x13", groups=["x4"], permissions=["view_incident", "view_instance"])
    settings.ORCHESTRA |= {"OPERATORS": "x4"}
    flow, broken = Workflow("x5", start_form=forms.Form), Workflow("x6")
    first = flow.task("x7", users=[approver], due=DAY, remind=DAY, outcomes=["x8"])
    flow.begin.then(first).then(flow.task("x9", users=[approver]))
    broken.begin.then(failing(broken, "x10", ValueError("x11")))
    instance = engine.start(flow, by=asker)
    engine.start(broken)
    workflows.advance(days=1, hours=1)
    engine.comment(instance, "x12", by=asker)
    engine.delegate(approver, colleague, by=approver)
    decide(approver, "x8")
    workflows.drain()
    engine.assign(instance.tasks.get(node="x9"), colleague, by=approver)
    workflows.drain()
    engine.cancel(instance)
    engine.fail(Incident.objects.get())
    workflows.advance(hours=1)

    assert {notice.kind for notice in heard} >= set(NoticeKind) - {"notify", "task_escalated"}
    texts = (re.sub(r"http\S+|\S+@\S+", "", f"{one.title} {one.body}") for one in heard)
    assert set().union(*map(untranslated, texts)) <= {"UTC", "ValueError"}
