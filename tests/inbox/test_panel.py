"""`{% workflow_panel %}` on a page whose view knows nothing of it."""

import html
import re

import pytest
from django import forms
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse
from django.template import Engine, RequestContext, Template
from django.test import Client, RequestFactory
from django.urls import include, path

from orchestra import Workflow, engine
from orchestra.inbox import urls
from tests.contracts import edit, start
from tests.factories import people
from tests.helpers import fresh, status, writes_nothing
from tests.inbox.visiting import as_user, hidden, words
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db

HTMX = {"headers": {"HX-Request": "true"}}
PANELS = Template(
    "{% load orchestra %}Page {% for one in all %}{% workflow_panel one %}{% endfor %}"
)


@login_not_required
def contracts(request):
    # The page's own `form` and `task` must not reach a panel.
    context = {"all": Contract.objects.order_by("pk"), "form": "Ours", "task": "Ours"}
    return HttpResponse(PANELS.render(RequestContext(request, context)))


urlpatterns = [
    path("inbox/", include(urls)),
    path("contracts/", contracts),
    path("login/", LoginView.as_view(), name="login"),
]


class Reason(forms.Form):
    why = forms.CharField()
    note = forms.CharField(required=False)
    pin = forms.CharField(required=False, widget=forms.PasswordInput)


@pytest.fixture
def instance(settings, owner, reviewer):
    settings.ROOT_URLCONF = __name__
    flow = Workflow("contract", subject=Contract, facts=["amount"], private_facts=["risk"])
    review = flow.task("review", users=[reviewer], outcomes=["approve", "reject"], form=Reason)
    flow.begin.then(review).then(flow.end("decided"))
    return start(owner, risk=7391)


@pytest.fixture
def client(reviewer):
    return as_user(reviewer)


def form_on(page, number=0):
    """Give the address and the hidden fields of one of a page's forms."""
    found = re.findall(r"<form .*?</form>", page.text, re.DOTALL)[number]
    action = html.unescape(re.search(r'action="([^"]+)"', found)[1])
    return action[action.index("/inbox/") :], hidden(HttpResponse(found))


def answer(client, page, options=None, number=0, **typed):
    action, fields = form_on(page, number)
    response = client.post(action, fields | {"outcome": "approve"} | typed, **options or {})
    return client.get(response.url) if response.status_code == 302 else response


either_way = pytest.mark.parametrize("options", [{}, HTMX], ids=["plain", "htmx"])


@either_way
def test_an_error_shows_in_place_and_an_answer_returns_to_the_page(instance, client, options):
    page = client.get("/contracts/?tab=2")
    assert "Amount 600" in words(page)
    page = answer(client, page, options, note="Seen it")
    assert "This field is required" in words(page)
    assert 'value="Seen it"' in page.text
    page = answer(client, page, options, why="Cheap")
    assert (page.status_code, status(instance)) == (200, "completed")
    assert 'role="status"' in page.text
    assert "<form" not in page.text
    if options:
        assert page.text.startswith("<section")
    else:
        assert (page.request["PATH_INFO"], page.request["QUERY_STRING"]) == ("/contracts/", "tab=2")
    assert 'role="status"' not in client.get("/contracts/").text


@either_way
def test_a_stale_panel_decides_nothing(instance, client, options):
    page = client.get("/contracts/")
    edit(instance.subject, amount=60_000)
    page = answer(client, page, options, why="Cheap")
    assert "This has changed since you opened it" in words(page)
    assert status(instance) == "running"
    answer(client, page, options, why="Still cheap")
    assert instance.tasks.get().seen["amount"] == 60_000


@either_way
def test_a_task_that_has_gone_says_so_and_gives_the_text_back(instance, client, options):
    page = client.get("/contracts/")
    engine.cancel(instance)
    start(instance.started_by)
    page = answer(client, page, options, why="A long reason")
    assert "What you just sent changed nothing. This is what you had written: A long" in words(page)


def test_of_two_panels_each_has_its_own_ids_and_errors(instance, owner, client):
    other = start(owner)
    page = answer(client, client.get("/contracts/"), number=1)
    first, second = page.text.split("<section")[1:]
    assert ("is required" in first, "is required" in second) == (False, True)
    ids = re.findall(r' id="([^"]+)"', page.text)
    assert len(ids) == len(set(ids)) > 4
    answer(client, page, number=1, why="Cheap")
    assert (status(instance), status(other)) == ("running", "completed")


def test_only_a_participant_sees_the_story_and_only_a_candidate_the_task(instance, owner, client):
    engine.comment(instance, "Between us", by=owner)
    [stranger] = people("stranger")
    pages = [
        one.get("/contracts/") for one in (client, as_user(owner), as_user(stranger), Client())
    ]
    assert ["<form" in page.text for page in pages] == [True, False, False, False]
    assert ["Between us" in page.text for page in pages] == [True, True, False, False]
    assert not any("7391" in words(page) or "Ours" in words(page) for page in pages)
    action, _ = form_on(pages[0])
    with writes_nothing():
        assert as_user(stranger).post(action, {"why": "x", "outcome": "approve"}).status_code == 404


def test_a_secret_is_not_put_in_the_session(instance, client):
    page = answer(client, client.get("/contracts/"), pin="2468")
    assert "This field is required" in words(page)
    assert "orchestra_reply" not in client.session


@pytest.mark.parametrize("target", ["https://example.org/", "//example.org/", "javascript:x"])
def test_it_returns_to_no_other_site(instance, client, target):
    url = f"/inbox/tasks/{instance.tasks.get().pk}/panel/?next={target}"
    assert "/inbox/#" in client.post(url, {"outcome": "approve", "why": "Cheap"}).url


@either_way
def test_after_a_lapsed_session_the_panel_is_filled_in_again(instance, client, reviewer, options):
    page = client.get("/contracts/")
    client.logout()
    refusal = answer(client, page, options, why="Cheap")
    assert "logged out" in words(refusal)
    assert refusal.status_code == (200 if options else 403)
    client.force_login(reviewer)
    page = client.get(client.get(form_on(page)[0]).url)
    assert 'value="Cheap"' in page.text
    assert fresh(instance).status == "running"


def test_without_the_inboxs_urls_the_error_says_what_to_include(instance, settings, reviewer):
    settings.ROOT_URLCONF = "django.contrib.auth.urls"
    with pytest.raises(ImproperlyConfigured, match=r"orchestra\.inbox\.urls"):
        contracts(RequestFactory().get("/"))


def test_a_reply_follows_its_object_when_the_page_has_changed(instance, owner, client):
    start(owner)
    page = client.get("/contracts/")
    Contract.objects.create(pk=-1)  # Each panel moves down by one.
    page = answer(client, page, number=1, note="Of the second")
    sections = page.text.split("<section")[1:]
    assert ["Of the second" in section for section in sections] == [False, True]


def test_a_panel_needs_no_context_processor(instance, reviewer):
    request = RequestFactory().get("/")
    request.user = reviewer
    bare = Engine(libraries={"orchestra": "orchestra.templatetags.orchestra"})
    template = bare.from_string("{% load orchestra %}{% workflow_panel one %}")
    assert "<form" in template.render(RequestContext(request, {"one": instance.subject}))
