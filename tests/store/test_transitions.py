import ast
from pathlib import Path

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import orchestra
from orchestra import Workflow, engine
from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.triggers.waits import FireTimers
from orchestra.engine.turn.host import LockedHost
from orchestra.exceptions import Conflict
from orchestra.models import Instance, Token
from orchestra.store import invariants, legal_moves, loading
from orchestra.store.transitions import StatusTransitions
from tests import sql_watch
from tests.helpers import DAY, fresh, token_at, writes_nothing

pytestmark = pytest.mark.django_db

ORM_WRITES = {
    "create",
    "bulk_create",
    "bulk_update",
    "get_or_create",
    "update_or_create",
    "delete",
    "_raw_delete",
    "delete_in_one_statement",
}


def test_no_other_module_has_a_write_in_its_source():
    """The SQL watch holds the same rule at run time, in every test."""
    package = Path(orchestra.__file__).parent
    writers = {
        str(path.relative_to(package))
        for path in package.rglob("*.py")
        if path.parent.name != "migrations"
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        if call.func.attr in ORM_WRITES or (call.func.attr == "update" and call.keywords)
        if not ast.unparse(call.func).endswith("storage.delete")  # A file, and no row.
    }
    assert writers == {"store/transitions.py", "store/django_internals.py"}


@pytest.mark.parametrize(
    ("writer", "query", "words"),
    [
        ("orchestra.engine.tasks", Token.objects.filter(status="ready"), "wrote"),
        (
            "orchestra.store.transitions",
            Token.objects.filter(instance__in=Instance.objects.filter(status="running")),
            "subquery",
        ),
        ("orchestra.store.transitions", Token.objects.filter(node="a"), "no guard"),
    ],
)
def test_the_sql_watch_notices(flow, writer, query, words):
    flow.begin.then(flow.wait("w"))
    engine.start(flow)
    with CaptureQueriesContext(connection) as queries:
        query.update(status="parked")
    assert words in " ".join(sql_watch.judge(writer, queries[-1]["sql"]))


@pytest.mark.leaves_damage
def test_the_invariant_check_notices(flow):
    flow.begin.then(flow.wait("w"))
    idle, over = engine.start(flow), engine.start(flow)
    idle.tokens.update(status="consumed")
    Instance.objects.filter(pk=over.pk).update(status="completed")
    assert invariants.violations("default") == [
        f"Instance {idle.pk}: live, with nothing to move it.",
        f"Instance {over.pk}: finished, with a live token.",
    ]


def test_a_final_status_never_changes():
    with pytest.raises(legal_moves.IllegalMove):
        StatusTransitions("default").move(Token, [], ["consumed"], {"status": "ready"})


@pytest.mark.parametrize(
    "meddle",
    [
        lambda i: i.tokens.update(status="joining"),
        lambda i: i.tokens.update(due_at=timezone.now()),
        lambda i: Instance.objects.update(sequence=99),
        lambda i: Instance.objects.update(status="suspended"),
    ],
)
@pytest.mark.leaves_damage
def test_a_missed_guard_undoes_the_whole_delta(flow, meddle):
    flow.begin.then(flow.timer("t", after=DAY)).then(flow.task("next"))
    instance = engine.start(flow)
    host = LockedHost("default", loading.load_instance("default", instance.pk), None, owned=False)
    delta = decide(host, FireTimers(instance_id=instance.pk), timezone.now() + DAY)
    meddle(instance)
    with writes_nothing(), pytest.raises(Conflict), transaction.atomic():
        StatusTransitions("default").commit(delta)


def statements_for_a_chain(length):
    flow = Workflow(f"chain of {length}")
    node = flow.begin.then(flow.wait("first"))
    for index in range(length):
        gateway = flow.choice(f"gateway{index}")
        node.when("1 < 2").then(gateway)
        node = gateway
    node.then(flow.wait("last"))
    token = token_at(engine.start(flow), "first")
    with CaptureQueriesContext(connection) as queries:
        engine.signal(token)
    assert token.instance.tokens.count() == 2
    return len(queries)


def test_statements_do_not_depend_on_how_many_nodes_a_turn_visits():
    assert statements_for_a_chain(5) == statements_for_a_chain(50)


def test_the_ten_thousandth_round_of_a_loop_loads_no_more_than_the_first(flow, workflows):
    count = flow.step(lambda ctx: {"n": ctx.variables["n"] + 1}, id="count")
    wait = flow.begin.then(flow.wait("w"))
    wait.then(count).when("n > 1 and n < 10000").then(count)
    count.otherwise().then(wait)
    instance, costs = engine.start(flow, variables={"n": 0}), []
    for _ in range(3):
        token = token_at(instance, "w")
        with CaptureQueriesContext(connection) as queries:
            engine.signal(token)
        costs.append(len(queries))
        workflows.drain()
    assert costs[0] == costs[2]
    assert fresh(instance).variables["n"] == 10_001
    assert instance.tokens.count() < 10
