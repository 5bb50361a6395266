"""Counts match their lists, only possible actions are offered, and pages use words."""

import re
from decimal import Decimal

import pytest
import time_machine
from django.template.defaultfilters import floatformat
from django.utils import timezone

from orchestra import Retry, Workflow, engine
from orchestra.models import Resource
from orchestra.words import since
from tests.admin.console import ROOT, choose_all, confirm, listed, offered, page_of, repair_url
from tests.boxes import taking
from tests.factories import login, people
from tests.helpers import DAY, HOUR, failing, fresh, incident, signal, token_at, waiting
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db


def figures(client):
    """Give each figure of the overview, having checked it against the list that it links to."""
    found = re.findall(r'<a href="([^"]+)"[^>]*><b>(\d+)</b> ([^<]+)', client.get(ROOT).text)
    for url, count, _ in found:
        assert len(listed(client, url)) == int(count), url
    return {label: int(count) for _, count, label in found}


def test_a_refusal_is_not_called_already_handled(admin_client, flow):
    flow.begin.then(flow.timer("t", after=DAY))
    instance = engine.start(flow)
    attempts = [
        (repair_url(token_at(instance, "t"), "signal"), {}, "not waiting for a signal"),
        (repair_url(instance, "migrate"), {"to": 9}, "no version 9"),
        (repair_url(instance, "redrive"), {}, "The instance cannot be redriven"),
    ]
    for url, form, cause in attempts:
        page = words(admin_client.post(url, {"confirmed": "yes", **form}, follow=True))
        assert "0 already handled, 1 refused" in page
        assert cause in page
    page = admin_client.get(repair_url(instance, "suspend"))
    engine.cancel(instance)
    assert "1 refused. The instance has finished" in confirm(admin_client, page)


def test_steps_that_fail_again_after_a_retry_have_a_figure(admin_client, flow, workflows):
    flow.begin.then(failing(flow, "pay", background=True, retry=Retry(2, backoff=HOUR)))
    engine.start(flow)
    workflows.advance(hours=2)
    assert figures(admin_client)["Failing steps, being retried"] == 0
    confirm(admin_client, choose_all(admin_client, f"{ROOT}incident/", "retry"))
    workflows.drain()
    assert figures(admin_client)["Failing steps, being retried"] == 1
    assert "Another attempt RuntimeError: boom" in words(
        admin_client.get(f"{ROOT}token/?failing=yes")
    )


def test_a_suspended_instance_has_no_overdue_timer_and_none_to_fire(admin_client, flow):
    flow.begin.then(flow.timer("t", after=HOUR), flow.wait("w"), flow.receive("r", "m"))
    running, suspended = engine.start(flow), engine.start(flow)
    engine.suspend(suspended)
    with time_machine.travel(timezone.now() + DAY):
        assert figures(admin_client)["Overdue timers"] == 1
    assert {"fire", "signal", "send"} <= offered(admin_client, running)
    assert {"fire", "signal", "send", "suspend"}.isdisjoint(offered(admin_client, suspended))
    page = admin_client.get(repair_url(token_at(suspended, "t"), "fire"))
    assert "cannot be done" in words(page)
    assert 'name="confirmed"' not in page.text


def test_a_redrive_is_offered_once(admin_client, flow):
    flow.begin.then(failing(flow, "s", on_failure="fail"))
    instance = engine.start(flow)
    assert offered(admin_client, instance) == {"redrive"}
    engine.redrive(instance)
    assert offered(admin_client, instance) == set()
    assert offered(admin_client, instance.version) == set()


def test_a_variable_that_is_deleted_from_the_text_is_removed(admin_client, flow):
    flow.begin.then(flow.wait("w"))
    instance = engine.start(flow, variables={"kept": 1, "old": 2})
    page = admin_client.get(repair_url(instance, "edit_variables"))
    engine.set_variables(instance, {"newer": 3})
    assert "write {}" in confirm(admin_client, page, variables=" ")
    assert "Removed old" in confirm(admin_client, page, variables='{"kept": 1}')
    assert fresh(instance).variables == {"kept": 1, "newer": 3}


def test_a_move_has_no_default(admin_client, flow):
    flow.begin.then(flow.wait("first", label="Reserve")).then(flow.wait("second"))
    instance = engine.start(flow)
    page = admin_client.get(repair_url(token_at(instance, "first"), "move"))
    assert page.context["form"].fields["to"].choices[:2] == [
        ("", "---------"),
        ("first", "Reserve"),
    ]
    assert "This field is required" in confirm(admin_client, page, to="")


def test_a_skipped_task_is_given_an_outcome(admin_client, flow):
    task = flow.begin.then(flow.task("t", groups=["nobody"], outcomes=["yes", "no"]))
    task.on("yes").then(flow.wait("a"))
    task.on("no").then(flow.wait("b"))
    instance = engine.start(flow)
    page = admin_client.get(repair_url(incident(instance), "skip"))
    assert "Choose the way on" in confirm(admin_client, page, variables="{}")
    confirm(admin_client, page, variables="{}", outcome="no")
    assert waiting(instance) == ["b"]


def test_a_release_is_in_the_history_with_its_reason(admin_client, flow, box, workflows):
    flow.begin.then(taking(flow, box, "sticky"))
    box.stuck.add("sticky")
    engine.start(flow)
    workflows.drain()
    box.stuck.clear()
    page = admin_client.get(repair_url(Resource.objects.get(), "release"))
    assert f"released at once: box · {login('admin')} It is unstuck" in confirm(
        admin_client, page, reason="It is unstuck"
    )
    assert box.live == set()


def test_a_task_names_those_whom_it_is_offered_to(admin_client, flow):
    flow.begin.then(flow.task("t", users=people("first second")))
    instance = engine.start(flow)
    for url in (page_of(instance), f"{ROOT}task/", page_of(instance.tasks.get())):
        assert f"{login('first')} or {login('second')}" in words(admin_client.get(url))


def test_a_versions_diagram_counts_both_those_at_a_node_and_the_stopped(admin_client, flow):
    flow.begin.then(flow.task("pay", assignee="who"))
    people("clerk")
    started = [
        engine.start(flow, variables={"who": who}) for who in [login("clerk")] * 7 + ["x"] * 5
    ]
    page = admin_client.get(page_of(started[0].version)).text
    counts = dict(re.findall(r'class="of-(\w+)">.*?class="count"[^>]*>(\d+)', page))
    assert counts == {"live": "12", "stopped": "5"}
    assert listed(admin_client, re.search(r'href="([^"]*stopped_at=[^"]*)', page)[1]) == set(
        started[7:]
    )


def review(id, days, label):
    flow = Workflow("w", replace=True)
    first = flow.begin.then(flow.wait(id, label=label))
    first.then(flow.wait("last", label="Sign")).after(DAY * days).then(flow.end("late"))
    return flow


def test_changed_code_is_shown_before_anything_starts_on_it(admin_client):
    instance = engine.start(review("a", 5, "Check"))
    review("b", 7, "Verify")
    assert "has changed, and nothing has started" in words(
        admin_client.get(f"{ROOT}workflowversion/")
    )
    for url in (f"{ROOT}workflowversion/defined/w/", page_of(instance.version)):
        page = words(admin_client.get(url))
        assert "Timeout of Sign after: 5 days after: 7 days" in page
        assert "Check (a) Seems renamed to Verify (b)" in page
        assert not re.search(r"PT\d|:after:", page)


def test_the_timeline_keeps_its_words_through_a_rename(admin_client, workflows):
    instance = engine.start(review("a", 5, "Check"))
    engine.set_variables(instance, {"total": Decimal("1700.00"), "wait": DAY * 2})
    signal(instance, "a", "looks_fine")
    review("b", 7, "Verify")
    engine.migrate(instance)
    page = words(admin_client.get(page_of(instance)))
    assert f"total = {floatformat(1700, '2g')}".replace("\xa0", " ") in page
    assert "wait = 2 days" in page
    assert "Answered “Check”: Looks fine" in page
    assert "after 7 days" not in page
    assert f"due {timezone.localtime() + DAY * 5:%b %-d}" in page
    workflows.advance(days=5)
    page = words(admin_client.get(page_of(instance)))
    assert "Completed It reached “late”." in page
    assert "Time was up: “timeout of Sign”" in page


def test_a_node_leads_to_its_own_tokens_children_and_history(admin_client, flow):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    flow.begin.then(flow.call("one", child), flow.call("two", child))
    instance = engine.start(flow)
    link = re.search(r'data-node="two"><a href="([^"#]+)', admin_client.get(page_of(instance)).text)
    shown = admin_client.get(page_of(instance) + link[1]).context
    assert [token.node for token, *_ in shown["tokens"]] == ["two"]
    assert [one.pk for one in shown["children"]] == [token_at(instance, "two")._notes.child_id]
    assert [line["kind"] for line in shown["timeline"]] == ["child_started", "node_entered"]


def test_an_edit_loses_neither_a_secret_nor_someone_elses_change(admin_client, flow):
    flow.begin.then(flow.wait("w"))
    instance = engine.start(flow, variables={"n": 1, "api_key": "s3cret"})
    page = admin_client.get(repair_url(instance, "edit_variables"))
    text = page.context["form"].initial["variables"]
    renamed = text.replace("api_key", "api_token")
    assert "cannot be moved" in confirm(admin_client, page, variables=renamed)
    engine.set_variables(instance, {"n": 2})
    assert "has changed since" in confirm(admin_client, page, variables=text.replace("1", "3"))
    assert fresh(instance).variables == {"n": 2, "api_key": "s3cret"}


def test_a_receive_is_named_by_its_message_and_its_label(admin_client, flow):
    flow.begin.then(flow.receive("r", "paid", label="The payment"))
    page = words(admin_client.get(page_of(engine.start(flow))))
    assert "Waiting for the message “paid” at “The payment”." in page


def test_a_task_that_was_cancelled_is_not_what_an_instance_waits_for(admin_client, flow, workflows):
    [clerk] = people("clerk", groups=["clerks"])
    flow.begin.then(flow.task("t", groups=["clerks"]))
    instance = engine.start(flow)
    clerk.groups.clear()
    workflows.advance(hours=1)
    people("successor", groups=["clerks"])
    engine.retry(incident(instance))
    opened = since(instance.tasks.open().get().created_at)
    assert f"clerks at “t” since {opened}." in words(admin_client.get(page_of(instance)))


def drawn_choice(limit):
    """Define a BPMN workflow whose two flows out of a gateway have names."""
    shapes = "".join(
        f'<di:BPMNShape bpmnElement="{id}"><dc:Bounds x="{x}" y="0" width="36" height="36"/>'
        "</di:BPMNShape>"
        for x, id in zip((0, 99, 199, 299), ("start", "size", "large", "small"), strict=True)
    )
    edges = "".join(
        f'<di:BPMNEdge bpmnElement="{id}"><dd:waypoint x="0" y="0"/><dd:waypoint x="9" y="9"/>'
        "</di:BPMNEdge>"
        for id in ("a", "b", "c")
    )
    source = f"""<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"
      xmlns:di="http://www.omg.org/spec/BPMN/20100524/DI"
      xmlns:dc="http://www.omg.org/spec/DD/20100524/DC"
      xmlns:dd="http://www.omg.org/spec/DD/20100524/DI"><process id="sorting" isExecutable="true">
      <startEvent id="start"/><exclusiveGateway id="size" default="c"/>
      <endEvent id="large"/><endEvent id="small"/>
      <sequenceFlow id="a" sourceRef="start" targetRef="size"/>
      <sequenceFlow id="b" sourceRef="size" targetRef="large" name="Over {limit}">
        <conditionExpression>= n &gt; {limit}</conditionExpression></sequenceFlow>
      <sequenceFlow id="c" sourceRef="size" targetRef="small" name="Cheap"/></process>
      <di:BPMNDiagram><di:BPMNPlane bpmnElement="sorting">{shapes}{edges}</di:BPMNPlane>
      </di:BPMNDiagram></definitions>"""
    return Workflow.from_bpmn(source.encode(), replace=True)


def test_an_older_bpmn_version_has_the_names_of_its_unchanged_flows(admin_client):
    instance = engine.start(drawn_choice(500), variables={"n": 1})
    drawn_choice(900)
    page = words(admin_client.get(page_of(instance)))
    assert "Cheap" in page
    assert "n > 500" in page
    assert "Over 900" not in page
