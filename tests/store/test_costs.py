"""The statements of each hot path, counting as one any that go in one round trip."""

import os
import re
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from functools import partial

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from orchestra import ForEach, Toolbox, Workflow, engine
from orchestra.definition.toolbox import toolboxes
from orchestra.designs.blueprint import Time
from orchestra.models import Task, Token
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.loop import Loop
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.designs.helpers import Sketch
from tests.helpers import fresh, only_on, status, waiting

pytestmark = pytest.mark.django_db(transaction=True)


def statements(work):
    seen = []
    with connection.execute_wrapper(lambda run, sql, *rest: seen.append(sql) or run(sql, *rest)):
        work()
    return sum(not sql.startswith("BEGIN") for sql in seen)


def expected(postgresql, mysql, sqlite):
    return locals()[connection.vendor]


def steps(flow, count, **options):
    return [flow.step(lambda ctx: None, id=f"s{n}", **options) for n in range(count)]


@pytest.mark.parametrize("width", [8, 50])
def test_a_start_that_forks_and_joins(flow, width):
    flow.begin.then(*steps(flow, width)).then(flow.parallel("join"))
    engine.start(flow)
    assert statements(lambda: engine.start(flow)) == expected(2, 3, 4)


def test_a_start_that_runs_no_code(flow):
    flow.begin.then(flow.wait("w"))
    engine.start(flow)
    assert statements(lambda: engine.start(flow)) == expected(1, 4, 5)


def test_a_signal_and_a_completion(flow, manager):
    flow.begin.then(flow.wait("w")).then(*steps(flow, 1))
    flow.begin.then(flow.task("t", groups=["managers"]))
    instance = engine.start(flow)
    token, task = instance.tokens.get(node="w"), instance.tasks.get()
    assert statements(lambda: list(Task.objects.actionable_by(manager))) == 1
    assert statements(lambda: engine.signal(token)) == expected(2, 5, 6)
    assert statements(lambda: engine.complete(task, by=manager)) == expected(3, 8, 9)


def test_each_further_background_step_and_an_idle_poll(flow):
    node = flow.begin
    for step in steps(flow, 10, background=True):
        node = node.then(step)
    instance, loop = engine.start(flow), Loop([], Heartbeat())
    # Outside PostgreSQL's one trip, a fetch reads the pauses, looks for priorities, tenants and
    # limits, reads and leases the job, and then reads its instance and that instance's tokens.
    first_and_last, each = expected(2, 3, 4), expected(1, 10, 12)
    assert statements(lambda: loop.work(seconds=60)) == first_and_last + 10 * each
    assert status(instance) == "completed"
    assert statements(lambda: loop.work(seconds=60)) == expected(1, 3, 4)


def statements_to_take_over(flow, monkeypatch, visits):
    """Count a worker's turn on the tokens that the first turn had no visits left for."""
    with monkeypatch.context() as patch:
        patch.setattr("orchestra.core.kernel.turn.MAX_VISITS", visits)
        patch.setattr("orchestra.core.kernel.turn.TIME_FOR_ITEMS", timedelta(0))
        instance = engine.start(flow)
    job = jobs.fetch_one()
    return statements(lambda: jobs.perform(job, Heartbeat())), fresh(instance)


def test_stored_items_keep_their_own_results_at_no_further_statement(monkeypatch):
    counts = set()
    for items in ([1, True, 1.0, None, "1"], [1, True, 1.0] * 2, [{"n": n} for n in range(60)]):
        flow = Workflow(f"{len(items)} items")
        each = ForEach(lambda ctx, items=items: items)
        flow.begin.then(flow.step(lambda ctx: ctx.locals["item"], id="s", for_each=each))
        count, instance = statements_to_take_over(flow, monkeypatch, 2)
        rows = instance.tokens.filter(role="item").order_by("position")
        assert [repr(row.memo["result"]) for row in rows] == [*map(repr, items)]
        counts.add(count)
    assert len(counts) == 1


def test_stored_tokens_move_to_their_own_nodes_at_no_further_statement(monkeypatch):
    counts = set()
    for width in (5, 60):
        flow = Workflow(f"{width} branches")
        for n, step in enumerate(steps(flow, width)):
            flow.begin.then(step).then(flow.step(print, id=f"job{n:02}", background=True))
        count, instance = statements_to_take_over(flow, monkeypatch, 1)
        assert waiting(instance) == [f"job{n:02}" for n in range(width)]
        engine.cancel(instance)
        counts.add(count)
    assert len(counts) == 1


def test_no_count_depends_on_how_long_the_suite_has_run():
    connection.ensure_connection()
    assert connection.close_at is None


def test_an_idle_resources_sweep_reads_no_large_table():
    with CaptureQueriesContext(connection) as queries:
        runner.run(SWEEPS["resources"])
    assert not [q for q in queries if re.search("orchestra_(token|instance)", q["sql"])]


def test_a_task_with_a_group_and_a_timeout(flow, manager):
    flow.begin.then(flow.task("t", groups=["managers"])).after("P1D")
    engine.start(flow)
    assert statements(lambda: engine.start(flow)) == expected(2, 7, 8)
    task = Task.objects.select_related("instance").latest("pk")
    complete = partial(engine.complete, task, data={"n": Decimal("1.50")}, by=manager)
    assert statements(complete) == expected(3, 9, 10)
    for field in Task._meta.concrete_fields:
        assert repr(getattr(task, field.attname)) == repr(getattr(fresh(task), field.attname))


def test_deferred_starts_that_run_no_code_take_their_first_turns_together(flow):
    flow.begin.then(flow.wait("w"))
    counts = []
    for starts in (2, 8):
        engine.start_many(flow, [{}] * starts)
        counts.append(statements(lambda: Loop([], Heartbeat(), slots=10).work(seconds=60)))
    assert Token.objects.filter(status="parked").count() == 10
    assert counts[0] == counts[1]


def reads_of_designs(work):
    with CaptureQueriesContext(connection) as queries:
        work()
    return [one["sql"] for one in queries if re.search("orchestra_(design|release)", one["sql"])]


def test_a_start_of_a_design_costs_one_more_read(flow):
    flow.begin.then(flow.timer("timer", after="P1D"))
    Sketch(tenant="acme").add("timer", duration=Time(amount=24, unit="hours")).publish()
    in_code, designed = (partial(engine.start, name, tenant="acme") for name in ("w", "leave"))
    in_code(), designed()
    assert statements(designed) == statements(in_code) + 1


@only_on("sqlite")
def test_an_index_serves_the_reads_of_designs_by_a_start_and_a_message():
    Sketch(tenant="acme", toolbox=Toolbox("tools")).change("start", message="sick").publish()
    engine.start("leave", tenant="acme")
    reads = reads_of_designs(lambda: engine.send("sick", tenant="acme"))
    with connection.cursor() as cursor:
        plans = [cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchone()[-1] for sql in reads]
    assert {re.search(r"USING INDEX .* \((.*)\)", plan)[1] for plan in plans} == {
        "tenant=?",
        "tenant=? AND name=?",
    }


def test_a_workflow_in_code_reads_no_design(flow, manager):
    toolboxes.clear()
    node = flow.begin.then(flow.task("t", groups=["managers"])).then(flow.receive("r", "paid"))
    node.then(*steps(flow, 1, background=True))

    def run_one():
        instance = engine.start(flow)
        engine.complete(instance.tasks.get(), by=manager)
        engine.send("paid")
        Loop([], Heartbeat()).work(seconds=60)
        assert status(instance) == "completed"

    assert reads_of_designs(run_one) == []


@pytest.mark.slow
def test_a_site_loads_none_of_the_designer_until_it_is_used():
    script = (
        "import sys, django; django.setup(); from django.core.management import call_command;"
        "call_command('check', verbosity=0); import orchestra.workers.worker;"
        "print(*sorted(name for name in sys.modules if name.startswith('orchestra.designs.')))"
    )
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "project.settings"}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert loaded.splitlines()[-1] == "orchestra.designs.source"
