"""A migration that would change work in progress is refused, and writes nothing."""

import pytest

from orchestra import ForEach, Workflow, engine
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.models import WorkflowVersion
from tests.engine.test_migrating_options import deploy, each, migrated, refund, refused, task
from tests.factories import UserFactory
from tests.formats.bpmn.drawing import zeebe
from tests.formats.bpmn.test_running import file
from tests.helpers import (
    DAY,
    HOUR,
    fresh,
    incident,
    noting,
    signal_item,
    status,
    writes_nothing,
)

pytestmark = pytest.mark.usefixtures("workflows")

TEAMS = {"teams": [["a", "b"], ["c"]], "n": 1, "names": {"a": [1]}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("teams[1]", "feel: teams[1]"),
        ("feel: teams[1]", "teams[1]"),
        ("juel: teams[1]", "feel: teams[1]"),
        ("teams [n]", "feel: teams [n]"),
        ("[None]", "feel: [None]"),
        ("['1' + '2']", "juel: ['1' + '2']"),
    ],
)
def test_a_list_that_another_language_may_read_otherwise_is_another_list(before, after):
    instance = engine.start(deploy(each(over=before)), variables=TEAMS)
    deploy(each(over=after))
    refused(instance, "another list")


@pytest.mark.parametrize("over", ["names.a", "[1, 2]", '["a[1] + b"]'])
def test_a_list_that_every_language_reads_alike_is_the_same_list(over):
    instance = migrated(each(over=over), each(over=f"feel: {over}"), **TEAMS)
    assert instance.version.number == 2


@pytest.mark.parametrize(("option", "text"), [("result", "teams[1]"), ("until", "teams[1] = []")])
def test_finished_items_are_not_counted_in_another_language(option, text):
    instance = engine.start(deploy(each(**{option: text})), variables=TEAMS)
    signal_item(instance, 0)
    deploy(each(**{option: f"feel: {text}"}))
    refused(instance, "another way to count")


def test_a_timeout_with_a_new_time_and_a_new_target_does_not_fire_at_the_old_time(workflows):
    def timed(span, target):
        def node(flow):
            (wait := flow.wait("w")).after(span).then(flow.end(target))
            return wait

        return node

    instance = migrated(timed(HOUR, "escalated"), timed(30 * DAY, "rejected"))
    workflows.advance(29 * DAY)
    assert status(instance) == "running"
    workflows.advance(DAY)
    assert fresh(instance).end_node == "rejected"


def test_a_condition_that_the_new_version_meets_lets_its_token_go():
    def until(text):
        return lambda flow: flow.condition("c", text)

    assert status(migrated(until("n > 5"), until("n > 0"), n=1)) == "completed"


def wait(**options):
    return lambda flow: flow.wait("t", **options)


def timing_out(flow):
    (node := flow.wait("t")).at("unset")
    return node


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (wait(), task(), "another kind of node"),
        (wait(), wait(for_each=ForEach("[1]")), "another kind of node"),
        (wait(), timing_out, "a timeout or a listener that cannot be armed"),
        (task(), task(due="unset"), "something that cannot be worked out"),
    ],
)
def test_a_token_that_cannot_go_on_at_its_new_node_is_refused(before, after, why):
    instance = engine.start(deploy(before))
    deploy(after)
    refused(instance, why)


def booking(*later, **options):
    def node(flow):
        last = book = noting(flow, "book", **options)
        for make in later:
            last = last.then(make(flow, book))
        return book

    return node


def waits(flow, book):
    return flow.wait("w")


def test_a_finished_step_does_not_lose_its_compensation():
    instance = engine.start(deploy(booking(waits, compensate=refund)))
    deploy(booking(waits))
    refused(instance, "nothing to compensate 'book' with")


def undoes(flow, book):
    return flow.compensate("undo")


def undoes_the_booking(flow, book):
    return flow.compensate("undo", of=book)


def test_an_undo_that_has_begun_does_not_change_what_it_undoes():
    instance = engine.start(deploy(booking(undoes, compensate=refund)))
    deploy(booking(undoes_the_booking, compensate=refund))
    refused(instance, "something else for 'undo' to undo")


def test_a_compensation_that_has_begun_does_not_become_a_branch():
    def undone_by_a_branch(flow):
        (book := booking(undoes)(flow)).on_compensation().then(flow.wait("by hand"))
        return book

    instance = engine.start(deploy(booking(undoes, compensate=refund)))
    deploy(undone_by_a_branch)
    refused(instance, "no function for the compensation of 'book'")


def test_an_approval_that_has_begun_keeps_its_requester_and_needs_no_more_than_it_asks(user):
    approvers = UserFactory.create_batch(2)

    def approval(**options):
        return lambda flow: flow.approval("a", lambda ctx: approvers, **options)

    instance = engine.start(deploy(approval()), by=user)
    deploy(approval(need=3))
    refused(instance, "more approvals than the 2 who are asked")
    deploy(approval(requester=lambda ctx: approvers[0]))
    refused(instance, "another requester")


def drawn(body):
    return Workflow.from_bpmn(file(body), replace=True)


def test_a_task_that_has_begun_keeps_the_rules_for_its_variables():
    def mapping(way):
        return drawn(f'<userTask id="t">{zeebe((way, "=1", "a"))}</userTask>')

    instance = engine.start(mapping("input"))
    mapping("output")
    refused(instance, "other rules for the variables")


def test_items_that_have_begun_are_not_given_a_counter():
    def repeated(reads):
        loop = (
            '<multiInstanceLoopCharacteristics c:collection="xs" c:elementVariable="x">'
            "</multiInstanceLoopCharacteristics>"
        )
        return drawn(f'<userTask id="t" name="{reads}">{loop}</userTask>')

    instance = engine.start(repeated(""), variables={"xs": [1, 2]})
    repeated("${loopCounter}")
    refused(instance, "a counter for the items")


def test_a_call_that_has_begun_does_not_choose_another_child():
    def calling(variable):
        return drawn(f'<callActivity id="c" calledElement="${{{variable}}}"/>')

    child = Workflow("child")
    child.begin.then(child.wait("w"))
    instance = engine.start(calling("first"), variables={"first": "child", "second": "other"})
    calling("second")
    refused(instance, "another child")


def test_a_race_does_not_lose_the_only_rival_that_has_begun():
    def racing(*, begun):
        def node(flow):
            start, first = flow.race("race"), flow.wait("a")
            (start if begun else start.when("false").then(flow.wait("d"))).then(first)
            for id in "bcd" if begun else "bc":
                start.when("false").then(flow.wait(id))
            return start

        return node

    instance = engine.start(deploy(racing(begun=True)))
    deploy(racing(begun=False))
    refused(instance, "no rival left")


def test_an_instance_that_is_cleaning_up_is_not_migrated():
    def cleaning(flow):
        flow.cleanup.then(flow.wait("tidy"))
        return flow.wait("t")

    instance = engine.start(deploy(cleaning))
    engine.cancel(instance)
    deploy(wait())
    with pytest.raises(Conflict, match="cleaning up"), writes_nothing():
        engine.migrate(instance)


def test_a_step_does_not_migrate_its_own_family():
    flow = deploy(lambda flow: flow.step(lambda ctx: engine.migrate(ctx.instance), id="s"))
    assert "cannot migrate its own family" in incident(engine.start(flow)).message


@pytest.mark.parametrize(
    ("arguments", "error", "why"),
    [
        ({"mapping": ["t"]}, InvalidInput, "mapping is a dict"),
        ({"mapping": {"t": 1}}, InvalidInput, "mapping is a dict"),
        ({"mapping": {"t": "tt"}}, InvalidInput, "The target has no node 'tt'"),
        ({"to": 7}, NotFound, "has no version 7"),
        ({"to": "1"}, NotFound, "has no version '1'"),
    ],
)
def test_a_bad_argument_is_named(arguments, error, why):
    instance = engine.start(deploy(wait()))
    deploy(wait(outcomes=["done"]))
    with pytest.raises(error, match=why), writes_nothing():
        engine.migrate(instance, **arguments)


def test_a_version_of_another_workflow_is_no_target():
    other = Workflow("other")
    other.begin.then(other.wait("t"))
    instance = engine.start(deploy(wait()))
    with pytest.raises(NotFound, match="has no version"):
        engine.migrate(instance, to=engine.start(other).version)


def test_a_version_that_a_newer_release_stored_is_no_target():
    instance = engine.start(deploy(wait()))
    newer = engine.start(deploy(wait(outcomes=["done"]))).version
    WorkflowVersion.objects.filter(pk=newer.pk).update(document=newer.document | {"format": 99})
    with pytest.raises(InvalidInput, match="stored by a newer orchestra"), writes_nothing():
        engine.migrate(instance, to=newer)
