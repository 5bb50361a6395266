"""A form shows no stored secret, and a mask that is sent back is never stored."""

from datetime import UTC, date, datetime

import pytest
from django import forms
from django.core.management import CommandError, call_command

from orchestra import ForEach, Workflow, engine
from orchestra.core.values.masking import MASK
from orchestra.models import Instance
from orchestra.reading.narration import audit
from tests.formats.forms.making import camunda, field, options, posted, task_with
from tests.helpers import fresh
from tests.inbox.visiting import as_user
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db
STORED = {
    "title": "Sync",
    "api_token": "hunter22",
    "pin_key": 90210,
    "phrase": "hunter33",
    "auth": "basic",
    "config": {"host": "h", "password": "hunter44"},
}


class Access(forms.Form):
    title = forms.CharField()
    api_token = forms.CharField(max_length=10)
    pin_key = forms.IntegerField()
    phrase = forms.CharField(widget=forms.PasswordInput, required=False)
    auth = forms.ChoiceField(choices=[("none", "None"), ("basic", "Basic")])
    config = forms.JSONField()


FILE = camunda(
    {"type": "text", "text": "Now {{api_token}}, and {{config}}"},
    field("textfield", "title"),
    field("textfield", "api_token"),
    field("number", "pin_key"),
    field("textfield", "config.password"),
)


@pytest.fixture(params=["correction", "file"])
def task(request):
    if request.param == "file":
        return task_with(FILE, **STORED)
    flow = Workflow("w", start_form=Access)
    flow.begin.then(flow.task("t", form=Access)).then(flow.wait("after"))
    return engine.start(flow, variables=STORED).tasks.get()


def send_page(user, task, **changes):
    client, url = as_user(user), f"/inbox/tasks/{task.pk}/"
    return client.post(url, dict(posted(client.get(url).text, changes).lists()))


def send_fields(user, task, action="complete", **changes):
    client, url = as_user(user), f"/api/tasks/{task.pk}/"
    data = {each["name"]: each["value"] for each in client.get(url).json()["form_fields"]}
    return client.post(f"{url}{action}/", {"data": data | changes}, "application/json")


@pytest.mark.parametrize("place", ["inbox", "api"])
def test_no_stored_secret_is_shown(user, task, place):
    shown = as_user(user).get(f"/{place}/tasks/{task.pk}/").text
    assert MASK in shown
    assert "hunter" not in shown
    assert "90210" not in shown


def test_no_stored_secret_is_shown_beside_an_error(user, task):
    shown = send_page(user, task, pin_key="many").text
    assert "errorlist" in shown
    assert "hunter" not in shown


@pytest.mark.parametrize("send", [send_page, send_fields])
@pytest.mark.parametrize("changes", [{"title": "New"}, {"api_token": "new", "pin_key": 1}])
def test_what_is_left_masked_keeps_its_value(user, task, send, changes):
    assert send(user, task, **changes).status_code in (200, 302)
    assert fresh(task).status == "completed"
    assert fresh(task.instance).variables == STORED | changes


@pytest.mark.parametrize("send", [send_page, send_fields])
def test_a_secret_in_a_draft_outlives_the_next_draft(user, task, send):
    engine.claim(task, by=user)
    send_fields(user, task, "draft", api_token="swordfish")
    assert send_fields(user, task, "draft", title="New").status_code == 200
    assert MASK not in str(fresh(task).draft)
    send(user, task)
    assert fresh(task.instance).variables == STORED | {"api_token": "swordfish", "title": "New"}


def test_the_secrets_of_a_formsets_rows_are_kept(user):
    flow = Workflow("w", subject=Note)
    Lines = forms.inlineformset_factory(Note, Note, fields=["text", "key"], extra=0)
    flow.begin.then(flow.task("t", form=Lines))
    line = Note.objects.create(text="old", key="hunter22", about=Note.objects.create())
    client, task = as_user(user), engine.start(flow, subject=line.about).tasks.get()
    assert "hunter22" not in client.get(f"/inbox/tasks/{task.pk}/").text
    formset = client.get(f"/api/tasks/{task.pk}/").json()["formset"]
    data = {formset["prefix"]: [formset["rows"][0] | {"text": "new"}]}
    client.post(f"/api/tasks/{task.pk}/complete/", {"data": data}, "application/json")
    assert fresh(line).text == "new"
    assert fresh(line).key == "hunter22"


@pytest.mark.parametrize("form", [Access, FILE.form_class, None])
def test_a_mask_that_stands_for_nothing_is_refused(user, flow, form):
    flow.begin.then(flow.task("t", form=form, into="answer"))
    url = f"/api/tasks/{engine.start(flow).tasks.get().pk}/complete/"
    response = as_user(user).post(url, {"data": STORED | {"api_token": MASK}}, "application/json")
    assert response.status_code == 400
    assert "mask" in response.text


def test_variables_that_were_copied_with_their_masks_start_nothing(flow, admin_client):
    flow.begin.then(flow.wait("w"))
    body = {"workflow": "w", "variables": {"config": {"password": MASK}}}
    assert admin_client.post("/api/instances/", body, "application/json").status_code == 400
    with pytest.raises(CommandError, match="holds a mask"):
        call_command("orchestra_start", "w", variables=f'{{"password": "{MASK}"}}')
    assert not Instance.objects.exists()


def test_a_hidden_value_that_the_site_checks_comes_back_as_it_was_shown(user, flow):
    class Checked(forms.Form):
        page_token = forms.CharField(widget=forms.HiddenInput, initial="first")

    flow.begin.then(flow.task("t", form=Checked))
    task = engine.start(flow).tasks.get()
    assert posted(as_user(user).get(f"/inbox/tasks/{task.pk}/").text)["page_token"] == "first"


LETTERS = [(letter, letter) for letter in "abc"]


class Picks(forms.Form):
    one_key = forms.ChoiceField(choices=LETTERS)
    radio_key = forms.ChoiceField(choices=LETTERS, widget=forms.RadioSelect)
    many_key = forms.MultipleChoiceField(choices=LETTERS, widget=forms.CheckboxSelectMultiple)
    box_key = forms.BooleanField(required=False)


PICKS_FILE = camunda(
    field("select", "one_key", values=options(*"abc")),
    field("radio", "radio_key", values=options(*"abc")),
    field("checklist", "many_key", values=options(*"abc")),
    field("checkbox", "box_key"),
)
PICKED = {"one_key": "b", "radio_key": "b", "many_key": ["a", "b"], "box_key": True}


def correction(form, variables):
    flow = Workflow("w", start_form=form)
    flow.begin.then(flow.task("t", form=form)).then(flow.wait("after"))
    return engine.start(flow, variables=variables).tasks.get()


@pytest.fixture(params=["correction", "file"])
def picking(request):
    if request.param == "file":
        return lambda variables: task_with(PICKS_FILE, **variables)
    return lambda variables: correction(Picks, variables)


def on_the_page(user, task):
    return posted(as_user(user).get(f"/inbox/tasks/{task.pk}/").text)


@pytest.mark.parametrize("is_ticked", [True, False])
def test_a_page_does_not_show_which_choice_is_a_stored_secret(user, picking, is_ticked):
    shown = on_the_page(user, picking(PICKED | {"box_key": is_ticked}))
    assert {name: shown.getlist(name) for name in PICKED} == {name: [MASK] for name in PICKED}


def test_a_choice_with_no_stored_value_has_no_mask(user, picking):
    assert MASK not in str(on_the_page(user, picking({})))


@pytest.mark.parametrize(
    ("sent", "changes"),
    [
        ({}, {}),
        ({"one_key": "c", "box_key": "false"}, {"one_key": "c", "box_key": False}),
        ({"many_key": ["c"]}, {"many_key": ["c"]}),
    ],
)
def test_a_masked_choice_is_kept_or_replaced(user, picking, sent, changes):
    send_page(user, task := picking(PICKED), **sent)
    assert fresh(task).status == "completed"
    assert fresh(task.instance).variables == PICKED | changes


def test_a_choice_beside_the_mask_is_refused_and_not_dropped(user, picking):
    send_page(user, task := picking(PICKED), many_key=["c", MASK])
    assert fresh(task).status == "open"


def test_a_secret_in_several_inputs_is_masked_and_kept(user):
    class Parts(forms.Form):
        split_secret = forms.SplitDateTimeField()
        picked_secret = forms.DateField(widget=forms.SelectDateWidget(years=[2031]))

    stored = {"split_secret": datetime(2031, 2, 3, tzinfo=UTC), "picked_secret": date(2031, 2, 3)}
    task = correction(Parts, stored)
    assert "2031" not in str([v for k, v in on_the_page(user, task).items() if "secret" in k])
    send_page(user, task)
    assert fresh(task).data == stored


def test_a_stored_secret_that_is_no_longer_a_choice_is_not_quoted_in_the_error(user, picking):
    shown = send_page(user, picking(PICKED | {"one_key": "hunter22"}), one_key=MASK).text
    assert "errorlist" in shown
    assert "hunter22" not in shown


class Phrase(forms.Form):
    phrase = forms.CharField()


@pytest.mark.parametrize("form", [Phrase, None])
def test_an_answer_that_goes_into_a_secret_variable_is_masked_in_the_story(user, flow, form):
    flow.begin.then(flow.task("t", form=form, into="password", shared=True))
    request = engine.start(flow, by=user)
    engine.complete(request.tasks.get(), data={"phrase": "hunter22"}, by=user)
    shown = as_user(user).get(f"/inbox/requests/{request.pk}/").text
    assert MASK in shown
    assert "hunter22" not in f"{shown}{list(request.events.values('data'))}"


def test_a_form_from_a_file_masks_the_item_of_a_secret_list(user, flow):
    file = camunda({"type": "text", "text": "{{item}} {{this}}"}, field("textfield", "item"))
    flow.begin.then(flow.task("t", form=file.form_class, for_each=ForEach("api_tokens")))
    task = engine.start(flow, variables={"api_tokens": ["hunter22"]}).tasks.get()
    for place in ("inbox", "api"):
        assert "hunter22" not in as_user(user).get(f"/{place}/tasks/{task.pk}/").text
    send_page(user, task)
    assert fresh(task).data == {"item": "hunter22"}


def test_such_an_answer_is_masked_though_release_1_1_stored_it_in_clear(user, flow):
    flow.begin.then(flow.task("t", form=Phrase, into="password", shared=True))
    request = engine.start(flow, by=user)
    engine.complete(request.tasks.get(), data={"phrase": "hunter22"}, by=user)
    completions = request.events.filter(kind="task_completed")
    in_clear = {"answers": [{"label": "Phrase", "value": "hunter22"}]}
    completions.update(data=completions.get().data | in_clear)
    assert "hunter22" not in as_user(user).get(f"/inbox/requests/{request.pk}/").text
    [exported] = audit.records(completions)
    assert exported["details"]["answers"] == [{"label": "Phrase", "value": MASK}]
