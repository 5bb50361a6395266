import pytest
from django.core.management import call_command
from django.core.management.base import SystemCheckError

from orchestra import ForEach, Quorum, Retry, Schedule, Workflow
from orchestra.core.graph.document import Document
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import DefinitionError
from tests.helpers import DAY


def problems(flow):
    return "\n".join(map(str, catalogue.find(flow).problems))


def test_check_reports_every_mistake_at_once_each_with_a_hint(flow):
    review = flow.task("review", outcomes=["approve", "reject"])
    flow.begin.then(review)
    review.on("aprove").then(flow.end("done"))
    review.when("amount >").then(flow.end("done"))
    review.after("5 days").then(flow.end("late"))
    flow.wait("island")
    with pytest.raises(SystemCheckError) as caught:
        call_command("check", tags=["orchestra"])
    report = str(caught.value)
    assert "'review' has no outcome 'aprove'." in report
    assert "HINT: Did you mean 'approve'?" in report
    assert "Two nodes have the id 'done'" in report
    assert "'amount >' has a syntax error" in report
    assert "'5 days' is not a duration" in report
    assert "'island' is unreachable" in report
    assert report.count("HINT") == report.count("orchestra.E010") == 5


async def coroutine(ctx):
    pass


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (lambda f: f.timer("t"), "needs exactly one time"),
        (lambda f: f.task("t", claim_timeout="P1M"), "months or years"),
        (lambda f: f.timer("t", after="-PT1S"), "is negative"),
        (lambda f: f.timer("t", after="P9999999999999D"), "not a duration"),
        (lambda f: f.timer("t", after=5), "5 is not a duration"),
        (lambda f: f.task("t", groups="managers"), "Write ['managers']"),
        (lambda f: f.task("t", outcomes="yes"), "Write ['yes']"),
        (lambda f: f.task("t", permission="approve"), "app_label.codename"),
        (lambda f: f.wait("t", colour="red"), "no such option"),
        (lambda f: f.wait("t", join="some"), "bad join"),
        (lambda f: f.wait("a\0b"), "cannot be a name"),
        (lambda f: f.step(len, retry=Retry(0)), "retry.attempts"),
        (lambda f: f.step(len, retry=3), "Retry(3)"),
        (lambda f: f.step(len, retry=Retry(2, on="oops")), "exception classes"),
        (lambda f: f.step(len, timeout=DAY), "background=True"),
        (lambda f: f.step(coroutine), "async"),
        (lambda f: f.step(lambda: None, id="s"), "one argument"),
        (lambda f: len, "flow.step"),
        (lambda f: Workflow("other").wait("w"), "nodes of this workflow"),
    ],
)
def test_a_bad_node_is_named(flow, node, message):
    flow.begin.then(node(flow))
    assert message in problems(flow)


def test_bad_wiring_is_named(flow):
    choice, end, wait = flow.choice("choice"), flow.end("end"), flow.wait("wait", outcomes=["a"])
    flow.begin.then(wait).then(choice).then(end).then(wait.on_error())
    choice.on("b").then(end)
    choice.every(DAY * 0)
    for message in ("leaves the end", "leads into", "raises no error", "no outcome 'b'", "no time"):
        assert message in problems(flow)


def test_a_name_is_taken_once(flow):
    with pytest.raises(DefinitionError, match="replace=True"):
        Workflow("w")
    assert catalogue.find("w").label == "w"
    assert catalogue.find(Workflow("w", label="Second", replace=True)).label == "Second"


def test_a_workflow_cannot_change_once_used(flow):
    flow.begin.then(flow.end("end"))
    assert catalogue.find(flow).graph
    with pytest.raises(DefinitionError, match="cannot change"):
        flow.wait("late")


def test_a_step_can_still_be_called(flow):
    @flow.step(background=True)
    def double(ctx):
        """Doubles."""
        return ctx * 2

    assert double(2) == 4
    assert double.id == "double"
    assert double.__doc__ == "Doubles."


def graph_of(label=None, days=1):
    flow = Workflow("w", replace=True, variables={"b": DAY, "a": 1})
    review = flow.task("review", label=label, users=lambda ctx: [], groups=["b", "a"])
    flow.begin.then(flow.step(len, retry=Retry(2, backoff="PT0.5S"))).then(review)
    review.after(DAY * days).when(lambda ctx: True).then(flow.end("late"))
    return catalogue.find(flow).graph


def test_the_version_follows_the_graph_and_not_its_labels():
    assert graph_of().version == graph_of(label="Review").version != graph_of(days=2).version


def test_a_document_reads_back_the_same():
    graph = graph_of()
    assert Document.model_validate(graph.document.dump()).hash() == graph.version


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (lambda f: f.begin.then(f.scope("s")), "Nothing follows the beginning of 's'"),
        (lambda f: f.begin.then(f.scope("s")).begin.then(f.end("e")), "crosses the edge"),
        (lambda f: f.begin.then(f.race("r")).then(f.step(len)), "cannot take part"),
        (lambda f: f.begin.then(f.join("j", Quorum(2))), "needs 2 branches, but has 1"),
        (lambda f: f.begin.then(f.join("j", Quorum("most"))), "is no quorum"),
        (lambda f: f.begin.then(f.wait("w", for_each="items")), "ForEach('lines')"),
        (lambda f: f.begin.then(f.wait("w", for_each=ForEach("a", concurrency=0))), "concurrency"),
        (lambda f: f.begin.then(f.call("c", "x", inputs={"a": "1 +"})), "syntax error"),
        (
            lambda f: f.begin.then(
                f.task("t", outcomes=["yes"], for_each=ForEach("a", until=Quorum(1, outcome="yse")))
            ),
            "Did you mean 'yes'",
        ),
        (
            lambda f: (
                f.begin.then(f.task("a", outcomes=["y"]), f.task("b", outcomes=["y"]))
                .then(f.parallel("j"))
                .on("y")
                .then(f.end("e"))
            ),
            "After a join",
        ),
    ],
)
def test_a_bad_structure_is_named(flow, wire, message):
    wire(flow)
    assert message in problems(flow)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (Schedule("61 * * * *", zone="UTC"), "not a cron line"),
        (Schedule("* * * * *", zone="Mars"), "unknown"),
    ],
)
def test_a_bad_schedule_is_named(schedule, message):
    assert message in problems(Workflow("w", schedule=schedule))
