"""Costs that must grow no faster than the work does, counted in rows and bytes."""

import json
from unittest import mock

import pytest
from django.db import connection

from orchestra import ForEach, Limit, Workflow, engine
from orchestra.core.values import codec, masking
from orchestra.exceptions import Fatal
from orchestra.models import Instance, Token
from orchestra.store import retention, rows
from orchestra.workers.worker import Worker
from tests.helpers import complete, fresh, incident, only_on, signal, status, waiting

pytestmark = pytest.mark.django_db(transaction=True)
LARGE = "x" * 100_000


@pytest.fixture
def _steady_statistics():
    """Once it has analysed tables as small as a test's, PostgreSQL rightly reads them whole."""
    tables = ("orchestra_token", "orchestra_message")
    with connection.cursor() as cursor:
        for table in tables:
            cursor.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
        yield
        for table in tables:
            cursor.execute(f"ALTER TABLE {table} RESET (autovacuum_enabled)")


@only_on("postgresql")
@pytest.mark.usefixtures("_steady_statistics")
def test_a_broadcast_reads_as_many_rows_for_each_waiter_however_many_wait():
    def rows_read():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_stat_force_next_flush()")
            cursor.execute(
                "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables"
                " WHERE relname IN ('orchestra_token', 'orchestra_message')"
            )
            return cursor.fetchone()[0]

    flow = Workflow("w")
    flow.begin.then(flow.receive("r", "go"))
    read = []
    for waiters in (100, 400):
        for _ in range(waiters):
            engine.start(flow)
        before = rows_read()
        engine.broadcast("go")
        read.append(rows_read() - before)
    assert not Instance.objects.live().exists()
    assert read[1] < 5 * read[0]


@pytest.mark.slow
@pytest.mark.parametrize("in_scope", [False, True])
def test_a_message_loads_no_more_tokens_for_the_side_branches_before_it(monkeypatch, in_scope):
    flow = place = Workflow("w")
    if in_scope:
        place = flow.begin.then(flow.scope("s"))
    wait = place.begin.then(place.wait("w"))
    side = wait.on_message("note", interrupt=False).then(place.task("read"))
    side.after("P1D").then(place.end("unread"))
    instance = engine.start(flow)
    loaded, token_from = [], rows.token_from
    monkeypatch.setattr(rows, "token_from", lambda *given: loaded.append(1) or token_from(*given))
    costs = []
    for _ in range(2):
        for _ in range(60):
            engine.send("note")
        loaded.clear()
        engine.send("note")
        complete(instance, "read")
        costs.append(len(loaded))
    assert costs[0] == costs[1]
    signal(instance, "w")
    assert waiting(instance) == ["read"] * 120
    engine.cancel(instance)
    assert not instance.tokens.live().exists()


def stored_bytes():
    stored = Token.objects.values_list("locals", "memo")
    return sum(len(json.dumps(codec.encode(row))) for row in stored)


def holding_a_large_value(flow):
    return flow.begin.then(flow.step(lambda ctx: ctx.locals.update(large=LARGE), id="load"))


@pytest.mark.parametrize("in_scope", [False, True])
def test_the_items_of_a_for_each_share_a_large_branch_variable(flow, in_scope):
    def measure(ctx):
        if ctx.locals["item"] == 0:
            ctx.locals["large"] = "changed"
        return {"size": len(ctx.variables["large"])}

    each = {"for_each": ForEach(lambda ctx: range(200), result="size"), "into": "sizes"}
    if in_scope:
        node = flow.scope("items", **each)
        node.begin.then(node.end("beside"), node.step(measure, background=True))
    else:
        node = flow.step(measure, background=True, **each)
    holding_a_large_value(flow).then(node).then(flow.assign("after", {"size": "len(large)"}))
    instance = engine.start(flow)
    assert stored_bytes() < 4 * len(LARGE)
    Worker().drain()
    assert stored_bytes() < 6 * len(LARGE)
    assert fresh(instance).variables == {"sizes": [len(LARGE)] * 200, "size": len(LARGE)}


def test_a_redrive_has_its_own_copy_of_a_shared_value(flow):
    broken = [True]

    @flow.step(for_each=ForEach("[0, 1, 2]", concurrency=1), into="sizes", background=True)
    def measure(ctx):
        if broken and ctx.locals["item"] == 1:
            raise Fatal("Not yet.")
        return len(ctx.locals["large"])

    holding_a_large_value(flow).then(measure)
    failed = engine.start(flow)
    Worker().drain()
    engine.fail(incident(failed))
    broken.clear()
    successor = engine.redrive(failed)
    retention.finish("default", [failed.pk])
    rows._held_by.cache_clear()
    Worker().drain()
    assert status(successor) == "completed"
    assert fresh(successor).variables == {"sizes": [len(LARGE)] * 3}


@pytest.mark.slow
@pytest.mark.parametrize("inputs", ["all", {"list": "items"}])
@pytest.mark.parametrize("concurrency", [None, 1])
def test_an_external_for_each_stores_a_large_input_once(flow, workflows, inputs, concurrency):
    each = ForEach("items", concurrency=concurrency)
    flow.begin.then(flow.external("s", "topic", inputs=inputs, for_each=each))
    items = [f"{number} {'x' * 200}" for number in range(8)]
    instance = engine.start(flow, variables={"items": items})
    for _ in items:
        assert items in workflows.answer("topic").values()
    stored = str(list(instance.tokens.values_list("memo", "locals")))
    assert stored.count(str(items)) == 1


def test_a_keyed_limit_searches_the_list_for_secrets_once(flow):
    limit = Limit(concurrency=1, key="item")
    flow.begin.then(flow.step(print, background=True, limit=limit, for_each=ForEach("items")))
    with mock.patch.object(masking, "secrets_in", wraps=masking.secrets_in) as search:
        engine.start(flow, variables={"items": list(range(300))})
    assert search.call_count < 20 * 300
