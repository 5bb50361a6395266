"""A decision on a page that is out of date is refused, and nothing that was typed is lost."""

import html
import re
from decimal import Decimal

import pytest
from django import forms
from django.core.files.base import ContentFile
from django.template import RequestContext, Template
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext
from django.utils import translation

from orchestra import Workflow, engine
from orchestra.exceptions import Changed
from orchestra.reading.narration import story
from orchestra.words import in_words
from tests.contracts import ContractForm, approval_of, edit, start
from tests.database import connection
from tests.helpers import decide, fresh, status, tasks_of
from tests.inbox.visiting import as_user, hidden, request_url, task_url, words
from tests.testapp.models import Contract, Note

pytestmark = pytest.mark.django_db

TermsForm = forms.modelform_factory(Contract, fields=["amount", "terms"])


def amount(number):
    return " ".join(in_words(Decimal(number).quantize(Decimal("0.001"))).split())


def as_shown(page):
    """Give all that a page would post if nobody touched it."""
    inputs = re.findall(
        r'<input type="(?:text|number|hidden)" name="([^"]+)" value="([^"]*)"', page.text
    )
    areas = re.findall(r'<textarea name="([^"]+)"[^>]*>\n(.*?)</textarea>', page.text, re.DOTALL)
    return {name: html.unescape(value) for name, value in inputs + areas}


def editing(user, form=TermsForm, subject=Contract):
    flow = Workflow("contract", subject=subject)
    flow.begin.then(flow.task("edit", users=[user], form=form))


def test_an_old_page_shows_old_and_new_and_asks_again(owner, reviewer):
    approval_of([reviewer], start_form=ContractForm)
    instance = start(owner)
    client = as_user(reviewer)
    page = client.get(task_url(instance))
    edit(instance.subject, amount=60_000)
    again = client.post(task_url(instance), hidden(page) | {"outcome": "approve"})
    assert again.status_code == 409
    assert f"Amount was {amount(600)} → and is now {amount(60_000)}" in words(again)
    assert status(instance) == "running"
    client.post(task_url(instance), hidden(again) | {"outcome": "approve"})
    assert fresh(instance).variables["paid"] == 60_000
    assert "The request was changed" in words(client.get(request_url(instance)))


def test_an_old_list_decides_only_the_rows_that_are_as_they_were(owner, reviewer):
    approval_of([reviewer], start_form=ContractForm)
    kept, edited = start(owner), start(owner)
    client = as_user(reviewer)
    page = client.get("/inbox/")
    edit(edited.subject, amount=60_000)
    ticks = {"task": [task.pk for task in tasks_of(reviewer)], "outcome": "approve"}
    client.post("/inbox/decide/", hidden(page) | ticks)
    assert "It has changed since this list was shown" in words(client.get("/inbox/"))
    assert (status(kept), status(edited)) == ("completed", "running")


@pytest.mark.parametrize("facts", [["amount", "supplier__text", "tags"], ["parties"]])
def test_a_list_reads_facts_in_a_fixed_number_of_queries(owner, reviewer, facts):
    approval_of([reviewer], facts=facts)
    client = as_user(reviewer)
    counts = []
    for more in (1, 1, 4):
        for _ in range(more):
            start(owner, supplier=Note.objects.create(text="Acme"))
        with CaptureQueriesContext(connection) as queries:
            client.get("/inbox/")
        # A method gets a savepoint only inside a transaction, such as this test's.
        counts.append(sum("SAVEPOINT" not in query["sql"] for query in queries))
    assert counts[1] == counts[2]


@pytest.mark.parametrize("button", [{}, {"_action": "draft"}], ids=["done", "draft"])
def test_what_was_typed_is_kept_and_what_another_changed_is_not_put_back(reviewer, button):
    editing(reviewer)
    instance = start()
    client = as_user(reviewer)
    posted = as_shown(client.get(task_url(instance))) | {"terms": "Legal's terms"}
    edit(instance.subject, amount=5)
    page = client.post(task_url(instance), posted | button)
    again = client.get(task_url(instance)) if button else page
    assert "Amount" in words(again).partition("changed")[2]
    client.post(task_url(instance), as_shown(again))
    assert Contract.objects.values_list("amount", "terms").get() == (5, "Legal's terms")


def test_a_page_that_came_back_with_an_error_is_as_old_as_its_values(reviewer):
    editing(reviewer)
    instance = start()
    client = as_user(reviewer)
    posted = as_shown(client.get(task_url(instance)))
    refused = client.post(task_url(instance), posted | {"_comment": "Not sent"})
    edit(instance.subject, amount=5)
    refused = client.post(task_url(instance), as_shown(refused) | {"_comment": "Not sent"})
    assert client.post(task_url(instance), as_shown(refused)).status_code == 409
    assert Contract.objects.get().amount == 5


def test_rows_that_another_has_edited_added_or_deleted_stay_so(reviewer):
    editing(reviewer, forms.inlineformset_factory(Note, Note, fields=["text"], extra=1), Note)
    parent = Note.objects.create(text="Parent")
    _, theirs, gone = (parent.note_set.create(text=text) for text in "abc")
    instance = engine.start("contract", subject=parent)
    client = as_user(reviewer)
    typed = {"note_set-0-text": "mine", "note_set-3-text": "my new row"}
    posted = as_shown(client.get(task_url(instance))) | typed
    Note.objects.filter(pk=theirs.pk).update(text="theirs")
    gone.delete()
    parent.note_set.create(text="their new row")
    again = client.post(task_url(instance), posted)
    assert again.status_code == 409
    client.post(task_url(instance), as_shown(again))
    texts = parent.note_set.order_by("pk").values_list("text", flat=True)
    assert list(texts) == ["mine", "theirs", "their new row", "my new row"]


def test_a_sites_own_page_that_includes_our_form_is_safe(owner, reviewer):
    approval_of([reviewer], start_form=ContractForm)
    instance = start(owner)
    [task] = tasks_of(reviewer)
    request = RequestFactory().get("/")
    request.user = reviewer
    page = Template('{% include "orchestra/task_form.html" %}').render(
        RequestContext(request, {"task": task})
    )
    [revision] = re.findall('name="_revision" value="([^"]+)"', page)
    edit(instance.subject, amount=60_000)
    posted = RequestFactory().post("/", {"_revision": revision}).POST
    with pytest.raises(Changed):
        engine.complete(task, "approve", data=posted, by=reviewer)


def test_a_task_that_an_edit_has_withdrawn_says_what_changed(owner, reviewer):
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    review = flow.begin.then(flow.task("review", users=[reviewer]))
    review.on_change().then(review)
    instance = start(owner)
    client = as_user(reviewer)
    page = client.get(task_url(instance))
    edit(instance.subject, amount=60_000)
    refused = client.post(task_url(instance), hidden(page))
    assert refused.status_code == 409
    assert f"was {amount(600)} → and is now {amount(60_000)}" in words(refused)
    assert len(tasks_of(reviewer)) == 1


def test_a_past_decision_reads_as_it_did_then(owner, reviewer):
    def define(label):
        flow = Workflow("w", subject=Note, facts=["text"], replace=True)
        flow.begin.then(flow.approval("ask", [reviewer], label=label))

    define("Approve the rent")
    instance = engine.start("w", subject=Note.objects.create(text="Rent"), by=owner)
    decide(reviewer, "approve")
    Note.objects.update(text="Yacht")
    define("Approve the yacht")
    decided = words(as_user(reviewer).get("/inbox/decided/"))
    assert "Rent Approve the rent" in decided
    assert "acht" not in decided
    [entry] = [e for e in story.story_of(instance, owner).entries if e.kind == "task_completed"]
    assert entry.text.startswith("Approve the rent")
    assert [(fact.label, fact.value) for fact in entry.seen] == [("Text", "Rent")]


def test_a_private_fact_is_on_no_page(owner, reviewer, colleague):
    risky = forms.modelform_factory(Contract, fields=["amount", "risk"])
    approval_of([reviewer, colleague], start_form=risky, private_facts=["risk"])
    as_user(owner).post("/inbox/new/contract/", {"amount": 600, "risk": 987_654})
    instance = tasks_of(reviewer)[0].instance
    decide(reviewer, "approve")
    edit(instance.subject, risk=987_655)
    decide(colleague, "approve")
    client = as_user(reviewer)
    urls = [request_url(instance), f"/inbox/tasks/{tasks_of(reviewer)[0].pk}/", "/inbox/decided/"]
    pages = " ".join(words(client.get(url)) for url in urls)
    assert "began again, because the request had changed" in pages
    assert not re.search(r"987,?65", pages)
    assert "Risk" not in pages


def test_listed_facts_are_shown_with_their_labels_and_files(owner, reviewer):
    approval_of([reviewer], facts=["gross", "kind", "supplier__text", "pdf"])
    supplier = Note.objects.create(text="Acme")
    instance = start(owner, kind="nda", supplier=supplier, pdf=ContentFile(b"terms", "terms.pdf"))
    client = as_user(reviewer)
    page = words(client.get(task_url(instance)))
    assert f"Amount with tax {amount(1200)} Kind Secrecy Supplier text Acme Pdf terms.pdf" in page
    assert client.get(f"{request_url(instance)}files/0/0/").getvalue() == b"terms"


def test_the_box_above_the_buttons_has_every_edit_since_the_send_back(owner, reviewer):
    flow = Workflow("contract", subject=Contract, start_form=ContractForm)
    ask = flow.begin.then(flow.approval("ask", [reviewer], send_back=True))
    revise = ask.on("send_back").then(flow.task("revise", users=[owner], form=ContractForm))
    revise.then(flow.task("terms", users=[owner], form=TermsForm, shared=True)).then(ask)
    instance = start(owner)
    decide(reviewer, "send_back")
    decide(owner, kind="buy")
    decide(owner, terms="Net 30")
    edits = [a.value for entry in story.latest_words(instance) for a in entry.answers]
    assert edits == ["Sale", "Net 30"]


def test_an_answer_is_formatted_for_whoever_reads_it(owner):
    class Measures(forms.Form):
        price = forms.DecimalField(localize=True)
        weight = forms.FloatField(localize=True)

    editing(owner, Measures)
    instance = start(owner)
    with translation.override("de"):
        decide(owner, price="250000", weight="1,125")

    def read_in(language):
        with translation.override(language):
            entries = story.story_of(instance, owner).entries
            return [answer.value for entry in entries for answer in entry.answers]

    assert read_in("en-us") == ["250,000", "1.125"]
    assert read_in("de") == ["250.000", "1,125"]


def test_an_old_page_erases_no_newer_draft(reviewer):
    editing(reviewer)
    instance = start()
    client = as_user(reviewer)
    old = as_shown(client.get(task_url(instance)))
    client.post(task_url(instance), old | {"terms": "From another tab", "_action": "draft"})
    edit(instance.subject, amount=5)
    assert as_shown(client.post(task_url(instance), old))["terms"] == "From another tab"
