import json
from pathlib import Path

import pytest
from django import forms
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.core.serializers.json import DjangoJSONEncoder

from orchestra import Workflow, engine
from orchestra.engine.verbs.tasks import keep_typing
from orchestra.exceptions import InvalidInput
from orchestra.models import Event, Instance, Task
from orchestra.store import retention, uploads
from tests.database import ALIAS
from tests.factories import ExpenseFactory, User, people
from tests.helpers import (
    decide,
    events,
    failing,
    fresh,
    incident,
    status,
    tables,
    tasks_of,
    writes_nothing,
)
from tests.inbox.visiting import as_user, request_url, words

pytestmark = pytest.mark.usefixtures("workflows")


class Proof(forms.Form):
    scan = forms.FileField()
    remark = forms.CharField(required=False)


@pytest.fixture(autouse=True)
def cast(db):
    global leaver, colleague, cover
    [leaver] = people("zelda", first_name="Zéphyrine", last_name="Quux")
    colleague, cover = people("colleague cover")


@pytest.fixture
def stored(settings):
    """Lists the uploads, without their markers, which stay as no test's transaction commits."""
    return lambda: sorted(path.name for path in Path(settings.MEDIA_ROOT).rglob("*.pdf"))


def upload(name):
    return SimpleUploadedFile(name, b"private")


def purge():
    call_command("orchestra_purge", older_than="PT0S", verbosity=0)


def traces():
    everything = json.dumps(tables(), cls=DjangoJSONEncoder, ensure_ascii=False).lower()
    return [word for word in ("zelda", "zéphyrine", "quux") if word in everything]


def proved(**options):
    flow = Workflow("proof", replace=True)
    flow.begin.then(flow.task("prove", form=Proof))
    instance = engine.start(flow, by=leaver, **options)
    engine.complete(instance.tasks.get(), files={"scan": upload("zelda.pdf")}, by=leaver)
    return instance


def busy(flow):
    """Start an instance that lives on, in which the leaver does all that a person can."""
    flow.begin.then(flow.task("a"), flow.task("b"), flow.task("c"), failing(flow, "s"))
    flow.begin.then(flow.receive("r", "ping"), flow.task("d", users=[leaver]))
    instance = engine.start(flow, by=leaver)
    a, b, c, d = instance.tasks.order_by("node")
    engine.claim(a, by=leaver)
    engine.complete(a, by=leaver)
    engine.assign(b, leaver, by=engine.SYSTEM, reason=f"Ask {leaver.email} first")
    engine.save_draft(b, {"note": "Zelda's draft"}, by=leaver)
    engine.unclaim(b, by=leaver)
    engine.save_draft(c, {"note": "Somebody else's"}, by=colleague)
    engine.delegate(leaver, cover, by=leaver, reason="Zelda is in hospital")
    engine.complete(d, by=cover)
    engine.comment(instance, f"Write to {leaver.email.upper()}.", by=cover)
    engine.skip(incident(instance), by=leaver)
    engine.send("ping", by=leaver)
    engine.send("unheard", by=leaver)
    return instance


def test_no_trace_is_left_after_forget_and_a_purge(flow, settings, stored, workflows):
    settings.ORCHESTRA = {"PURGE_FILES": True}
    live = busy(flow)
    engine.comment(proved(), "See this", files=[upload("zelda-2.pdf")], by=leaver)
    assert stored() == ["zelda-2.pdf", "zelda.pdf"]
    assert traces() == ["zelda"]

    engine.forget(leaver)
    purge()
    assert traces() == []
    assert stored() == []
    assert list(Instance.objects.all()) == [live]
    assert live.tasks.get(node="c").draft == {"note": "Somebody else's"}

    leaver.delete()
    workflows.drain()
    for _ in "bc":
        decide(colleague)
    assert status(live) == "completed"


def test_history_still_tells_one_person_from_another(flow):
    instance = busy(flow)
    report = engine.forget(leaver)
    assert report.pseudonym != engine.forget(colleague).pseudonym
    assert report.drafts == 1
    assert "variables" in str(report)
    own, in_their_place = events(instance, "task_completed")
    assert own.actor_name == in_their_place.data["on_behalf_of"] == report.pseudonym
    assert in_their_place.actor == cover
    assert f"standing in for {report.pseudonym}" in words(as_user(cover).get(request_url(instance)))


def test_forgetting_twice_changes_nothing(flow):
    busy(flow)
    first = engine.forget(leaver)
    second = engine.forget(leaver)
    assert second.pseudonym == first.pseudonym
    assert (second.events, second.drafts) == (0, 0)


def test_a_name_that_they_had_earlier_goes_too():
    instance = proved()
    setattr(leaver, leaver.USERNAME_FIELD, "renamed@example.com")
    leaver.save()
    report = engine.forget(leaver)
    assert {event.actor_name for event in instance.events.all()} <= {"", report.pseudonym}


def test_someone_who_was_deleted_is_forgotten_by_name():
    instance, name = proved(), str(leaver)
    leaver.delete()
    report = engine.forget(name)
    assert events(instance, "task_completed")[0].actor_name == report.pseudonym


def test_it_says_whose_variables_name_them(flow):
    flow.begin.then(flow.wait("w"))
    engine.start(flow, variables={"name": "Somebody"})
    named = engine.start(flow, variables={"people": ["Zéphyrine Quux"]})
    assert engine.forget(leaver).mentioned_in == [named.pk]


def test_a_forgotten_requester_still_cannot_approve(flow):
    flow.begin.then(flow.task("first")).then(flow.approval("ok", [leaver]))
    instance = engine.start(flow, by=leaver)
    engine.forget(leaver)
    decide(colleague)
    assert "is an approver" in incident(instance).message
    assert tasks_of(leaver) == []


@pytest.mark.parametrize("nobody", [None, "", " ", 7])
def test_it_refuses_what_is_no_person(nobody):
    with pytest.raises(InvalidInput, match="Expected a user"):
        engine.forget(nobody)


def test_files_stay_unless_the_site_asks(stored):
    proved()
    purge()
    assert not Task.objects.exists()
    assert stored() == ["zelda.pdf"]


def test_a_purge_leaves_a_subjects_file_and_one_that_data_only_names(flow, settings, stored):
    settings.ORCHESTRA = {"PURGE_FILES": True}
    proved(subject=ExpenseFactory(receipt=upload("receipt.pdf")))
    flow.begin.then(flow.task("t"))
    task = engine.start(flow).tasks.get()
    own = default_storage.save("own.pdf", upload("own.pdf"))
    engine.complete(task, data={"a": own, "b": f"orchestra/{task.pk}/../../{own}"}, by=leaver)
    purge()
    assert stored() == ["own.pdf", "receipt.pdf"]


def test_a_file_that_could_not_be_deleted_is_tried_again(settings, stored, monkeypatch):
    def refuse(name):
        raise PermissionError

    settings.ORCHESTRA = {"PURGE_FILES": True}
    proved()
    with monkeypatch.context() as patch:
        patch.setattr(default_storage, "delete", refuse)
        with pytest.raises(CommandError, match="1 file"):
            purge()
    purge()
    assert stored() == []


def test_a_redriven_instance_keeps_the_files_that_it_took_over(flow, settings, stored, workflows):
    settings.ORCHESTRA = {"PURGE_FILES": True}
    flow.begin.then(flow.task("prove", form=Proof)).then(failing(flow, "s"))
    first = engine.start(flow)
    engine.complete(first.tasks.get(), files={"scan": upload("scan.pdf")}, by=leaver)
    engine.fail(incident(first))
    second = engine.redrive(first)
    engine.skip(incident(second))
    call_command("orchestra_purge", older_than="PT0S", status=["failed"], verbosity=0)
    assert list(Instance.objects.all()) == [fresh(second)]
    assert stored() == ["scan.pdf"]
    purge()
    assert stored() == []


def test_files_pass_on_even_if_a_run_in_the_middle_is_purged_first(flow, settings, stored):
    settings.ORCHESTRA = {"PURGE_FILES": True}
    flow.begin.then(flow.task("prove", form=Proof)).then(failing(flow, "s"))
    runs = [engine.start(flow)]
    engine.complete(runs[0].tasks.get(), files={"scan": upload("scan.pdf")}, by=leaver)
    for _ in range(2):
        engine.fail(incident(runs[-1]))
        runs.append(engine.redrive(runs[-1]))
    engine.skip(incident(runs[2]))
    for run in (runs[1], runs[0]):
        retention.purge(ALIAS, [run.pk], Instance.objects.all())
    uploads.delete_released(ALIAS)
    assert list(Instance.objects.all()) == [runs[2]]
    assert stored() == ["scan.pdf"]


def test_a_file_stays_while_any_run_that_had_it_does(flow, settings, stored):
    settings.ORCHESTRA = {"PURGE_FILES": True}
    again = flow.end("again", continue_as_new=True)
    flow.begin.then(flow.task("prove", form=Proof)).then(failing(flow, "s")).then(again)
    first = engine.start(flow)
    engine.complete(first.tasks.get(), files={"scan": upload("scan.pdf")}, by=leaver)
    engine.fail(incident(first))
    second = engine.redrive(first)
    engine.skip(incident(second))
    third = fresh(second).successor
    engine.cancel(third)
    for run in (second, third):
        call_command("orchestra_purge", "--instance", str(run.pk), verbosity=0)
    assert list(Instance.objects.all()) == [first]
    assert stored() == ["scan.pdf"]
    purge()
    assert stored() == []


def test_a_file_is_not_left_with_a_run_that_is_being_purged(flow, settings, stored):
    settings.ORCHESTRA = {"PURGE_FILES": True}
    flow.begin.then(flow.task("prove", form=Proof)).then(failing(flow, "s"))
    first = engine.start(flow)
    engine.complete(first.tasks.get(), files={"scan": upload("scan.pdf")}, by=leaver)
    engine.fail(incident(first))
    second = engine.redrive(first)
    engine.skip(incident(second))
    retention._mark(ALIAS, [second.pk], Instance.objects.all())
    retention.purge(ALIAS, [first.pk], Instance.objects.all())
    purge()
    assert stored() == []


def test_one_instance_is_purged_only_if_it_can_be(flow):
    live = busy(flow)
    with pytest.raises(CommandError, match="cannot be purged"):
        call_command("orchestra_purge", "--instance", str(live.pk))


def test_a_forgotten_requester_is_still_excluded_after_a_redrive(flow):
    review = flow.task("t", exclude=lambda ctx: [ctx.instance.started_by])
    flow.begin.then(failing(flow, "s")).then(review)
    failed = engine.start(flow, by=leaver)
    engine.fail(incident(failed))
    engine.forget(leaver)
    engine.skip(incident(engine.redrive(failed)))
    assert len(tasks_of(colleague)) == 1
    assert tasks_of(leaver) == []


@pytest.mark.parametrize("word", ["May", "1001"])
def test_what_only_looks_like_their_name_is_left_alone(flow, word):
    [namesake] = people("someone", first_name=word)
    flow.begin.then(flow.task("t"), failing(flow, "s", ValueError(f"Not before {word}, or may")))
    instance = engine.start(flow)
    engine.set_variables(instance, {"month": word}, by=colleague)
    with writes_nothing():
        assert engine.forget(namesake).mentioned_in == [instance.pk]


def test_a_living_namesake_is_left_alone(flow, monkeypatch):
    # A login may be an address, and an address has no namesakes.
    monkeypatch.setattr(User, "__str__", lambda user: "Zelda Smith")
    flow.begin.then(flow.task("t"))
    engine.assign(engine.start(flow).tasks.get(), leaver, by=leaver)
    assert Event.objects.filter(actor_name="Zelda Smith").exists()
    with writes_nothing():
        assert "No event has that name" in str(engine.forget("Zelda Smith"))


@pytest.mark.parametrize("then", ["cancel", "type on", "delete"])
def test_no_draft_is_left(flow, then):
    flow.begin.then(flow.task("t"))
    task, person = engine.start(flow).tasks.get(), leaver
    engine.save_draft(task, {"note": "Quux"}, by=leaver)
    if then == "cancel":
        engine.cancel(task.instance)
    elif then == "type on":
        keep_typing(task, {"note": "Quux again"}, by=leaver)
    else:
        person = [str(leaver), leaver.email]
        leaver.delete()
    assert engine.forget(person).drafts == 1
    assert traces() == []


def test_keys_messages_and_old_values_are_reported(flow):
    flow.begin.then(flow.wait("w"))
    keyed, changed = engine.start(flow, unique_key=leaver.email), engine.start(flow)
    engine.set_variables(changed, {"owner": "Zéphyrine Quux"})
    engine.unset_variables(changed, ["owner"])
    message = engine.send("unheard", key=leaver.email)
    report = engine.forget(leaver)
    assert report.mentioned_in == [keyed.pk, changed.pk]
    assert report.messages == [message.pk]


def test_their_decision_is_not_credited_to_the_system(admin_client):
    instance = proved()
    pseudonym = engine.forget(leaver).pseudonym
    page = words(admin_client.get(f"/admin/orchestra/task/?q={instance.pk}"))
    assert pseudonym in page
    assert "The system" not in page
