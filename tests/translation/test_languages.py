"""Pages are in the reader's language. What is stored, hashed or parsed is in nobody's."""

import re
from datetime import timedelta

import polib
import pytest
from django import forms
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy

from orchestra import Workflow, engine, words
from orchestra.designs import patterns
from orchestra.designs.blueprint import START
from orchestra.designs.shape import Flow
from orchestra.designs.tables.cells import Cells
from orchestra.designs.tables.grid import Column
from orchestra.models import Design, Incident
from orchestra.reading.narration import people as narration
from tests import sealing
from tests.admin.console import confirm, repair_url
from tests.designs.helpers import MANAGERS, Sketch, required
from tests.factories import people
from tests.helpers import failing, tables
from tests.inbox.visiting import as_user, claim_of, hidden, request_url, task_url
from tests.inbox.visiting import words as text_of
from tests.translation import catalogues, scenes

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def german_in():
    """Give a function that lists the German phrases in a value."""
    phrases = {
        max(catalogues.PLACEHOLDER.split(form), key=len).strip(" „“.,:")
        for entry in catalogues.read("de")
        for form in catalogues.forms_of(entry)
        if form.lower() not in f"{entry.msgid} {entry.msgid_plural}".lower()
    }
    phrases = {one for one in phrases if len(one) > 7 and one.lower() != "workflow"}
    return lambda value: sorted(filter(str(value).__contains__, phrases))


def answer(user, instance, outcome, **data):
    client, url = as_user(user), task_url(instance)
    posted = hidden(client.get(url)) | {"outcome": outcome, **data}
    return text_of(client.post(url, posted, follow=True))


def test_what_is_done_in_german_is_stored_told_and_read_in_english(heard, workflows, german_in):
    [owner] = people("owner", groups=["staff"])
    [reviewer] = people("reviewer", groups=["managers"])
    with sealing.with_keys():
        with translation.override("de"):
            claim = claim_of(owner)
            workflows.drain()
            said = answer(reviewer, claim, "reject", comment="No")
            workflows.drain()
            sealing.seal()
        assert sealing.damage() == []
    assert re.search("Sie haben „Trip.*“ abgelehnt", said)
    assert german_in(said)
    assert german_in(tables()) == []
    assert {notice.kind for notice in heard} == {"task_offered", "request_ended"}
    assert german_in([(notice.title, notice.body) for notice in heard]) == []
    read = text_of(as_user(owner).get(request_url(claim)))
    assert "rejected it" in read
    assert german_in(read) == []


class Remarks(forms.Form):
    text = forms.CharField(label=gettext_lazy("Description"))


def test_translated_labels_are_recorded_in_the_sites_language(flow, user, german_in):
    label, outcomes = gettext_lazy("Approval"), {"yes": gettext_lazy("Approved")}
    flow.begin.then(flow.task("a", label=label, outcomes=outcomes, form=Remarks, users=[user]))
    with translation.override("de"):
        said = answer(user, engine.start(flow), "yes", text="Fine")
    assert "Genehmigung" in said
    assert "Description" in str(tables()["Event"])
    assert german_in(tables()) == []


def test_a_page_shown_in_one_language_is_answered_in_another():
    [owner], [reviewer] = people("owner", groups=["staff"]), people("reviewer", groups=["managers"])
    client, url = as_user(reviewer), task_url(claim_of(owner))
    with translation.override("de"):
        shown = hidden(client.get(url))
    response = client.post(url, shown | {"outcome": "approve"}, follow=True)
    assert "You approved" in text_of(response)


def test_an_incident_has_one_cause_whoever_met_it(flow, admin_client, german_in):
    flow.begin.then(failing(flow, "pay"))
    engine.start(flow)
    with translation.override("de"):
        engine.start(flow)
        page = admin_client.get(repair_url(Incident.objects.earliest("pk"), "retry"))
        assert german_in(confirm(admin_client, page))
    assert Incident.objects.count() == 3
    assert len(set(Incident.objects.values_list("fingerprint", "message"))) == 1
    assert german_in(tables()) == []


def test_a_version_is_the_same_in_every_language():
    versions = set()
    sketch = Sketch().ask(required("days", "number")).add("approval", people=MANAGERS)
    people("reviewer", groups=["managers"])
    for language in ("en", *catalogues.LANGUAGES):
        with translation.override(language):
            flow, text = Workflow("w", replace=True), gettext_lazy("Approval")
            task = flow.task("a", label=text, description=text, outcomes={"yes": text})
            flow.begin.then(task).then(flow.notify("b", "'admin'", text))
            versions.add((engine.start(flow).version_id, sketch.publish().version_id))
    assert len(versions) == 1


def test_a_design_begun_in_german_has_the_sites_language(german_in):
    with translation.override("de"):
        for name, pattern in patterns.PATTERNS.items():
            sketch = Sketch(name)
            sketch.blueprint = pattern.build(sketch.setting)
            sketch.blueprint = patterns.add_node(sketch.setting, Flow(START, "next"), "notice", "a")
            sketch.save()
    assert Design.objects.count() == 4
    assert german_in(tables()) == []


def test_the_api_gives_the_same_values_in_german():
    [owner], [reviewer] = people("owner", groups=["staff"]), people("reviewer", groups=["managers"])
    client, url = as_user(reviewer), f"/api/tasks/{claim_of(owner).tasks.earliest('pk').pk}/"
    english = client.get(url).json()
    with translation.override("de"):
        german = client.get(url).json()
    assert "approve" in german["outcomes"]
    # A revision is opaque, and remembers the words that were shown.
    assert {key for key in english if english[key] != german[key]} == {"choices", "revision"}


@pytest.mark.parametrize("language", catalogues.LANGUAGES)
def test_a_table_reads_back_the_cells_that_it_shows(language):
    sketch = Sketch().add("table")
    typed = {
        "number": [">= 1.5 and < 5000", "1..5", "anything but 3", "(empty)"],
        "boolean": ["yes", "no"],
        "date": ["< 2030-01-31"],
        "text": ["anything but a, b", "anything but (empty)"],
    }
    for type, texts in typed.items():
        column = Column("x", "X", type)
        for text in texts:
            test = Cells(sketch.setting, sketch.blueprint.node("table")).test(column, text)
            with translation.override(language):
                cells = Cells(sketch.setting, sketch.blueprint.node("table"))
                assert cells.test(column, cells.of_test(column, test)) == test


@pytest.mark.slow
@pytest.mark.parametrize("language", catalogues.LANGUAGES)
def test_every_page_is_served_with_its_placeholders_filled(admin_client, admin_user, language):
    urls = scenes.pages_of_an_instance(admin_client, admin_user)
    for url in urls + scenes.pages_of_a_design(admin_user):
        with translation.override(language):
            page = admin_client.get(url)
        assert page.status_code == 200, url
        assert not re.search(r"%\(\w+\)|%[sd]\b", text_of(page)), url


@translation.override("de")
def test_german_has_its_own_verbs_cases_capitals_and_quotation_marks():
    assert narration.own_decision("approve", words.quoted("Trip")) == "Sie haben „Trip“ genehmigt"
    assert narration.decision("A", "approve", "B") == "A hat B genehmigt"
    assert words.ahead(timezone.now() + timedelta(days=5)).split() == ["in", "5", "Tagen"]
    assert words.mid_sentence("Zweig abgebrochen") == "Zweig abgebrochen"


@translation.override("de")
def test_a_sites_words_are_not_given_the_sense_that_they_have_in_orchestra():
    assert translation.gettext("process") == "Prozess"
    assert words.spoken("process") == "Process"
    assert words.label_in_words("Wait") == "Wait"
    assert [words.spoken(one) for one in ("send_back", "approved")] == [
        "Zurückschicken",
        "Genehmigt",
    ]


def test_a_sites_own_catalogue_translates_its_words(settings, tmp_path):
    own = polib.POFile()
    own.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
    for english, german in {"process": "verarbeiten", "Task": "Aufgabe", "approve": "gut"}.items():
        own.append(polib.POEntry(msgid=english, msgstr=german))
    (folder := tmp_path / "de" / "LC_MESSAGES").mkdir(parents=True)
    own.save_as_mofile(folder / "django.mo")
    settings.LOCALE_PATHS = [tmp_path]
    with translation.override("de"):
        found = [words.spoken(one) for one in ("process", "Task", "approve")]
    assert found == ["Verarbeiten", "Aufgabe", "Gut"]
