"""A request reads the same after a deploy has renamed or removed its nodes."""

from io import StringIO

import pytest
from django import forms
from django.core.management import call_command

from orchestra import Workflow, engine
from orchestra.definition.registry import registry
from orchestra.engine.verbs import requests
from orchestra.store import versions
from tests.helpers import status
from tests.inbox.visiting import as_user, request_url, task_url, words

pytestmark = pytest.mark.usefixtures("workflows")


class NoteForm(forms.Form):
    note = forms.CharField()


def deploy(task="pack", step="book", shared=True, withdrawable=True):
    flow = Workflow("w", withdrawable=withdrawable and [task], replace=True)
    options = {"description": "Use the grey case.", "shared": shared, "form": NoteForm}
    pack = flow.task(task, groups=["managers"], label="Pack the instrument", **options)
    book = flow.step(lambda ctx: None, id=step, label="Book the courier")
    flow.begin.then(pack).then(book).then(flow.wait("lab"))
    if task != "pack":
        flow.handler("pack", role="form")(NoteForm)
        flow.handler("book")(lambda ctx: None)


def rename(**options):
    deploy("prepare", "ship", **options)


def pack(instance, by):
    engine.complete(instance.tasks.get(), data={"note": "Dented lid"}, by=by)


def page(instance):
    return words(as_user(instance.started_by).get(request_url(instance)))


@pytest.fixture
def instance(owner, reviewer):
    deploy()
    return engine.start("w", by=owner)


@pytest.mark.parametrize(
    "story", ["pack rename", "rename pack", "pack rename migrate", "pack retire"]
)
def test_its_story_keeps_its_answers_and_its_steps(instance, reviewer, story):
    actions = {
        "pack": lambda: pack(instance, reviewer),
        "rename": rename,
        "migrate": lambda: engine.migrate(instance),
        "retire": lambda: registry.pop("w"),
    }
    for action in story.split():
        actions[action]()
    told = page(instance)
    assert "Dented lid" in told
    assert "“Book the courier” was done" in told
    assert "“Pack the instrument” went to" in told


def test_an_open_task_keeps_its_instructions_and_what_comes_next(instance, reviewer):
    rename()
    shown = words(as_user(reviewer).get(task_url(instance)))
    assert "Use the grey case." in shown
    assert "Book the courier" in page(instance)


def test_an_answer_that_was_given_in_private_stays_private(instance, reviewer):
    deploy(shared=False)
    pack(instance, reviewer)
    rename()
    assert "Dented lid" not in page(instance)


def test_sharing_can_be_taken_back_while_the_task_is_in_the_code(instance, reviewer):
    pack(instance, reviewer)
    deploy(shared=False)
    assert "Dented lid" not in page(instance)


def test_it_can_still_be_withdrawn(instance, owner):
    rename()
    assert "Withdraw this request" in page(instance)
    requests.withdraw(instance, owner, "")
    assert status(instance) == "cancelled"


def test_unless_the_workflow_no_longer_allows_that(instance):
    rename(withdrawable=False)
    assert "Withdraw this request" not in page(instance)


def test_sharing_that_was_taken_back_does_not_return_with_a_new_name(instance, reviewer, workflows):
    pack(instance, reviewer)
    deploy(shared=False)
    workflows.advance(minutes=1)
    rename(shared=False)
    assert "Dented lid" not in page(instance)


def test_a_timeout_that_fired_keeps_its_name_when_a_migration_renumbers_it(owner, workflows):
    def deploy(*earlier):
        flow = Workflow("w", replace=True)
        task = flow.begin.then(flow.task("review", label="Review"))
        for label in earlier:
            task.after("P1D", interrupt=False, label=label).then(flow.end("nudged"))
        task.after("P5D", label="Five days passed").then(flow.wait("escalated"))

    deploy()
    instance = engine.start("w", by=owner)
    workflows.advance(days=6)
    deploy("Nudge time")
    engine.migrate(instance)
    call_command("orchestra_show", str(instance.pk), stdout=(shown := StringIO()))
    assert "Time was up: “Five days passed”" in shown.getvalue()
    assert "Nobody answered “Review” in time" in page(instance)


def test_the_end_of_a_child_is_not_called_the_end_of_the_request(flow, owner):
    child = Workflow("child")
    child.begin.then(child.task("pack")).then(child.end("ready"))
    flow.begin.then(flow.call("call", child)).then(flow.task("use"))
    told = page(engine.start(flow, by=owner))
    assert "Then: “Ready”." in told


@pytest.mark.django_db(transaction=True)
def test_a_start_records_that_a_task_was_made_private_though_no_sweep_runs(owner, reviewer):
    deploy()
    pack(instance := engine.start("w", by=owner), reviewer)
    versions.forget()  # As in a new process.
    deploy(shared=False)
    engine.start("w")
    rename()
    assert "Dented lid" not in page(instance)
