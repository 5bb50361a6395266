"""A form that is sent after its session has lapsed is never carried out, dropped or disclosed."""

from functools import wraps

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import include, path
from django.views import View
from django.views.decorators.csrf import csrf_protect

from orchestra import Workflow, engine
from orchestra.checks import site as site_checks
from orchestra.inbox import TaskMixin, urls
from orchestra.models import Instance
from tests.contracts import ContractForm, approval_of, edit, start
from tests.helpers import fresh, status, writes_nothing
from tests.inbox.visiting import hidden, request_url, task_url, words

pytestmark = pytest.mark.django_db

NOT_SENT = "You had been logged out, so nothing was sent."
LOGIN_REQUIRED = "django.contrib.auth.middleware.LoginRequiredMiddleware"
CSRF = "django.middleware.csrf.CsrfViewMiddleware"
OURS = "orchestra.inbox.middleware.LapsedSessionMiddleware"


class OwnPage(TaskMixin, View):
    pass


def cancelling(view):
    """A site's decorator, which trusts the middleware to have refused a bad post."""

    @wraps(view)
    def cancel_first(request, pk):
        engine.cancel(Instance.objects.get(tasks=pk))
        return view(request, pk=pk)

    return cancel_first


urlpatterns = [
    path("inbox/", include(urls)),
    path("decorated/<uuid:pk>/", cancelling(OwnPage.as_view())),
    path("protected/<uuid:pk>/", csrf_protect(OwnPage.as_view())),
]


class Review(forms.Form):
    comment = forms.CharField(required=False)
    pin = forms.CharField(required=False, widget=forms.PasswordInput)
    api_key = forms.CharField(required=False)
    extra = forms.CharField(required=False)

    def clean_comment(self):
        if self.outcome == "reject" and not self.cleaned_data["comment"]:
            raise forms.ValidationError("Say why.")
        return self.cleaned_data["comment"]


def browser_of(user):
    client = Client(enforce_csrf_checks=True, headers={"Origin": "http://testserver"})
    client.force_login(user)
    return client


def lapse(client):
    client.session.flush()
    del client.cookies["sessionid"]


def log_in(client, user):
    """Log in as a login page does, which also changes the CSRF token."""
    client.force_login(user)
    client.cookies.pop("csrftoken", None)


@pytest.fixture
def asked(owner, reviewer):
    approval_of([reviewer], start_form=ContractForm, approval={"form": Review}, withdrawable=True)
    return start(owner)


@pytest.mark.parametrize(
    "site", ["plain", "bare", "login required", "csrf in the session", "cookies"]
)
def test_a_decision_waits_through_the_login_and_then_for_its_confirmation(
    asked, reviewer, settings, site
):
    if site == "bare":
        settings.MIDDLEWARE = [
            one for one in settings.MIDDLEWARE if one not in (OURS, LOGIN_REQUIRED)
        ]
    if site == "login required":
        settings.MIDDLEWARE = list(dict.fromkeys([*settings.MIDDLEWARE, LOGIN_REQUIRED]))
    if site == "cookies":
        settings.SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
    settings.CSRF_USE_SESSIONS = site == "csrf in the session"
    client, url = browser_of(reviewer), task_url(asked)
    sent = hidden(client.get(url)) | {"outcome": "approve", "comment": "Fine by me"}
    lapse(client)
    page = client.post(url, sent)
    assert page.status_code == 403
    assert "Nothing was sent You had been logged out." in words(page)
    assert client.get(url).status_code == 302
    log_in(client, reviewer)
    page = client.get(url)
    assert NOT_SENT in words(page)
    assert 'value="Fine by me"' in page.text
    assert status(asked) == "running"
    client.post(url, sent | hidden(page))
    assert asked.tasks.get().data["comment"] == "Fine by me"


def test_a_page_from_before_a_login_in_another_tab_comes_back_filled_in(asked, reviewer):
    client, url = browser_of(reviewer), task_url(asked)
    sent = hidden(client.get(url)) | {"outcome": "approve", "_comment": "One more thing"}
    log_in(client, reviewer)
    page = client.post(url, sent, follow=True)
    assert NOT_SENT in words(page)
    assert "One more thing</textarea>" in page.text
    assert status(asked) == "running"
    assert NOT_SENT not in words(client.get(url))


def test_a_post_with_no_csrf_token_and_no_note_of_ours_is_refused_as_ever(asked, reviewer):
    client, url = browser_of(reviewer), task_url(asked)
    for note in ({}, {"_sender": "WyIxIixbXV0:altered"}):
        with writes_nothing():
            page = client.post(url, {"outcome": "approve", "comment": "Not from here"} | note)
        assert page.status_code == 403
        assert "CSRF" in page.text
        assert "Not from here" not in client.get(url).text


def test_no_page_but_a_signed_link_is_exempt_from_any_middleware():
    marked = [
        route.name
        for route in urls.urlpatterns
        if {"csrf_exempt", "login_required"} & vars(route.callback).keys()
    ]
    assert marked == ["link"]


@pytest.mark.urls(__name__)
@pytest.mark.parametrize("page", ["decorated", "protected"])
def test_a_post_with_no_token_does_nothing_in_a_sites_own_page(asked, reviewer, settings, page):
    if page == "protected":
        settings.MIDDLEWARE = [one for one in settings.MIDDLEWARE if one != CSRF]
    url = f"/{page}/{asked.tasks.get().pk}/"
    assert browser_of(reviewer).post(url, {"outcome": "approve"}).status_code == 403
    assert status(asked) == "running"


@pytest.mark.parametrize("has_cookies", [True, False])
def test_a_post_from_another_site_is_not_kept_and_replaces_no_session(asked, reviewer, has_cookies):
    client, url = browser_of(reviewer), task_url(asked)
    sent = {"_sender": hidden(client.get(url))["_sender"], "comment": "Not from here"}
    if not has_cookies:  # A browser withholds SameSite cookies, but accepts new ones.
        client.cookies.clear()
    with writes_nothing():
        page = client.post(url, sent, headers={"Origin": "http://elsewhere.example"})
    assert page.status_code == 403
    assert "Not from here" not in page.text
    assert "sessionid" not in page.cookies


def test_a_check_warns_of_a_login_middleware_that_would_drop_a_post(settings):
    settings.MIDDLEWARE = [LOGIN_REQUIRED, OURS]
    assert site_checks.check_middleware() == []
    settings.MIDDLEWARE = [LOGIN_REQUIRED]
    assert [one.id for one in site_checks.check_middleware()] == ["orchestra.W014"]


def test_another_user_neither_sends_nor_finds_what_was_typed(flow, reviewer, colleague):
    flow.begin.then(flow.task("t", groups=["managers"], form=Review))
    instance = engine.start(flow)
    client, url = browser_of(reviewer), task_url(instance)
    sent = hidden(client.get(url)) | {"comment": "In confidence"}
    lapse(client)
    client.post(url, sent)
    client.force_login(colleague)
    assert "In confidence" not in client.get(url).text
    assert "In confidence" not in repr(dict(client.session))
    with writes_nothing():
        assert "opened by another user" in words(client.post(url, sent))


def test_secrets_and_files_are_not_kept_and_the_page_says_so(asked, reviewer):
    client, url = browser_of(reviewer), task_url(asked)
    secrets = {"pin": "hush 1", "api_key": "hush 2", "extra": '{"password": "hush 3"}'}
    sent = hidden(client.get(url)) | secrets | {"_files": SimpleUploadedFile("a.pdf", b"%PDF")}
    lapse(client)
    assert "hush" not in client.post(url, sent).text
    assert "hush" not in repr(dict(client.session))
    log_in(client, reviewer)
    assert "Secrets were not kept, so type them again. Choose a.pdf again" in words(client.get(url))


def test_no_answer_that_goes_into_a_secret_variable_is_kept(flow, reviewer):
    flow.begin.then(flow.task("t", form=Review, into="secret"))
    client, url = browser_of(reviewer), task_url(engine.start(flow))
    sent = hidden(client.get(url)) | {"comment": "hush now"}
    lapse(client)
    assert "hush" not in client.post(url, sent).text
    assert "hush" not in repr(dict(client.session))


def test_text_that_a_cookie_has_no_room_for_is_shown_to_be_copied(asked, reviewer, settings):
    settings.SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
    client, url = browser_of(reviewer), task_url(asked)
    sent = hidden(client.get(url)) | {"comment": "Long words. " * 400}
    lapse(client)
    page = words(client.post(url, sent))
    assert "Copy what you need" in page
    assert page.count("Long words.") == 400


@pytest.mark.parametrize("meanwhile", ["edited", "cancelled"])
def test_what_happened_during_the_login_is_told_beside_the_text(asked, reviewer, meanwhile):
    client, url = browser_of(reviewer), task_url(asked)
    sent = hidden(client.get(url)) | {"outcome": "approve", "comment": "Fine by me"}
    lapse(client)
    client.post(url, sent)
    if meanwhile == "edited":
        edit(asked.subject, amount=60_000)
    else:
        engine.cancel(asked)
    log_in(client, reviewer)
    page = client.get(url)
    assert ("has changed since" if meanwhile == "edited" else "was cancelled") in words(page)
    assert "Fine by me" in page.text


def test_a_start_form_comes_back_and_still_starts_one_request(owner):
    flow = Workflow("leave", start_form=Review)
    flow.begin.then(flow.wait("w"))
    client, url = browser_of(owner), "/inbox/new/leave/"
    sent = hidden(client.get(url)) | {"comment": "Two weeks"}
    lapse(client)
    client.post(url, sent)
    log_in(client, owner)
    page = client.get(url)
    assert 'value="Two weeks"' in page.text
    assert hidden(page)["_once"] == sent["_once"]
    assert not Instance.objects.exists()


@pytest.mark.parametrize("field", ["_comment", "_reason"])
def test_a_comment_and_a_withdrawal_come_back(asked, owner, field):
    client, url = browser_of(owner), request_url(asked)
    sent = hidden(client.get(url)) | {field: "On second thoughts", "_action": "withdraw"}
    lapse(client)
    client.post(url, sent)
    log_in(client, owner)
    assert "On second thoughts</textarea>" in client.get(url).text
    assert status(asked) == "running"


@pytest.mark.parametrize("page", ["hand-over", "stand-in"])
def test_a_form_that_names_a_colleague_comes_back(asked, reviewer, colleague, page):
    client = browser_of(reviewer)
    url = f"{task_url(asked)}hand-over/" if page == "hand-over" else "/inbox/stand-in/"
    sent = hidden(client.get(url)) | {"to": colleague.get_username()}
    lapse(client)
    client.post(url, sent)
    log_in(client, reviewer)
    shown = client.get(url)
    assert NOT_SENT in words(shown)
    assert shown.context["form"]["to"].value() == colleague.get_username()
    assert asked.tasks.get().assignee == reviewer


def test_a_note_for_a_task_that_has_gone_meanwhile_is_quoted(asked, reviewer):
    client, url = browser_of(reviewer), f"{task_url(asked)}hand-over/"
    sent = hidden(client.get(url)) | {"note": "Yours, I think"}
    lapse(client)
    client.post(url, sent)
    engine.cancel(asked)
    log_in(client, reviewer)
    assert "Your note was not sent: Yours, I think" in words(client.get(url, follow=True))


@pytest.mark.parametrize("page_url", [task_url, request_url])
def test_a_comment_that_is_sent_again_after_back_must_be_confirmed(asked, reviewer, page_url):
    client, url = browser_of(reviewer), page_url(asked)
    comments = asked.events.filter(kind="commented")
    typed = {"_action": "comment", "_comment": "Why so dear?"}
    sent = hidden(client.get(url)) | typed
    assert [client.post(url, sent).status_code for _ in "ab"] == [302, 302]  # A double click.
    # On Back, a browser may fetch the page again, and puts the text back into it.
    page = client.post(url, hidden(client.get(url)) | typed)
    assert "You have sent this comment already" in words(page)
    assert comments.count() == 1
    client.post(url, hidden(page) | typed)
    assert comments.count() == 2


def test_ticks_and_their_reason_come_back_and_are_still_about_what_was_shown(asked, reviewer):
    client, url, task = browser_of(reviewer), "/inbox/decide/", asked.tasks.get()

    def after_a_lapse(sent):
        lapse(client)
        client.post(url, sent)
        log_in(client, reviewer)
        return client.get(url)

    ticks = {"task": task.pk, "outcome": "reject"}
    page = after_a_lapse(hidden(client.get("/inbox/")) | ticks)
    assert " checked>" in page.text
    page = client.post(url, hidden(page) | ticks)
    edit(asked.subject, amount=1)
    page = after_a_lapse(hidden(page) | {"comment": "Too dear"})
    assert 'value="Too dear"' in page.text
    page = words(client.post(url, hidden(page) | {"comment": "Too dear"}, follow=True))
    assert "It has changed since this list was shown." in page
    assert "You had written: Too dear" in page
    assert not fresh(task).outcome
