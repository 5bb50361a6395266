"""A form that is sent after its session has lapsed is never carried out, dropped or disclosed."""

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from orchestra import Workflow, engine
from orchestra.models import Instance
from tests.contracts import ContractForm, approval_of, edit, start
from tests.helpers import fresh, status, writes_nothing
from tests.inbox.visiting import hidden, request_url, task_url, words

pytestmark = pytest.mark.django_db

NOT_SENT = "You had been logged out, so nothing was sent."
LOGIN_REQUIRED = "django.contrib.auth.middleware.LoginRequiredMiddleware"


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
    client = Client(enforce_csrf_checks=True)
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


@pytest.mark.parametrize("site", ["plain", "login required", "csrf in the session", "cookies"])
def test_a_decision_waits_through_the_login_and_then_for_its_confirmation(
    asked, reviewer, settings, site
):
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


def test_a_page_that_is_not_filled_in_again_quotes_the_text(asked, reviewer):
    client, url = browser_of(reviewer), f"{task_url(asked)}hand-over/"
    sent = hidden(client.get(url)) | {"note": "Yours, I think"}
    lapse(client)
    client.post(url, sent)
    log_in(client, reviewer)
    assert f"{NOT_SENT} You had written: Yours, I think" in words(client.get(url))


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
