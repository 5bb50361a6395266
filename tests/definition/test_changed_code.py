"""A live instance never runs a function, or goes without a form, on the strength of a guess."""

from datetime import UTC, timedelta
from functools import partial

import pytest
from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone

from orchestra import Calendar, ForEach, Quorum, Retry, Workflow, engine
from orchestra.definition.registry import registry
from orchestra.exceptions import Conflict
from orchestra.models import WorkflowVersion
from orchestra.store import versions
from tests.definition.test_deploys import errors, in_30_days, running
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import (
    DAY,
    HOUR,
    complete,
    fresh,
    incident,
    notes,
    noting,
    signal,
    signal_item,
    status,
    token_at,
    waiting,
)
from tests.testapp.models import Note

pytestmark = pytest.mark.usefixtures("workflows")


def restart():
    """Be a new process, which knows of older versions only what is stored."""
    versions.forget()


def store_as_release_1_1_did():
    WorkflowVersion.objects.update(bindings=None)
    restart()


def in_an_hour(ctx):
    return timezone.now() + HOUR


def after(span, ctx):
    return timezone.now() + span


def closure(span):
    return lambda ctx: timezone.now() + span


def with_options(**span):
    return lambda ctx: timezone.now() + timedelta(**span)


def the_longest(spans):
    return lambda ctx: timezone.now() + max(spans)


def in_working_time(span):
    return lambda ctx: span.after(timezone.now(), UTC)


def deploy(due, *path, **options):
    """Give the review one timeout with no id, which leads along `path`."""
    flow = Workflow("w", replace=True)
    node = flow.begin.then(flow.wait("draft")).then(flow.wait("review")).at(due, **options)
    for id in path:
        node = node.then(noting(flow, id))
    return flow


@pytest.mark.parametrize(
    ("before", "today"),
    [
        (in_30_days, in_an_hour),
        (lambda ctx: timezone.now() + 30 * DAY, lambda ctx: timezone.now() + HOUR),
        (closure(30 * DAY), closure(HOUR)),
        (partial(after, 30 * DAY), partial(after, HOUR)),
        (with_options(days=30), with_options(hours=1)),
        (the_longest([30 * DAY]), the_longest([HOUR])),
        (the_longest({30 * DAY}), the_longest({HOUR})),
        (in_working_time(Calendar().days(30)), in_working_time(Calendar().hours(1))),
    ],
    ids=["functions", "lambdas", "closures", "partials", "dicts", "lists", "sets", "working times"],
)
@pytest.mark.parametrize("path", [["remind"], ["remind", "rejected"], []], ids=str)
def test_a_timeout_that_has_replaced_another_is_not_taken_for_it(workflows, before, today, path):
    instance = engine.start(deploy(before, "rejected"))
    flow = deploy(today, *path)
    if "rejected" not in path:
        flow.handler("rejected")(lambda ctx: None)
    restart()
    [error] = errors()
    assert "'review:at:1'" in error
    signal(instance, "draft")
    workflows.advance(2 * HOUR)
    assert incident(instance).kind == "deployment"


def test_nor_is_a_reminder_taken_for_a_deadline(workflows):
    instance = engine.start(deploy(in_30_days))
    deploy(in_an_hour, interrupt=False)
    signal(instance, "draft")
    assert incident(instance).kind == "deployment"


def test_the_same_function_is_recognised_though_it_leads_elsewhere():
    instance = engine.start(deploy(closure(30 * DAY), "rejected"))
    deploy(closure(30 * DAY), "declined")
    restart()
    signal(instance, "draft")
    assert token_at(instance, "review:at:1").due_at == timezone.now() + 30 * DAY


def test_a_version_that_recorded_no_functions_is_not_guessed_at():
    instance = engine.start(deploy(in_30_days, "rejected"))
    deploy(in_30_days, "warn", "rejected")
    store_as_release_1_1_did()
    signal(instance, "draft")
    assert "ambiguous" in incident(instance).message


def test_such_a_version_records_its_functions_once_a_sweep_runs_with_them(workflows):
    instance = engine.start(deploy(in_30_days, "rejected"))
    store_as_release_1_1_did()
    workflows.drain()
    deploy(in_30_days, "warn", "rejected")
    restart()
    signal(instance, "draft")
    assert waiting(instance) == ["review"]
    assert not instance.incidents.exists()


def test_a_condition_on_all_items_is_not_taken_for_the_test_of_one_vote():
    def define(until):
        flow = Workflow("w", replace=True)
        flow.begin.then(flow.wait("vote", for_each=ForEach("[1, 2]", until=until)))
        return flow

    instance = engine.start(define(Quorum(1, when=lambda ctx: False)))
    define(lambda ctx: True)
    signal_item(instance, 0)
    assert incident(instance).kind == "deployment"


@pytest.mark.parametrize(("error", "attempts"), [(ConnectionResetError, 3), (KeyError, 1)])
def test_a_removed_step_is_retried_only_on_what_it_named(workflows, error, attempts):
    def charge(ctx):
        Note.objects.create(text="charge")
        raise error

    flow = Workflow("w")
    flow.begin.then(flow.step(charge, background=True, retry=Retry(3, on=ConnectionError)))
    engine.start(flow)
    deploy(in_an_hour).handler("charge")(charge)
    restart()
    workflows.advance(HOUR)
    assert len(notes()) == attempts


def test_an_old_process_does_not_run_its_own_inline_function_for_a_new_version(workflows):
    def define(function, *later):
        flow = Workflow("w", replace=True)
        node = flow.begin.then(flow.wait("w")).then(flow.step(function, id="price"))
        for id in later:
            node.then(flow.end(id))
        return flow

    engine.start(define(lambda ctx: {"price": "old"}))
    old = registry["w"]
    instance = engine.start(define(lambda ctx: {"price": "new"}, "priced"))
    with running(old):
        signal(instance, "w")
    workflows.advance(minutes=1)
    assert fresh(instance).variables == {"price": "new"}


@pytest.mark.parametrize("catcher", ["on_compensation", "on_error"])
def test_the_doctor_names_a_function_that_no_flow_from_a_token_leads_to(catcher):
    flow = Workflow("w")
    flow.begin.then(book := noting(flow, "book")).then(flow.wait("w"))
    host = book if catcher == "on_compensation" else flow.during
    getattr(host, catcher)().then(noting(flow, "refund"))
    engine.start(flow)
    deploy(in_an_hour)
    [error] = errors()
    assert "'refund'" in error


def test_the_doctor_names_a_child_that_is_no_longer_defined(flow):
    child = Workflow("child")
    child.begin.then(child.end("done"))
    flow.begin.then(flow.wait("w")).then(flow.call("call", child))
    engine.start(flow)
    del registry["child"]
    [error] = errors()
    assert "calls 'child'" in error


class ReasonForm(forms.Form):
    reason = forms.CharField()


FORM = ext(
    '<c:formData><c:formField id="reason" type="string">'
    '<c:validation><c:constraint name="required"/></c:validation></c:formField></c:formData>'
)


def draw(id, form="in the file", **options):
    source = file(f'<userTask id="{id}">{FORM if form == "in the file" else ""}</userTask>')
    flow = Workflow.from_bpmn(source, **{"forms": True, "replace": True, **options})
    if form == "a handler":
        flow.handler(id, role="form")(ReasonForm)
    return flow


@pytest.mark.parametrize("stored", [restart, store_as_release_1_1_did])
@pytest.mark.parametrize("form", ["in the file", "a handler"])
@pytest.mark.parametrize("change", ["renamed", "undefined"])
def test_a_drawn_task_is_not_completed_without_its_form(form, change, stored):
    instance = engine.start(draw("review", form))
    draw("check", form)
    if change == "undefined":
        del registry["w"]
    stored()
    with pytest.raises(Conflict, match="form of 'review'"):
        complete(instance, "review")
    [error] = errors()
    assert "flow.handler('review', role='form')" in error


def test_a_handler_gives_a_renamed_task_its_form_back():
    instance = engine.start(draw("review"))
    draw("check").handler("review", role="form")(ReasonForm)
    assert errors() == []
    with pytest.raises(ValidationError):
        complete(instance, "review")


def test_a_task_whose_form_is_no_longer_loaded_is_not_completed_without_it(workflows):
    instance = engine.start(draw("review"))
    draw("review", forms=None)
    workflows.drain()
    with pytest.raises(Conflict, match="form of 'review'"):
        complete(instance, "review")


@pytest.mark.parametrize("change", ["renamed", "undefined"])
def test_a_drawn_task_that_had_no_form_needs_none(change):
    instance = engine.start(draw("review", form=None))
    draw("check")
    if change == "undefined":
        del registry["w"]
    assert errors() == []
    complete(instance, "review")
    assert status(instance) == "completed"


@pytest.mark.parametrize("swept", [True, False])
@pytest.mark.parametrize("form", ["in the file", "a handler"])
def test_a_form_that_leaves_a_drawn_task_is_needed_only_by_older_instances(workflows, form, swept):
    older = engine.start(draw("review", form))
    workflows.advance(HOUR)
    newer = engine.start(draw("review", form=None))
    assert newer.version == older.version
    if swept:
        workflows.advance(HOUR)
        draw("review", form=None)
        workflows.drain()
    [error] = errors()
    assert "which 1 live instance(s) need" in error
    with pytest.raises(Conflict, match="form of 'review'"):
        complete(older, "review")
    complete(newer, "review")
