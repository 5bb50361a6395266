from functools import partial

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models.signals import pre_delete
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestra import ForEach, Lane, Workflow, engine
from orchestra.checks import check_settings
from orchestra.definition.registry import registry
from orchestra.exceptions import Conflict, NotFound
from orchestra.models import Event, Instance, Message, Token
from orchestra.store.database import CHUNK
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests.boxes import taking
from tests.helpers import DAY, failing, signal, tables, writes_nothing
from tests.testapp.models import Reference

pytestmark = pytest.mark.django_db


def left_after(workflows, **span):
    workflows.advance(**span)
    runner.run(SWEEPS["retention"])
    return sorted(Instance.objects.values_list("workflow", "status"))


def test_it_is_off_by_default_and_goes_by_status_and_workflow(flow, workflows, settings):
    for each in (flow, Workflow("kept")):
        each.begin.then(each.wait("w"))
        signal(engine.start(each), "w")
        engine.cancel(engine.start(each))
    engine.start(flow)
    assert len(left_after(workflows, days=10)) == 5
    policy = {"completed": "P5D", "*": "P20D", "workflows": {"kept": {"completed": None}}}
    settings.ORCHESTRA = {"RETENTION": policy}
    assert ("w", "completed") not in (left := left_after(workflows))
    assert len(left) == 4
    assert left_after(workflows, days=10) == [("kept", "completed"), ("w", "running")]


def test_a_live_family_and_an_unreleased_resource_are_spared(flow, box, workflows, settings):
    settings.ORCHESTRA = {"RETENTION": {"*": "PT0S"}}
    child, holder = Workflow("child"), Workflow("holder")
    child.begin.then(child.end("e"))
    holder.begin.then(taking(holder, box, "a"))
    flow.begin.then(flow.call("c", child)).then(flow.task("t")).then(flow.receive("r", "m"))
    box.stuck.add("a")
    instance, _ = engine.start(flow), engine.start(holder)
    assert len(left_after(workflows, minutes=1)) == 3
    box.stuck.clear()
    engine.send("m")
    engine.complete(instance.tasks.get(), by=engine.SYSTEM)
    assert left_after(workflows, hours=1) == []
    assert [name for name, rows in tables().items() if rows] == ["WorkflowVersion"]


@pytest.mark.slow
def test_a_long_history_and_a_wide_for_each_are_purged_in_batches(flow, workflows):
    count = flow.step(lambda ctx: {"n": ctx.variables["n"] + 1}, id="count")
    flow.begin.then(count).when("n < 10000").then(count)
    count.otherwise().then(flow.wait("each", for_each=ForEach(lambda ctx: range(2000))))
    instance = engine.start(flow, variables={"n": 0})
    workflows.drain()
    engine.cancel(instance)
    rows = Event.objects.count() + Token.objects.count()
    with CaptureQueriesContext(connection) as queries:
        call_command("orchestra_purge", older_than="PT0S", verbosity=0)
    assert sum(q["sql"].startswith("DELETE") for q in queries) > rows / CHUNK > 44
    assert not Event.objects.exists()


def test_expired_messages_go_at_the_general_age_beside_instances(flow, workflows, settings):
    flow.begin.then(flow.end("e"))
    for days in (1, 1, 1, 4, 30):
        engine.start(flow), engine.send(f"for {days}", ttl=DAY * days)
    settings.ORCHESTRA = {"RETENTION": {"completed": "P20D"}}
    assert len(left_after(workflows, days=5)) == 5
    assert Message.objects.count() == 5
    settings.ORCHESTRA = {"RETENTION": {"*": "P2D"}}
    assert runner.run(SWEEPS["retention"], batch=2).changed == 8
    left = sorted(Message.objects.values_list("name", "status"))
    assert left == [("for 30", "kept"), ("for 4", "expired")]
    assert Instance.objects.count() == 0


def test_the_command_purges_expired_messages_unless_it_is_narrowed(workflows, capsys):
    engine.send("m", ttl=DAY)
    workflows.advance(days=3)
    for options in ({"dry_run": True}, {"status": ["failed"]}, {"older_than": "P3D"}):
        call_command("orchestra_purge", **{"older_than": "P1D"} | options)
    assert "Would purge 0 instance(s), with their children, and 1 exp" in capsys.readouterr().out
    assert Message.objects.count() == 1
    call_command("orchestra_purge", older_than="P1D")
    assert Message.objects.count() == 0


@pytest.mark.parametrize("policy", [{"running": "P1D"}, {"*": "soon"}, {"workflows": {"w": 1}}])
def test_a_bad_policy_fails_the_check(settings, policy):
    settings.ORCHESTRA = {"RETENTION": policy}
    assert [error.id for error in check_settings()] == ["orchestra.E002"]


def test_what_is_continued_or_kept_for_ever_is_spared(flow, settings):
    settings.ORCHESTRA = {"RETENTION": {"workflows": {"kept": {"*": None}}}}
    assert [warning.id for warning in check_settings()] == ["orchestra.W006"]
    kept = Workflow("kept")
    kept.begin.then(kept.end("e"))
    flow.begin.then(flow.wait("w")).then(flow.end("again", continue_as_new=True))
    engine.start(kept)
    signal(engine.start(flow), "w")
    call_command("orchestra_purge", older_than="PT0S", verbosity=0)
    assert Instance.objects.count() == 3


@pytest.mark.parametrize("how", ["sweep", "--older-than", "--workflow"])
def test_a_family_lives_as_long_as_its_longest_age(flow, workflows, settings, how):
    audit, slow = Workflow("audit"), Workflow("slow")
    for child in (audit, slow):
        child.begin.then(child.end("e"))
    flow.begin.when("audited").then(flow.call("a", audit))
    flow.begin.otherwise().then(flow.call("s", slow))
    ages = {"audit": {"*": None}, "slow": {"*": "P5D"}}
    settings.ORCHESTRA = {"RETENTION": {"*": "P1D", "workflows": ages}}
    for audited in (True, False):
        engine.start(flow, variables={"audited": audited})
    assert len(left_after(workflows, days=2)) == 4
    if how == "sweep":
        workflows.advance(days=3)
    else:
        call_command(
            "orchestra_purge", older_than="P1D", workflow="w" if how == "--workflow" else None
        )
    assert left_after(workflows) == [("audit", "completed"), ("w", "completed")]


@pytest.fixture
def failed(flow, settings):
    settings.ORCHESTRA = {"RETENTION": {"*": "PT0S"}}
    flow.begin.then(flow.wait("w")).then(failing(flow, "s", on_failure="fail"))
    signal(instance := engine.start(flow, idempotency_key="once"), "w")
    return instance


def test_a_redrive_that_lands_after_the_sweep_has_looked_keeps_its_predecessor(failed):
    sweep = SWEEPS["retention"]
    [item] = sweep.page("default", timezone.now(), None, 10)
    flow = Workflow("w", lane=Lane(1), replace=True)
    flow.begin.then(flow.wait("w")).then(failing(flow, "s", on_failure="fail"))
    assert engine.redrive(failed).status == "queued"
    sweep.act("default", item, LockWait.FULL)
    assert Instance.objects.count() == 2


def test_an_interrupted_purge_takes_no_verb_and_is_finished_later(failed, settings):
    for number in range(600):  # A small family would go in one transaction.
        Event.objects.create(instance=failed, sequence=100 + number, at=timezone.now())

    def interrupt(execute, sql, *rest):
        if sql.startswith("DELETE") and "orchestra_token" in sql:
            raise KeyboardInterrupt
        return execute(sql, *rest)

    with connection.execute_wrapper(interrupt), pytest.raises(KeyboardInterrupt):
        call_command("orchestra_purge")
    with pytest.raises(NotFound, match="being purged"):
        engine.redrive(failed)
    again = engine.start("w", idempotency_key="once")
    settings.ORCHESTRA = {}
    runner.run(SWEEPS["retention"])
    assert list(Instance.objects.all()) == [again]
    assert again != failed


def test_a_family_that_the_sites_own_rows_protect_is_left_whole(failed):
    reference = Reference.objects.create(token=failed.tokens.first())
    with writes_nothing():
        assert runner.run(SWEEPS["retention"]).failed == 0
    Reference.objects.create(event=failed.events.first())
    reference.delete()
    runner.run(SWEEPS["retention"])
    assert not Instance.objects.exists()
    assert not Reference.objects.exists()


def test_a_failure_is_not_redriven_again_once_its_successor_is_purged(failed, settings):
    settings.ORCHESTRA = {"RETENTION": {"completed": "PT0S"}}
    registry["w"].rebind(("s", "run"), lambda ctx: None)
    assert engine.redrive(failed).status == "completed"
    call_command("orchestra_purge")
    with pytest.raises(Conflict, match="has a successor"):
        engine.redrive(failed)


def test_a_family_that_the_site_refuses_to_delete_stays_whole_and_holds_up_no_other(failed):
    def refuse(instance, **signal):
        if instance == failed:
            raise ValueError("It is on legal hold.")

    engine.cancel(engine.start("w"))
    history = failed.events.count()
    pre_delete.connect(refuse, Instance)
    try:
        with pytest.raises(CommandError, match="legal hold"):
            call_command("orchestra_purge")
    finally:
        pre_delete.disconnect(refuse, Instance)
    assert list(Instance.objects.all()) == [failed]
    assert failed.events.count() == history


def test_a_page_of_families_takes_as_many_statements_however_many_it_has(flow, settings):
    settings.ORCHESTRA = {"RETENTION": {"*": "PT0S"}}
    flow.begin.then(flow.end("done"))
    runner.run(SWEEPS["retention"])
    counts = []
    for families in (2, 30):
        for _ in range(families):
            engine.start(flow)
        with CaptureQueriesContext(connection) as queries:
            assert runner.run(SWEEPS["retention"]).changed == families
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_worker_goes_on_with_more_than_one_run_can_purge(flow, settings, monkeypatch):
    settings.ORCHESTRA = {"RETENTION": {"*": "PT0S"}}
    monkeypatch.setattr(runner, "run", partial(runner.run, batch=2, max_batches=2))
    flow.begin.then(flow.end("done"))
    for _ in range(11):
        engine.start(flow)
    Worker().drain()
    assert not Instance.objects.exists()
