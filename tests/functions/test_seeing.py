"""What the console, the inbox, the API and the commands make of a function."""

import json
from contextlib import suppress
from dataclasses import dataclass
from html import unescape
from io import StringIO

import pytest
from django.core.checks import run_checks
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone, translation

from orchestra import Retry, engine
from orchestra.core.diagram.captions import Captions
from orchestra.core.diagram.layout import lay_out
from orchestra.core.values.masking import MASK
from orchestra.definition.catalogue import catalogue
from orchestra.engine.functions import driver as functions
from orchestra.exceptions import StepError
from orchestra.formats.bpmn.writing import export
from orchestra.models import Instance, Task
from orchestra.reading.insight.figures import Insight
from orchestra.reading.insight.periods import Period
from tests.admin.console import ROOT, confirm, page_of, repair_url
from tests.factories import UserFactory
from tests.functions.helpers import echo, result_of, start
from tests.functions.test_deploys import deploy
from tests.helpers import DAY, HOUR, incident, notes, signal, writes_nothing
from tests.inbox.visiting import as_user, words

JSON = "application/json"


@pytest.fixture
def root(db):
    return as_user(UserFactory(is_staff=True, is_superuser=True))


@pytest.fixture
def stopped(flow, workflows):
    """A function that has fetched a secret, and whose third call has failed."""
    step = echo(flow)
    log_in = flow.step(lambda ctx: {"api_key": "sesame-1234"}, id="log in")

    @flow.step(background=True, retry=Retry(2))
    def charge(ctx, credential: str, amount: int) -> int:
        raise OSError(f"Refused {credential}")

    async def main(ctx):
        key = (await ctx.run(log_in))["api_key"]
        await ctx.run(step, f"<b>{key}")
        return await ctx.run(charge, key, 12)

    instance = start(flow, main)
    workflows.advance(HOUR)
    return instance


def test_the_page_lists_the_calls_and_the_line_and_shows_no_secret(root, stopped):
    page = root.get(page_of(stopped))
    text = words(page)
    assert "return await ctx.run(charge, key, 12)" in text
    assert "amount=12 Stopped on an incident 2" in text
    assert "&lt;b&gt;" in page.text
    for url in (page_of(stopped), *map(page_of, stopped.tokens.all()), page_of(incident(stopped))):
        assert "sesame" not in root.get(url).text


def test_the_command_lists_the_calls_and_shows_no_secret(stopped):
    call_command("orchestra_show", stopped.pk, stdout=(text := StringIO()))
    assert "amount=12) stopped" in text.getvalue()
    assert "function main waits at functions/test_seeing.py:" in text.getvalue()
    call_command("orchestra_show", stopped.pk, "--json", stdout=(data := StringIO()))
    assert [call["state"] for call in json.loads(data.getvalue())["calls"]] == [
        "done",
        "done",
        "stopped",
    ]
    assert "sesame" not in text.getvalue() + data.getvalue()


def test_an_operator_retries_from_a_call(root, stopped):
    url = repair_url(incident(stopped), "retry") + "?from_call=2"
    assert url in root.get(page_of(stopped)).text
    form = root.get(url)
    assert 'name="from_call" value="2"' in form.text
    after = confirm(root, form, from_call=2, variables="{}")
    assert "Set aside the calls of “main” from number 2 on" in after
    assert len(notes()) == 2


def test_an_operator_skips_a_call_and_gives_its_result(root, stopped, workflows):
    form = root.get(repair_url(incident(stopped), "skip"))
    assert "This field is required" in confirm(root, form, variables="{}")
    assert "does not fit its type hint" in confirm(root, form, variables="{}", result='"many"')
    confirm(root, form, variables="{}", result="7")
    workflows.drain()
    assert result_of(stopped) == 7


@dataclass
class Quote:
    supplier: str
    total: int


def test_the_skip_form_says_what_the_result_must_fit_and_keeps_one_that_does_not(
    root, flow, workflows
):
    @flow.step
    def quote(ctx, supplier: str) -> list[Quote] | None:
        raise OSError

    async def main(ctx):
        await ctx.run(quote, "<b>acme")

    instance = start(flow, main)
    form = root.get(repair_url(incident(instance), "skip"))
    assert '[{"supplier": …, "total": …}, …] or null' in unescape(form.text)
    assert "supplier=&quot;&lt;b&gt;acme" in form.text
    again = confirm(root, form, variables="{}", result='[{"supplier": "typed"}]')
    assert "result.0.total does not fit its type hint" in again
    assert '[{"supplier": "typed"}]' in again


def test_the_skip_form_shows_no_secret_among_the_arguments(root, stopped):
    form = root.get(repair_url(incident(stopped), "skip"))
    assert "amount=12" in form.text
    assert "sesame" not in form.text


def test_the_skip_form_shows_arguments_only_to_those_who_may_view_instances(stopped):
    operator = UserFactory(
        is_staff=True, permissions=["view_incident", "skip_incident", "edit_variables_instance"]
    )
    form = as_user(operator).get(repair_url(incident(stopped), "skip"))
    assert "result" in form.context["form"].fields
    assert "amount=12" not in form.text


def test_the_forms_say_what_a_repair_of_the_function_itself_does(root, flow, workflows):
    async def main(ctx, amount: int):
        raise StepError("too_much")

    stop = incident(start(flow, main, variables={"amount": 12}))
    assert "All the rest of the function “main”" in words(root.get(repair_url(stop, "skip")))
    assert "keeps the parameters that it began with" in words(root.get(repair_url(stop, "retry")))


def test_the_page_gives_answers_and_sleeps_in_short(root, flow, workflows, user):
    choose = flow.task("choose", users=[user], outcomes=["order"])
    sign = flow.approval("sign", [user])

    @flow.function
    async def main(ctx):
        await ctx.ask(choose)
        await ctx.ask(sign)
        await ctx.sleep("P30D")

    flow.begin.then(main)
    instance = engine.start("w", by=UserFactory())
    engine.complete(Task.objects.open().get(), by=user, data={"supplier": "acme"})
    engine.complete(Task.objects.open().get(), "approve", by=user)
    text = words(root.get(page_of(instance)))
    assert 'Done {"outcome": "order", "supplier": "acme"}' in text
    assert 'Done {"outcome": "approve"}' in text
    assert "Sleep for 30 d Open" in text


def test_an_operator_is_told_at_once_that_a_function_differs_from_its_record(root, flow, workflows):
    steps = [echo(flow, "old"), echo(flow, "new")]

    async def main(ctx):
        await ctx.run(steps[0], 1)
        await ctx.sleep(HOUR)

    instance = start(flow, main)
    workflows.drain()
    del steps[0]
    functions.forget()
    workflows.advance(HOUR)
    text = words(root.get(page_of(instance)))
    assert "“main” differs from its record, and waits for code that fits" in text
    engine.terminate(instance)


def test_a_function_that_waits_for_a_node_is_there_whatever_else_it_listens_for(flow, workflows):
    review = flow.wait("review")

    async def main(ctx):
        await ctx.first(ctx.ask(review), ctx.sleep(DAY))
        await ctx.first(ctx.receive("paid"), ctx.sleep(DAY))

    instance = start(flow, main)
    workflows.assert_waiting_at(instance, review)
    workflows.advance(DAY)
    workflows.assert_waiting_at(instance, "main")


def test_a_whole_function_can_be_stubbed(flow, workflows):
    @flow.function(into="result")
    async def main(ctx, amount: int) -> str:
        raise NotImplementedError

    flow.begin.then(main)
    workflows.stub(main, returns="stubbed")
    instance = engine.start("w", variables={"amount": 12})
    workflows.drain()
    assert result_of(instance) == "stubbed"


def test_a_result_needs_the_permission_to_edit_variables(stopped, workflows):
    def skip(*permissions):
        client = as_user(UserFactory(permissions=["view_incident", "skip_incident", *permissions]))
        url = reverse("orchestra-api:skip", args=[incident(stopped).pk])
        return client.post(url, {"result": 7}, JSON).status_code

    assert skip() == 403
    assert skip("edit_variables_instance") == 200
    workflows.drain()
    assert result_of(stopped) == 7


def test_the_api_retries_from_a_call(root, stopped):
    root.post(reverse("orchestra-api:retry", args=[incident(stopped).pk]), {"from_call": 2}, JSON)
    assert len(notes()) == 2


def test_the_command_skips_with_a_result(stopped, workflows):
    call_command("orchestra_incidents", "skip", "--node=charge", "--result=7", stdout=StringIO())
    workflows.drain()
    assert result_of(stopped) == 7


def test_the_command_takes_no_mask_for_a_result(flow, workflows):
    @flow.step
    def log_in(ctx) -> dict[str, str]:
        raise OSError

    async def main(ctx):
        await ctx.run(log_in)

    start(flow, main)
    result = json.dumps({"api_key": MASK})
    with writes_nothing(), pytest.raises(CommandError, match="holds a mask"):
        call_command("orchestra_incidents", "skip", "--node=log_in", f"--result={result}")


@pytest.fixture
def request_(flow, workflows, user):
    review = flow.task("review", users=[user], outcomes=["yes"], label="Review")

    @flow.function(label="Handle it")
    async def main(ctx):
        await ctx.sleep(DAY)
        await ctx.ask(review)
        await ctx.receive("paid", key="unguessable")

    flow.begin.then(main)
    return engine.start("w", by=user)


def test_a_requester_and_an_operator_are_told_what_it_waits_for(root, request_, user, workflows):
    def told():
        inbox = as_user(user).get(reverse("orchestra:request", args=[request_.pk]))
        return words(inbox), words(root.get(page_of(request_)))

    story, console = told()
    assert "“Handle it” goes on in 1 day" in story.replace("\xa0", " ")
    assert "“Handle it” sleeps, and goes on in" in console
    workflows.advance(DAY)
    assert "Waiting for you at “Review”" in told()[0]
    engine.complete(Task.objects.get(), by=user)
    story, console = told()
    assert "Waiting for the message “paid”" in story
    assert "arrived" not in story
    assert "unguessable" not in story + console.replace('key="unguessable")', "")


def test_insight_times_the_whole_function_and_each_node_that_it_calls(
    root, request_, user, workflows
):
    workflows.advance(DAY + HOUR)
    engine.complete(Task.objects.get(), by=user)
    workflows.advance(DAY - HOUR)
    engine.send("paid", key="unguessable")
    workflows.advance(HOUR)
    today = timezone.localdate()
    nodes = Insight(Instance.objects.all(), "w", Period(today - 5 * DAY, today)).nodes
    assert nodes["main"].median_wait == 2 * DAY
    assert nodes["review"].median_wait == HOUR
    assert root.get(reverse("admin:orchestra_insight", args=["w"])).status_code == 200


def test_a_workflow_with_a_function_is_checked_drawn_and_exported(root, request_):
    assert [one.msg for one in run_checks() if one.obj == "w"] == []
    assert 'data-node="review"' in root.get(reverse("admin:orchestra_definition", args=["w"])).text
    assert b'<serviceTask id="main"' in export(catalogue.find("w").graph, "w", {}).replace(
        b"bpmn:", b""
    )


def test_the_diagram_frames_the_called_nodes_under_the_flow(root, flow):
    called = [flow.task(f"task {number}", groups=["staff"]).id for number in range(7)]

    @flow.function(label="Handle it")
    async def main(ctx): ...

    flow.begin.then(main)
    graph = catalogue.find("w").graph
    layout = lay_out(graph, Captions(graph, {}, translation))
    assert (
        "Called by “Handle it”" in root.get(reverse("admin:orchestra_definition", args=["w"])).text
    )
    frame, function = layout.called, layout.nodes["main"]
    assert function.y + function.height < frame.y
    assert frame.x + frame.width <= layout.width
    assert frame.y + frame.height <= layout.height
    boxes = [layout.nodes[id] for id in called]
    assert len(set(boxes)) == len(called)
    assert len({box.y for box in boxes}) == 2
    for box in boxes:
        assert frame.x < box.x < frame.x + frame.width - box.width
        assert frame.y < box.y < frame.y + frame.height - box.height


def test_insight_ends_the_wait_of_a_call_however_it_ends(flow, workflows, user):
    sign = flow.approval("sign", [user])
    dropped = flow.task("dropped", users=[user])
    last = flow.task("last", users=[user])

    @flow.step(background=True)
    def declined(ctx):
        raise StepError("declined")

    @flow.step(background=True, retry=Retry(1))
    def skipped(ctx) -> None:
        raise OSError

    @flow.function
    async def main(ctx):
        await ctx.first(ctx.ask(sign), ctx.ask(dropped))
        with suppress(StepError):
            await ctx.run(declined)
        await ctx.run(skipped)
        await ctx.ask(last)

    flow.begin.then(main)
    instance = engine.start("w", by=UserFactory())
    workflows.advance(HOUR)
    engine.complete(Task.objects.get(node="sign"), "approve", by=user)
    workflows.advance(DAY)
    engine.skip(incident(instance))
    workflows.advance(HOUR)
    today = timezone.localdate()
    nodes = Insight(Instance.objects.all(), "w", Period(today - 5 * DAY, today)).nodes
    assert {id for id, node in nodes.items() if node.waiting} == {"main", "last"}
    assert nodes["sign"].median_wait == nodes["dropped"].median_wait == HOUR
    assert nodes["skipped"].median_wait == DAY
    engine.terminate(instance)
    nodes = Insight(Instance.objects.all(), "w", Period(today - 5 * DAY, today)).nodes
    assert not nodes["last"].waiting


def test_a_call_of_a_node_that_the_instances_version_lacks_is_marked_and_counted(root, workflows):
    deploy(None)
    instance = engine.start("w")
    deploy(None, "a")
    workflows.stub("a", raises=OSError)
    signal(instance, "wait")
    workflows.drain()
    assert 'stopped" data-node="main"' in root.get(page_of(instance)).text
    today = timezone.localdate()
    assert Insight(Instance.objects.all(), "w", Period(today, today)).nodes["a"].waiting == 1


def test_the_list_of_tokens_does_not_take_an_entry_of_a_record_for_an_item(root, stopped):
    assert "Main: an entry of its record" in words(root.get(f"{ROOT}token/"))


def test_a_result_is_masked_if_its_node_would_put_it_into_a_secret(root, flow, workflows):
    fetch = flow.step(lambda ctx: "sesame-1234", id="fetch", into="password")
    step = flow.step(lambda ctx, text: None, id="use")

    async def main(ctx):
        await ctx.run(step, await ctx.run(fetch))

    assert "sesame" not in root.get(page_of(start(flow, main))).text
