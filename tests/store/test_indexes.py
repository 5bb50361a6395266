"""PostgreSQL's partial indexes: their queries can use them, and their migration is safe."""

from datetime import timedelta
from itertools import count
from uuid import uuid4

import pytest
from django.db import DatabaseError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.engine.after_commit import matching
from orchestra.migrations._operations import MakeIndexPartial, RemoveIndexOnline
from orchestra.models import Event, Instance, Token
from orchestra.store import messages, retention
from orchestra.workers.sweeps import SWEEPS
from tests import jobs
from tests.helpers import only_on
from tests.races.tools import Racer, uncommitted

pytestmark = pytest.mark.django_db(transaction=True)

ID = f"'{uuid4()}'"
LIVE = "(status IN ('ready', 'running', 'parked', 'joining', 'active', 'error')) IS TRUE"
FINAL = "status IN ('consumed', 'cancelled')"
READY = "token WHERE status = 'ready' AND paused = $1 AND due_at <= $2"
FIRST = "ORDER BY line, due_at LIMIT 16"

# The start of an index's name, a query that needs the index, and the query's parameters.
PREPARED = [
    ("token_line", f"{READY} AND line IS NULL {FIRST}", "false, now()"),
    ("token_line", f"{READY} AND line >= $3 AND line <= $3 {FIRST}", "false, now(), 'a'"),
    ("token_cluster", f"token WHERE cluster = $1 AND {LIVE}", ID),
    ("token_debt", f"token WHERE instance_id = $1 AND debt = $2 AND {FINAL}", f"{ID}, 1"),
    ("token_debt", f"token WHERE instance_id = $1 AND debt IS NOT NULL AND {FINAL}", ID),
    ("token_item", f"token WHERE parent_id = $1 AND position = $2 AND {LIVE}", f"{ID}, 1"),
    ("token_item", "token WHERE parent_id = ANY($1)", f"ARRAY[{ID}]::uuid[]"),
    ("token_address", "token WHERE address = $1 AND status = 'parked'", "'a'"),
    ("instance_deadline", "instance WHERE check_at <= $1", "now()"),
    ("instance_ended", "instance WHERE ended_at >= $1 AND ended_at < $2", "now(), now()"),
    ("instance_live_claim", "instance WHERE live_claim = $1", "'a'"),
    ("instance_start_claim", "instance WHERE start_claim IN ($1, $2)", "'a', 'b'"),
    ("instance_parent_id", "instance WHERE parent_id = $1", ID),
    ("instance_predecessor_id", "instance WHERE predecessor_id = $1", ID),
    ("instance_started_by_id", "instance WHERE started_by_id = $1", "1"),
    ("instance_subject", "instance WHERE subject_type_id = $1 AND subject_id = $2", "1, 'a'"),
    ("event_actor_id", "event WHERE actor_id = $1", "1"),
]


def sql(statement, *parameters):
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


def one_job():
    flow = Workflow("one job")
    flow.begin.then(flow.step(print, background=True))
    return flow


@pytest.fixture
def crowded():
    """Fill and analyze the tables. Within the test, the planner scans a table only if it must."""
    flow = Workflow("listen")
    flow.begin.then(*(flow.receive(f"r{n}", f"m{n}") for n in range(60)))
    engine.start(flow)
    engine.start_many(one_job(), [{}] * 400)
    # Statistics that an earlier test has left stay until a table with rows is analyzed.
    engine.send("unheard")
    sql("ANALYZE orchestra_instance, orchestra_token, orchestra_event")
    sql("ANALYZE orchestra_message, orchestra_pause")
    with transaction.atomic():
        sql("SET LOCAL enable_seqscan = off")
        sql("SET LOCAL plan_cache_mode = force_generic_plan")
        yield


def counted(function, prefix, work):
    """Return by how much some work raises a counter of the indexes whose names begin so."""
    indexes = "pg_class WHERE relkind = 'i' AND starts_with(relname, %s)"
    question = f"SELECT sum({function}(oid)) FROM {indexes}"
    [[before]] = sql(question, f"orchestra_{prefix}")
    work()
    [[after]] = sql(question, f"orchestra_{prefix}")
    return after - before


@only_on("postgresql")
def test_a_plan_that_is_made_once_for_all_parameters_uses_the_index(crowded):
    for index, query, parameters in PREPARED:
        sql(f"PREPARE probe AS SELECT * FROM orchestra_{query}")
        plan = str(sql(f"EXPLAIN EXECUTE probe({parameters})"))
        sql("DEALLOCATE probe")
        assert f"orchestra_{index}" in plan, query
        assert "Sort" not in plan, query


@only_on("postgresql")
def test_the_sweeps_and_searches_use_the_partial_indexes(crowded, user):
    now, instance = timezone.now(), Instance.objects.first()
    policy = retention.read_policy({"*": timedelta(days=1)})
    for index, rows in [
        ("token_address", SWEEPS["messages"].candidates("default", now)),
        ("token_address", matching.waiters("default").filter(address="a").order_by("id")),
        ("instance_deadline", SWEEPS["deadlines"].candidates("default", now)),
        ("instance_ended", retention.expired("default", policy, now).order_by("ended_at")[:100]),
        ("instance_parent_id", instance.children.live()),
        ("instance_predecessor_id", Instance.objects.filter(pk=instance.pk, successor=None)),
        ("instance_started_by_id", Instance.objects.filter(started_by=user)),
        ("instance_subject", Instance.objects.for_subject(user)),
        ("event_actor_id", Event.objects.filter(actor=user).order_by()),
    ]:
        assert f"orchestra_{index}" in rows.explain()
    scans = "pg_stat_get_xact_numscans"
    assert counted(scans, "token_address", lambda: messages.listeners("default", "", "m1")) == 1


@only_on("postgresql")
def test_a_plain_job_has_no_entry_in_a_partial_index():
    engine.start(one_job())
    sql("ANALYZE orchestra_instance, orchestra_token, orchestra_event")
    partial = sql(
        "SELECT relname, reltuples FROM pg_index JOIN pg_class ON oid = indexrelid"
        " WHERE indpred IS NOT NULL AND starts_with(relname, 'orchestra_')"
    )
    assert len(partial) == 12
    assert [name for name, entries in partial if entries] == []


@only_on("postgresql")
@pytest.mark.slow
def test_a_fetch_reads_few_entries_with_statistics_from_between_two_backlogs():
    """An index that is partial on status is then large but empty, and the planner shuns it."""
    flow = one_job()
    engine.start_many(flow, [{}] * 3000)
    done = Token.objects.order_by("pk").values("instance")[5:]
    Instance.objects.filter(pk__in=done).update(status="completed")
    Token.objects.filter(instance__in=done).update(status="consumed", due_at=None)
    sql("VACUUM ANALYZE orchestra_token")
    engine.start_many(flow, [{}] * 500)
    with transaction.atomic():
        assert 0 < counted("pg_stat_get_xact_tuples_returned", "token", jobs.fetch_one) < 50


class Interrupted(Exception):
    pass


def migrate(operation, direction="forwards"):
    """Run one operation of the migration on indexes, on today's tables."""
    state = MigrationLoader(connection).project_state(("orchestra", "0003_release_2_indexes"))

    def run():
        with connection.schema_editor(atomic=False) as editor:
            getattr(operation, f"database_{direction}")("orchestra", editor, state, state)

    return run


def operation_on(column):
    [operation] = [
        operation
        for migration in MigrationLoader(None).disk_migrations.values()
        for operation in migration.operations
        if isinstance(operation, MakeIndexPartial) and operation.columns == [column]
    ]
    return operation


def indexes_on(column):
    """Return the name of each valid index on a column, and whether it is unique, and partial."""
    return sql(
        "SELECT indexrelid::regclass::text, indisunique, indpred IS NOT NULL FROM pg_index"
        " WHERE indrelid = 'orchestra_instance'::regclass AND indisvalid"
        " AND pg_get_indexdef(indexrelid, 1, true) = %s",
        column,
    )


@only_on("postgresql")
@pytest.mark.parametrize("column", ["live_claim", "parent_id"])
def test_a_migration_that_stops_at_any_statement_keeps_an_index_and_can_be_repeated(column):
    operation = operation_on(column)
    forwards, backwards = migrate(operation), migrate(operation, "backwards")
    [(name, is_unique, _)] = indexes_on(column)

    def stop(execute, statement, *rest):
        if statement.startswith(("CREATE", "ALTER", "DROP")) and next(changes) == last:
            raise Interrupted
        return execute(statement, *rest)

    for last in range(4):  # noqa: B007
        backwards()
        assert indexes_on(column) == [(name, is_unique, False)]
        changes = count()
        with pytest.raises(Interrupted), connection.execute_wrapper(stop):
            forwards()
        assert (name, is_unique) in [found[:2] for found in indexes_on(column)]
        forwards()
        assert indexes_on(column) == [(name, is_unique, True)]


@only_on("postgresql")
def test_a_build_that_failed_halfway_is_replaced():
    operation, flow = operation_on("live_claim"), one_job()
    migrate(operation, "backwards")()
    with uncommitted(lambda: engine.start(flow)):
        sql("SET lock_timeout = 50")
        with pytest.raises(DatabaseError):
            migrate(operation)()
        sql("RESET lock_timeout")
    assert sql("SELECT count(*) FROM pg_index WHERE NOT indisvalid") == [(1,)]
    migrate(operation)()
    assert sql("SELECT count(*) FROM pg_index WHERE NOT indisvalid") == [(0,)]
    assert indexes_on("live_claim") == [("orchestra_instance_live_claim", True, True)]


@only_on("postgresql")
def test_starts_go_on_while_the_migration_waits_for_a_long_reader():
    operation, flow = operation_on("live_claim"), one_job()
    migrate(operation, "backwards")()
    with uncommitted(Instance.objects.count):
        migration = Racer(migrate(operation)).until_blocked()
        assert Racer(lambda: engine.start(flow, unique_key="k")).outcome().status == "running"
        assert migration.is_alive()
    assert migration.outcome() is None
    assert indexes_on("live_claim") == [("orchestra_instance_live_claim", True, True)]


def test_an_index_that_has_gone_can_be_removed_again():
    def names():
        with connection.cursor() as cursor:
            return set(connection.introspection.get_constraints(cursor, "orchestra_token"))

    before, operation = names(), RemoveIndexOnline("token", "orchestra_token_queue")
    migrate(operation, "backwards")()
    assert names() - before == {"orchestra_token_queue"}
    for _ in range(2):
        migrate(operation)()
        assert names() == before
