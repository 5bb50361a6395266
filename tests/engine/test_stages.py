"""A subject's `StageField` says where its newest request stands."""

import pytest
from django.db import models
from django.test.utils import isolate_apps

from orchestra import Lane, Workflow, engine
from orchestra.exceptions import DefinitionError
from orchestra.models import StageField
from tests.database import atomic
from tests.helpers import DAY, complete, fresh, notes, signal, token_at
from tests.testapp.models import Note, Permit, Renewal

pytestmark = pytest.mark.usefixtures("workflows")


@pytest.fixture
def permit():
    return Permit.objects.create()


def define(name="w", **options):
    flow = Workflow(name, subject=Permit, replace=True, **options)
    review = flow.wait("review", outcomes=["yes", "no", "drop", "break"], stage="in review")
    flow.begin.then(review).on("yes").then(flow.wait("between")).then(
        flow.step(lambda ctx: None, id="print", background=True, stage="printing")
    ).then(flow.wait("post", stage="posting")).then(flow.end("issued", stage="issued"))
    review.on("no").then(flow.end("refused", error="no", stage="refused"))
    review.on("drop").then(flow.end("dropped"))
    review.on("break").then(flow.end("broken", error="broken"))
    review.after(DAY, stage="late").then(flow.wait("chase"))
    return flow


def stage_of(permit):
    return fresh(permit).stage


def test_it_holds_the_last_stage_entered_whoever_takes_the_turn(permit, workflows):
    instance = engine.start(define(), subject=permit)
    assert stage_of(permit) == "in review"
    signal(instance, "review", "yes")
    assert stage_of(permit) == "in review"
    signal(instance, "between")
    assert stage_of(permit) == "printing"
    workflows.drain()
    assert stage_of(permit) == "posting"
    signal(instance, "post")
    assert stage_of(permit) == "issued"


@pytest.mark.parametrize(
    ("outcome", "stage"), [("no", "refused"), ("drop", "completed"), ("break", "failed")]
)
def test_an_end_gives_its_stage_or_else_the_status(permit, outcome, stage):
    signal(engine.start(define(), subject=permit), "review", outcome)
    assert stage_of(permit) == stage


def test_a_timeout_a_move_and_a_deadline(permit, workflows):
    instance = engine.start(define(timeout=2 * DAY), subject=permit)
    workflows.advance(days=1)
    assert stage_of(permit) == "late"
    engine.move(token_at(instance, "chase"), "post")
    assert stage_of(permit) == "posting"
    workflows.advance(days=1)
    assert stage_of(permit) == "timed_out"


def test_an_end_that_one_branch_reached_does_not_outlast_a_cancellation(permit):
    flow = Workflow("w", subject=Permit)
    flow.begin.then(flow.wait("slow"), flow.end("quick", stage="half done"))
    instance = engine.start(flow, subject=permit)
    assert stage_of(permit) == "half done"
    engine.cancel(instance)
    assert stage_of(permit) == "cancelled"


def test_save_never_changes_it(permit):
    engine.start(define(), subject=permit)
    permit.text = "Edited"
    permit.save()
    permit.stage = "issued"
    permit.save(update_fields=["stage"])
    assert (fresh(permit).text, stage_of(permit)) == ("Edited", "in review")
    twin = fresh(permit)
    twin.pk = None
    twin.save()
    [another] = Permit.objects.bulk_create([Permit(stage="issued")])
    assert (twin.stage, another.stage) == ("", "")
    assert Permit.objects.filter(stage="").count() == 2


def test_it_is_rolled_back_with_its_turn(permit):
    instance = engine.start(define(), subject=permit)
    with pytest.raises(ZeroDivisionError), atomic():  # noqa: PT012
        signal(instance, "review", "no")
        raise ZeroDivisionError
    assert stage_of(permit) == "in review"


def test_only_the_newest_instance_writes_each_field(permit):
    claim = engine.start(define("expense"), subject=permit)
    plain = Workflow("plain", subject=Permit)
    plain.begin.then(plain.wait("hold"))
    newer = engine.start(plain, subject=permit)
    assert Permit.objects.values_list("stage", "claim_stage").get() == ("", "in review")
    signal(claim, "review", "no")
    assert Permit.objects.values_list("stage", "claim_stage").get() == ("", "refused")
    signal(newer, "hold")
    assert Permit.objects.values_list("stage", "claim_stage").get() == ("completed", "refused")


def test_a_queued_or_deferred_start_takes_over_at_once(permit, workflows):
    signal(engine.start(define(), subject=permit), "review", "no")
    engine.start_many(define(lane=Lane(limit=1)), [{"subject": permit}])
    assert stage_of(permit) == ""
    workflows.drain()
    assert stage_of(permit) == "in review"


@pytest.mark.parametrize(("has_its_own", "stage"), [(False, "in review"), (True, "calling")])
def test_a_childs_stages_count_if_it_has_the_same_subject(permit, has_its_own, stage):
    other = Permit.objects.create()
    flow = Workflow("parent", subject=Permit)
    subject = (lambda ctx: other) if has_its_own else None
    flow.begin.then(flow.call("call", define(), subject=subject, stage="calling"))
    engine.start(flow, subject=permit)
    assert (stage_of(permit), stage_of(other)) == (stage, "")


def test_a_successor_goes_on_in_its_predecessors_stage(permit, workflows):
    def check(ctx):
        assert notes()

    flow = Workflow("w", subject=Permit)
    checking = flow.step(check, on_failure="fail")
    flow.begin.then(flow.wait("idle")).then(flow.wait("busy", stage="busy")).then(checking)
    checking.then(flow.task("last")).then(flow.end("again", continue_as_new=True))
    instance = engine.start(flow, subject=permit)
    signal(instance, "idle")
    signal(instance, "busy")
    workflows.drain()
    assert stage_of(permit) == "failed"
    Note.objects.create(text="Mended")
    redriven = engine.redrive(instance)
    assert stage_of(permit) == "busy"
    complete(redriven, "last")
    assert (fresh(redriven).status, stage_of(permit)) == ("continued", "busy")


def test_a_stage_is_no_part_of_the_version_and_follows_a_renumbered_timeout(permit, workflows):
    def deploy(stage, *, has_another=False):
        flow = Workflow("w", subject=Permit, replace=True)
        review = flow.begin.then(flow.wait("review"))
        if has_another:
            review.after(3 * DAY, stage="wrong").then(flow.end("other"))
        review.after(DAY, stage=stage).then(flow.wait("chase"))
        return flow

    instance = engine.start(deploy(None), subject=permit)
    assert engine.start(deploy("late"), subject=Permit.objects.create()).version == instance.version
    deploy("late", has_another=True)
    workflows.advance(days=1)
    assert stage_of(permit) == "late"


@pytest.mark.parametrize("stage", ["", 7, "x" * 65, "two\nlines"])
def test_a_stage_that_cannot_be_stored_is_a_mistake(permit, stage):
    flow = Workflow("w", subject=Permit)
    flow.begin.then(flow.wait("hold", stage=stage))
    with pytest.raises(DefinitionError, match="The stage of 'hold' is"):
        engine.start(flow, subject=permit)


@isolate_apps("tests.testapp")
def test_a_field_that_no_turn_could_write_is_reported():
    class Licence(models.Model):  # noqa: DJ008
        stage = StageField("expens", max_length=16)

        class Meta:
            app_label = "testapp"

    short, unknown = Licence._meta.get_field("stage").check()
    assert "64 characters" in short.msg
    assert "expense" in unknown.hint


def test_a_childs_later_turns_change_the_stage_too(permit, workflows):
    flow = Workflow("parent", subject=Permit)
    flow.begin.then(flow.call("call", define())).then(flow.wait("after"))
    child = engine.start(flow, subject=permit).children.get()
    signal(child, "review", "yes")
    signal(child, "between")
    assert stage_of(permit) == "printing"
    workflows.drain()
    assert stage_of(permit) == "posting"
    engine.cancel(child.root)
    assert stage_of(permit) == "cancelled"


@pytest.mark.parametrize("order", [1, -1], ids=["parent first", "heir first"])
def test_a_row_is_one_subject_whichever_of_its_models_an_instance_was_given(order):
    renewal = Renewal.objects.create()
    subjects = (renewal.permit_ptr, renewal)[::order]
    older, _ = (engine.start(define(), subject=subject) for subject in subjects)
    engine.cancel(older)
    renewal.save()
    assert stage_of(renewal) == "in review"


def test_an_operators_move_in_a_child_changes_the_stage(permit):
    flow = Workflow("parent", subject=Permit)
    flow.begin.then(flow.call("call", define()))
    child = engine.start(flow, subject=permit).children.get()
    engine.move(token_at(child, "review"), "post")
    assert stage_of(permit) == "posting"
