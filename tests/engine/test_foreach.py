from datetime import timedelta

import pytest
from django.utils import timezone

from orchestra import ForEach, Quorum, Workflow, engine
from orchestra.exceptions import StepError
from orchestra.models import Task
from tests.database import connection
from tests.factories import UserFactory
from tests.helpers import DAY, failing, fresh, incident, signal, signal_item, status, waiting

pytestmark = pytest.mark.django_db


def results(instance):
    return fresh(instance).variables["results"]


@pytest.mark.parametrize("concurrency", [None, 1, 2])
@pytest.mark.parametrize("kind", ["inline", "background", "scope", "call"])
@pytest.mark.parametrize("items", [[], [3, 1, 2]])
def test_results_come_in_item_order_and_are_not_merged(flow, workflows, kind, concurrency, items):
    def double(ctx):
        return {"d": ctx.variables["n"] * 2}

    each = {"for_each": ForEach("items", item="n", concurrency=concurrency), "into": "results"}
    if kind == "scope":
        scope = flow.begin.then(flow.scope("s", **each))
        scope.begin.then(scope.choice("a"), scope.choice("b")).then(scope.parallel("j")).then(
            scope.step(double, background=True)
        )
    elif kind == "call":
        child = Workflow("child")
        child.begin.then(child.step(double, background=True))
        flow.begin.then(flow.call("c", child, inputs={"n": "n"}, outputs={"d": "d"}, **each))
    else:
        flow.begin.then(flow.step(double, background=kind == "background", **each))
    instance = engine.start(flow, variables={"items": items})
    workflows.drain()
    assert results(instance) == [{"d": n * 2} for n in items]
    assert status(instance) == "completed"
    assert kind == "scope" or "d" not in fresh(instance).variables


def test_a_few_at_a_time_from_a_list_that_is_fixed_on_entry(flow):
    flow.begin.then(flow.wait("w", for_each=ForEach("items", concurrency=2), into="results"))
    instance = engine.start(flow, variables={"items": [0, 1, 2]})
    engine.set_variables(instance, {"items": []})
    for position, still in [(1, 2), (2, 1), (0, 0)]:
        signal_item(instance, position, n=position)
        assert len(waiting(instance)) == still
    assert results(instance) == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_two_of_three_directors_over_three_rounds(flow):
    directors = UserFactory.create_batch(3)
    each = ForEach(lambda ctx: [d.pk for d in directors], until=Quorum(2, outcome="approve"))
    vote = flow.task(
        "vote",
        users=lambda ctx: [ctx.locals["item"]],
        outcomes=["approve", "reject"],
        for_each=each,
        into="results",
    )
    flow.begin.then(vote)
    for verdict in ("met", "failed"):
        vote.on(verdict).then(flow.wait(verdict)).then(vote)
    instance = engine.start(flow)
    for ballots, verdict in [
        ("approve approve", "met"),
        ("reject reject", "failed"),
        ("reject approve approve", "met"),
    ]:
        for director, ballot in zip(directors, ballots.split(), strict=False):
            engine.complete(Task.objects.actionable_by(director).get(), ballot, by=director)
        assert waiting(instance) == [verdict]
        assert Task.objects.open().count() == 0
        assert [result["outcome"] for result in results(instance)] == ballots.split()
        signal(instance, verdict)


@pytest.mark.parametrize("until", ["sum(results) >= 3", Quorum(1, when="result == 2")])
def test_until_stops_before_the_rest_start(flow, until):
    ran = []
    each = ForEach("[1, 2, 3]", until=until)
    flow.begin.then(
        flow.step(
            lambda ctx: ran.append(1) or ctx.locals["item"], id="s", for_each=each, into="results"
        )
    )
    assert results(engine.start(flow)) == [1, 2]
    assert len(ran) == 2


def test_the_rest_can_be_left_to_finish(flow):
    each = ForEach("[1, 2, 3]", concurrency=2, until=Quorum(1, rest="ignore"))
    flow.begin.then(flow.wait("w", for_each=each, into="results")).then(flow.wait("after"))
    instance = engine.start(flow)
    signal_item(instance, 1, n=1)
    assert waiting(instance) == ["after", "w", "w"]
    signal(instance, "after")
    for position in (0, 2):
        signal_item(instance, position, n=0)
    assert results(instance) == [{"n": 1}]
    assert status(instance) == "completed"


def test_a_timeout_or_an_error_covers_all_the_items(flow, workflows):
    task, step = (
        flow.task("t", for_each=ForEach("[1, 2]")),
        failing(flow, "s", StepError("x"), background=True, for_each=ForEach("[1, 2]")),
    )
    flow.begin.then(task, step)
    task.after(DAY).then(flow.wait("late"))
    step.on_error().then(flow.wait("caught"))
    instance = engine.start(flow)
    workflows.advance(DAY)
    assert waiting(instance) == ["caught", "late"]
    assert Task.objects.open().count() == 0


@pytest.mark.parametrize(
    ("verb", "expected"), [(engine.skip, [None, 1.0]), (engine.cancel_branch, [1.0])]
)
def test_one_item_is_repaired_alone(flow, verb, expected):
    flow.begin.then(
        flow.step(
            lambda ctx: 1 / ctx.locals["item"], id="s", for_each=ForEach("[0, 1]"), into="results"
        )
    )
    instance = engine.start(flow)
    verb(incident(instance))
    assert results(instance) == expected


@pytest.mark.parametrize(
    ("items", "words"),
    [("abc", "needs a list"), ([], "nobody to ask"), ([0] * 50_001, "limit is 50,000")],
    ids=["text", "empty", "long"],
)
def test_a_bad_list_is_an_incident(flow, items, words):
    flow.begin.then(flow.task("t", for_each=ForEach("items")))
    assert words in incident(engine.start(flow, variables={"items": items})).message


def test_items_past_one_turns_visits_are_handed_over_in_bulk(flow, workflows, monkeypatch):
    monkeypatch.setattr("orchestra.core.kernel.turn.MAX_VISITS", 100)
    monkeypatch.setattr("orchestra.core.kernel.turn.TIME_FOR_ITEMS", timedelta(0))
    flow.begin.then(
        flow.step(lambda ctx: ctx.locals["item"], id="s", for_each=ForEach("items"), into="results")
    )
    instance = engine.start(flow, variables={"items": list(range(350))})
    workflows.drain()
    assert results(instance) == list(range(350))
    leases = sum(token.fence for token in instance.tokens.all())  # One token may have two.
    assert leases == 3


@pytest.mark.parametrize("concurrency", [None, 3])
def test_quick_items_past_one_turns_visits_need_no_rows(flow, workflows, monkeypatch, concurrency):
    monkeypatch.setattr("orchestra.core.kernel.turn.MAX_VISITS", 10)
    monkeypatch.setattr("orchestra.core.kernel.turn.TIME_FOR_ITEMS", timedelta(hours=1))
    each = ForEach("items", concurrency=concurrency)
    step = flow.step(lambda ctx: ctx.locals["item"], id="s", for_each=each, into="results")
    flow.begin.then(step).then(flow.end("end"))
    instance = engine.start(flow, variables={"items": list(range(35))})
    assert results(instance) == list(range(35))
    assert not instance.tokens.filter(role="item").exists()
    assert status(instance) == "running"  # Any other visit is left for a worker.
    workflows.drain()
    assert status(instance) == "completed"


def test_slow_items_past_one_turns_visits_are_left_for_a_worker(flow, workflows, monkeypatch):
    monkeypatch.setattr("orchestra.core.kernel.turn.MAX_VISITS", 10)
    ran = []

    def take_a_while(ctx):
        ran.append(ctx.locals["item"])
        if len(ran) == 20:
            later = timezone.now() + timedelta(seconds=3)
            monkeypatch.setattr(timezone, "now", lambda: later)
        return ctx.locals["item"]

    flow.begin.then(flow.step(take_a_while, for_each=ForEach("items"), into="results"))
    instance = engine.start(flow, variables={"items": list(range(35))})
    assert ran == list(range(20))
    workflows.drain()
    assert ran == list(range(35))
    assert results(instance) == list(range(35))


def rows_to_finish_one(width, concurrency, monkeypatch):
    flow = Workflow(f"width {width}")
    flow.begin.then(
        flow.wait("w", for_each=ForEach("items", concurrency=concurrency), into="results")
    )
    instance = engine.start(flow, variables={"items": list(range(width))})
    for position in range(3):
        signal_item(instance, position)
    token, rows = instance.tokens.get(position=3), []

    def count(execute, sql, params, many, context):
        result = execute(sql, params, many, context)
        if sql.startswith("SELECT"):  # SQLite does not count the rows of a query.
            cursor = connection.create_cursor()
            cursor.execute(sql, params)
            rows.append(len(cursor.fetchall()))
        else:
            rows.append(max(context["cursor"].rowcount, 0))
        return result

    with connection.execute_wrapper(count):
        engine.signal(token)
    return rows


@pytest.mark.parametrize("concurrency", [None, 5])
def test_finishing_one_item_costs_the_same_at_any_width(concurrency, monkeypatch):
    narrow = rows_to_finish_one(20, concurrency, monkeypatch)
    assert narrow == rows_to_finish_one(2000, concurrency, monkeypatch)
    assert 0 < sum(narrow) < 15


def test_a_for_each_never_sees_the_items_of_the_one_before(flow, workflows):
    def each(id, items):
        return flow.step(
            lambda ctx: ctx.locals["item"],
            id=id,
            background=True,
            for_each=ForEach(items),
            into="results",
        )

    flow.begin.then(each("a", "[1, 2, 3]")).then(each("b", "[9]"))
    instance = engine.start(flow)
    workflows.drain()
    assert results(instance) == [9]


def test_skipping_a_failed_until_keeps_the_items_result(flow):
    flow.begin.then(
        flow.step(
            lambda ctx: 5, id="s", for_each=ForEach("[1]", until="results[0].ok"), into="results"
        )
    )
    instance = engine.start(flow)
    engine.skip(incident(instance))
    assert results(instance) == [5]


@pytest.mark.parametrize("kind", ["items", "child"])
def test_an_endless_loop_around_items_or_a_child_is_stopped(flow, workflows, monkeypatch, kind):
    monkeypatch.setattr("orchestra.core.kernel.turn.MAX_VISITS", 25)
    monkeypatch.setattr("orchestra.core.kernel.visit.MAX_STREAK", 60)
    child = Workflow("child")
    child.begin.then(child.end("end"))
    node = (
        flow.call("n", child)
        if kind == "child"
        else flow.step(len_of_nothing, for_each=ForEach("[1, 2]"))
    )
    flow.begin.then(node).then(node)
    instance = engine.start(flow)
    workflows.drain()
    assert incident(instance).kind == "endless_loop"


def len_of_nothing(ctx):
    return 0


def test_children_are_not_given_a_gibibyte_of_copies(flow):
    child = Workflow("child")
    child.begin.then(child.wait("work"))
    flow.begin.then(flow.call("call", child, inputs="all", for_each=ForEach("items")))
    instance = engine.start(flow, variables={"items": ["x" * 100] * 5000})
    assert "Name the inputs that they need." in incident(instance).message
    assert not instance.children.exists()
