"""Everything that people, workers and time can do to a site, through its public verbs."""

import logging
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from io import StringIO
from itertools import count

import pytest
import time_machine
from django.apps import apps
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from orchestra import beat, engine
from orchestra.core.kernel import partitions
from orchestra.engine.functions import driver
from orchestra.engine.turn import offloading
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.models import Incident, Instance, Message, Task, Token
from orchestra.reading.health import workers
from orchestra.store import leases, versions
from orchestra.store.workers import Registration
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.jobs import instead_of_a_step, is_void, logging_a_failure
from orchestra.workers.reporting import commit_alone
from orchestra.workers.rounds import Result
from orchestra.workers.steps import Attempt
from orchestra.workers.worker import Worker
from tests import jobs
from tests.database import ALIAS
from tests.helpers import assert_invariants_hold
from tests.model import audit, data, notices, seals
from tests.model.people import People
from tests.model.plans import MESSAGES, Author
from tests.model.site import LIMIT, Site, is_out_of_time
from tests.testapp.models import LedgerEntry

picks = st.integers(0, 59)
_mails = count()
WAITS = ("signal", "task", "message", "timer", "condition")
PAUSABLE = [("queue", "default"), ("queue", "other"), ("workflow", "main"), ("workflow", "child")]
TROUBLES = ("fails", "busy", "refuses", "hook", "undo fails", "kills", None)


def one_of(rows, pick):
    rows = list(rows.order_by("pk")) if hasattr(rows, "order_by") else rows
    return rows[pick % len(rows)] if rows else None


def attempt(verb, row, *arguments, **options):
    """A verb may refuse. It may not raise anything else."""
    if row is not None:
        note(f"  {verb.__name__} {row} {getattr(row, 'instance_id', '')} {arguments} {options}")
        with suppress(Conflict, InvalidInput, NotFound, PermissionDenied):
            return verb(row, *arguments, **options)
    return None


def skip(incident):
    is_a_step_call = incident.token._notes.call_kind == "run"
    engine.skip(incident, **{"result": None} if is_a_step_call else {})


def calls_of(plan):
    return {b.name: b.options["body"] for b in plan.blocks() if b.kind == "function"}


def parked(*waits_for):
    return Token.objects.filter(status="parked", waits_for__in=waits_for)


def unique_mail():
    """The reason is in the history of each delivery, and so tells how many may read the value."""
    mail = f"mail {next(_mails)}"
    return {"variables": {"mail": mail}, "reason": mail}


def answer(token):
    """Do what the token waits for, and give any message that was sent."""
    given = token and data.value(token.pk, token.locals)
    match token and token.waits_for:
        case "signal":
            attempt(engine.signal, token, variables=given)
        case "task":
            answers = {f"result_{token.node}": given}
            attempt(engine.complete, token.tasks.open().first(), data=answers, by=engine.SYSTEM)
        case "message":
            return engine.send(token.memo["message"], **unique_mail())
        case "timer":
            attempt(engine.fire, token)
        case "condition":
            attempt(engine.set_variables, token.instance, {"go": True})
    return None


class Failures(logging.Handler):
    """Collects the exceptions that the engine logged and went on from."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def emit(self, record):
        # Steps and commit hooks fail here on purpose.
        is_meant = record.event in ("commit_hook_failed", "step_failed", "incident_opened")
        is_meant |= record.event == "notice_failed" and record.exc_info[0] is notices.Down
        if record.exc_info and not is_meant:
            self.seen.append(self.format(record))


def empty_the_tables():
    models = [*apps.get_app_config("orchestra").get_models(), LedgerEntry]
    with connection.constraint_checks_disabled(), transaction.atomic():
        for model in models:
            model.objects.all()._raw_delete(connection.alias)
    versions.forget()


class Operations(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.undo = ExitStack()
        self.undo.callback(empty_the_tables)
        self.undo.callback(driver.forget)
        self.has_changed_calls = False
        start = datetime(2030, 1, 1, tzinfo=UTC)
        self.clock = self.undo.enter_context(time_machine.travel(start, tick=False))
        self.undo.enter_context(seals.with_keys())
        self.failures = Failures()
        logging.getLogger("orchestra").addHandler(self.failures)
        self.undo.callback(logging.getLogger("orchestra").removeHandler, self.failures)
        self.user = User.objects.get_or_create(username="someone")[0]
        self.site = Site()
        self.people = People(self.user)
        self.site.task_options = self.people.options_for
        self.notices = self.undo.enter_context(notices.watching())
        self.plans = {}
        self.claimed = []
        self.lost_claims = Counter()
        self.sent = set()
        self.deliveries = {}
        # That of the workers that are alive, which beats by hand.
        self.heartbeat = Heartbeat(Registration([], 4, drain=False))
        self.attempts = {}

    @initialize(random=st.randoms(use_true_random=False), defer=st.booleans(), edit=st.booleans())
    def first_deploy(self, random, defer, edit):
        self.author = Author(random)
        for plan in self.author.plans():
            self._deploy(plan)
        self.start(defer)
        if edit:
            self.deploy("main", migrate=False)
        if self.author.one_in(4):
            self.pause(self.author.pick(*PAUSABLE), starts=False, then_work=True)

    def _deploy(self, plan):
        note(f"  {plan}")
        self.has_changed_calls |= calls_of(plan) != calls_of(self.plans.get(plan.name, plan))
        self.plans[plan.name] = plan
        self.site.deploy(plan)

    @rule(name=st.sampled_from(["main", "main", "child"]), migrate=st.sampled_from([False, True]))
    def deploy(self, name, migrate):
        self._deploy(self.author.edited(self.plans[name]))
        for instance in Instance.objects.live().filter(workflow=name) if migrate else ():
            attempt(engine.migrate, instance)

    @rule(pick=picks, dry_run=st.booleans())
    def migrate(self, pick, dry_run):
        attempt(engine.migrate, one_of(Instance.objects.live(), pick), dry_run=dry_run)

    @rule(defer=st.booleans(), priority=st.sampled_from([0, 0, 5, -5]))
    def start(self, defer, priority=0):
        # As a precondition, this would make what is drawn depend on the order of threads.
        if Instance.objects.live().count() < 6:
            with pytest.raises(Conflict) if self.site.pauses.refuses("main") else ExitStack():
                engine.start("main", defer=defer, priority=priority)

    @rule(what=st.sampled_from(PAUSABLE), starts=st.booleans(), then_work=st.booleans())
    def pause(self, what, starts, then_work):
        """With `then_work`, work towards a job. Chance alone would seldom bring one to a pause."""
        kind, name = what
        starts &= kind == "workflow"
        if then_work:
            self.start(defer=False)
        with suppress(NotFound):  # The queue "other" is in only some releases.
            engine.pause(**{kind: name}, starts=starts)
            self.site.pauses.begin(kind, name, starts)
        for pick in range(3 if then_work else 0):
            self.answer(pick, in_atomic=False)
            self.run_a_worker()

    @rule(pick=picks, in_atomic=st.booleans())
    def unpause(self, pick, in_atomic):
        kind, name = one_of(sorted(self.site.pauses.promises), pick) or ("workflow", "main")
        with transaction.atomic() if in_atomic else ExitStack():
            was_paused = engine.unpause(**{kind: name})
        assert was_paused == self.site.pauses.end(kind, name)

    @rule(pick=picks, in_atomic=st.booleans())
    def answer(self, pick, in_atomic):
        with transaction.atomic() if in_atomic else ExitStack():
            self._answer(one_of(parked(*WAITS), pick))

    def _answer(self, token):
        if message := answer(token):
            self.sent.add(message.pk)

    @rule(pick=picks, verb=st.sampled_from(["claim", "unclaim", "assign", "save_draft"]))
    def handle_a_task(self, pick, verb):
        arguments = {"assign": [self.user], "save_draft": [{"text": "x"}]}.get(verb, [])
        attempt(getattr(engine, verb), one_of(Task.objects.open(), pick), *arguments, by=self.user)

    @rule(pick=picks, what=st.sampled_from(["come or go", "come or go", "hand over", "delegate"]))
    def move_people(self, pick, what):
        if what == "come or go":
            self.people.come_or_go()
        elif what == "hand over":
            self.people.hand_over()
        else:
            self.people.delegate(pick)

    @rule(name=st.sampled_from([*MESSAGES, "start main"]), to_all=st.booleans())
    def send(self, name, to_all):
        if not to_all:
            self.sent.add(engine.send(name, ttl="PT2H", **unique_mail()).pk)
            return
        listening = parked("message").filter(paused=False, instance__root__check_at=None)
        listening = listening.filter(instance__check_at=None, instance__parent=None)
        before = {
            t.instance_id: t.instance.sequence for t in listening if t.memo["message"] == name
        }
        engine.broadcast(name, **unique_mail())
        for id, sequence in before.items():
            assert Instance.objects.get(pk=id).sequence > sequence, "It missed the broadcast."

    @rule(in_a_worker=st.booleans())
    def send_a_burst(self, in_a_worker):
        with offloading.enabled() if in_a_worker else ExitStack():
            for _ in range(3):
                self.send("a", to_all=False)

    @rule(pick=picks)
    def set_the_mail_for_everyone(self, pick):
        instance = one_of(Instance.objects.live(), pick)
        attempt(engine.set_variables, instance, data.FOR_EVERYONE)

    @rule(pick=picks, go=st.booleans())
    def set_variables(self, pick, go):
        attempt(engine.set_variables, one_of(Instance.objects.live(), pick), {"go": go})

    @rule(pick=picks, within=st.sampled_from([None, None, "PT2H"]))
    def cancel(self, pick, within):
        attempt(engine.cancel, one_of(Instance.objects.live(), pick), within=within)

    @rule(pick=picks, verb=st.sampled_from(["cancel", "cancel", "suspend", "migrate"]))
    def disturb_a_compensation(self, pick, verb):
        """Work towards one first. They are soon over, so chance alone would seldom meet one."""
        undoing = Instance.objects.filter(tokens__node__endswith="undoes", tokens__status="active")
        for _ in range(6):
            if not undoing.exists():
                self.finish_a_job(pick)
            if not undoing.exists():
                self.answer(pick, in_atomic=False)
        attempt(getattr(engine, verb), one_of(undoing, pick))

    @rule(pick=picks, verb=st.sampled_from(["suspend", "resume", "resume", "terminate"]))
    def steer(self, pick, verb):
        attempt(getattr(engine, verb), one_of(Instance.objects.live(), pick))

    @rule(pick=picks)
    def redrive_or_cancel_all(self, pick):
        attempt(engine.redrive, one_of(Instance.objects.filter(status="failed"), pick))
        if pick % 10 == 9:
            engine.cancel_all("main")

    @rule(pick=picks, to=picks)
    def move(self, pick, to):
        if token := one_of(Token.objects.live().filter(role__in=["branch", "contender"]), pick):
            nodes = token.instance.version.document["nodes"]
            [scope] = [node.get("scope") for node in nodes if node["id"] == token.node]
            # An operator who sends a token to a step that undoes gets what was asked for.
            places = [n["id"] for n in nodes if n.get("scope") == scope and "undo" not in n["id"]]
            places = [id for id in places if not id.startswith(("b", "reads mail"))]  # Handlers.
            attempt(engine.move, token, one_of(places, to))

    @rule(pick=picks, verb=st.sampled_from(["retry", "skip", "cancel_branch", "fail"]))
    def repair(self, pick, verb):
        incident = one_of(Incident.objects.open(), pick)
        attempt(skip if verb == "skip" else getattr(engine, verb), incident)

    @rule(pick=picks, number=st.integers(1, 3))
    def retry_from_a_call(self, pick, number):
        in_functions = Incident.objects.open().filter(node__startswith="f")
        attempt(engine.retry, one_of(in_functions, pick), from_call=number)

    @rule()
    def restart_the_process(self):
        driver.forget()

    @rule(pick=picks, in_atomic=st.booleans())
    def fire_a_job(self, pick, in_atomic):
        """One that is put off if there is any, or else one that must be refused."""
        all_jobs = Token.objects.filter(status__in=["ready", "running"])
        put_off = all_jobs.filter(status="ready", due_at__gt=timezone.now())
        with transaction.atomic() if in_atomic else ExitStack():
            attempt(engine.fire, one_of(put_off, pick) or one_of(all_jobs, pick))

    @rule(pick=picks)
    def ask_for_a_result(self, pick):
        if instance := one_of(Instance.objects.all(), pick):
            last = instance.latest()
            try:
                ended = attempt(engine.result, instance, timeout=0)
            except TimeoutError:
                assert last.ended_at is None
            else:  # It is refused only if a successor has been purged.
                assert ended is None or (ended == last and ended.ended_at)

    @rule(pick=picks, trouble=st.sampled_from(TROUBLES))
    def make_trouble(self, pick, trouble):
        steps = [block.name for plan in self.plans.values() for block in plan.steps()]
        steps += [b.name for plan in self.plans.values() for b in plan.during]
        for name in steps[pick % 3 :: 3]:
            self.site.trouble[name] = trouble

    @rule(seconds=st.sampled_from([30, 200, 3600, 6 * 3600, 26 * 3600]))
    def let_time_pass(self, seconds):
        self.clock.shift(timedelta(seconds=seconds))
        self.heartbeat.beat()
        assert workers.alive(ALIAS).count() == 1
        assert workers.unattended(leases.due_here(ALIAS)) == []

    @rule(name=st.sampled_from(list(beat.PERIODS)), in_a_worker=st.booleans())
    def sweep(self, name, in_a_worker):
        with offloading.enabled() if in_a_worker else ExitStack():
            call_command("orchestra_sweep", name, stdout=StringIO())

    @rule()
    def claim_a_job(self):
        if job := jobs.fetch_one():
            note(f"  claimed {job.token.node} of {job.token.instance.id}")
            self.claimed.append(job)
            self.lost_claims[str(job.token.instance.id), job.token.node] += 1

    @rule(pick=picks)
    def finish_a_job(self, pick):
        """A worker that is past its lease is lost: nothing can promise to undo its effect."""
        if not self.claimed:
            self.claim_a_job()
        if self.claimed:
            job = self.claimed.pop(pick % len(self.claimed))
            if job.token.due_at > timezone.now() and Token.objects.filter(pk=job.token.id).exists():
                withdrawn = Token.objects.get(pk=job.token.id).status == "cancelled"
                entries = LedgerEntry.objects.count()
                with suppress(KeyboardInterrupt):
                    jobs.perform(job, Heartbeat())
                # A withdrawn step that raises may have stopped half way, so it is undone too.
                if not withdrawn or LedgerEntry.objects.count() > entries:
                    self.lost_claims[str(job.token.instance.id), job.token.node] -= 1

    @rule()
    def begin_a_slow_step(self):
        """Its worker stays alive, however long it takes."""
        if not (job := jobs.fetch_one()):
            return
        if is_void(job) or instead_of_a_step(job) or job.token.compensates:
            self.claimed.append(job)
            self.lost_claims[str(job.token.instance.id), job.token.node] += 1
            self.finish_a_job(-1)
            return
        note(f"  began {job.token.node} of {job.token.instance.id}")
        self.site.running.append(job)
        self.attempts[job.lease] = Attempt(job, self.heartbeat)
        self.heartbeat.keep(job.lease.overrun)
        self.lost_claims[str(job.token.instance.id), job.token.node] += 1

    @rule(pick=picks)
    def finish_a_slow_step(self, pick):
        if job := one_of(self.site.running, pick):
            note(f"  finished {job.token.node} of {job.token.instance.id}")
            self.site.running.remove(job)
            if Instance.objects.filter(pk=job.token.instance.id).exists():
                with suppress(KeyboardInterrupt), logging_a_failure(job):
                    report = self.attempts[job.lease].run()
                    self.heartbeat.write_start_times()
                    commit_alone(Result(job, report))
            self.heartbeat.drop(job.lease)
            self.heartbeat.drop(job.lease.overrun)

    @rule(pick=picks, verb=st.sampled_from(["cancel", "fail", "skip"]))
    def outlive_a_timeout(self, pick, verb):
        """Work towards a step that has one, and give it up while its thread runs on."""
        for _ in range(5):
            if not any(job.lease.deadline for job in self.site.running):
                self.finish_a_slow_step(pick)
                self.answer(pick, in_atomic=False)
                self.begin_a_slow_step()
        if not (job := one_of([job for job in self.site.running if job.lease.deadline], pick)):
            return
        for seconds in (3600, 200):  # On SQLite, a sweep believes a lapse when it sees it again.
            self.let_time_pass(seconds)
            self.sweep("leases", in_a_worker=False)
        if verb == "cancel":
            attempt(engine.cancel, job.token.instance.root_id)
        else:
            stopped = Incident.objects.open().filter(token=job.token.id)
            attempt(skip if verb == "skip" else engine.fail, stopped.first())
        self.run_a_worker()

    @rule(slots=st.sampled_from([1, 4]))
    def run_a_worker_with_threads(self, slots):
        """The site's killed steps are left out, since they would stop one thread and not all."""
        if "kills" not in self.site.trouble.values():
            Worker(concurrency=slots).run(drain=True)

    @rule()
    def run_a_worker(self):
        with suppress(KeyboardInterrupt):
            Worker().drain()
            audit.no_message_is_kept_beside_its_token()

    @rule()
    def switch_a_notifier(self):
        self.notices.is_down = not self.notices.is_down

    @rule()
    def purge(self):
        self._audit()
        delivered = Message.objects.exclude(status="kept").values_list("pk", flat=True)
        self.sent -= set(delivered)
        self.notices.has_purged = True
        call_command("orchestra_purge", older_than="PT1H", stdout=StringIO())

    @rule()
    def forget_the_user(self):
        engine.forget(self.user)

    @invariant()
    def nothing_has_gone_wrong(self):
        assert self.failures.seen == []
        assert self.site.wrong_functions == [], self.site.wrong_functions
        assert self.site.too_early == [], self.site.too_early
        self.site.pauses.check()
        assert_invariants_hold()
        leased = Token.objects.filter(status__in=["running", "cancelled"], due_at__isnull=False)
        lines_held = leased.exclude(line=None).values_list("line", flat=True)
        assert sum(map(partitions.is_limited, lines_held)) <= LIMIT.concurrency
        limited = [job.token.instance.id for job in self.site.running if job.token.limit]
        in_time = [
            one.pk for one in Instance.objects.filter(pk__in=limited) if not is_out_of_time(one)
        ]
        assert sum(id in in_time for id in limited) <= LIMIT.concurrency
        if self.plans and self.plans["child"].options["lane"]:
            assert (
                Instance.objects.live().filter(workflow="child").exclude(status="queued").count()
                < 2
            )

    def _audit(self):
        audit.nothing_is_undone_twice_or_in_vain(self.lost_claims)
        audit.no_inline_step_committed_twice()
        audit.every_effect_is_undone_or_the_outcome_says_not()
        audit.each_message_is_delivered_once_kept_or_expired(self.sent)
        audit.the_sweeps_found_no_damage()
        seals.the_history_verifies()
        data.each_item_read_back_what_it_set()
        data.each_for_each_has_its_own_results_in_order()
        data.each_handler_read_its_own_message(self.deliveries)
        data.continuing_dropped_no_handlers_work()
        removed = {part.name for plan in self.plans.values() for part in plan.removed}
        audit.a_function_is_missing_only_if_it_was_removed(removed)
        if not self.has_changed_calls:
            audit.no_replay_differs()

    def teardown(self):
        with self.undo:
            if self.plans and sys.exception() is None:
                self._audit()
                self._bring_all_to_an_end()
                self.nothing_has_gone_wrong()
                self._audit()
                assert self.site.boxes == set()
                self.notices.check_at_the_end(self.clock)
                seals.one_sweep_seals_the_rest()

    def _bring_all_to_an_end(self):
        """With the faults mended and all work answered, every instance ends."""
        self.site.trouble.clear()
        while self.site.pauses.promises:
            self.unpause(0, in_atomic=False)
        while self.site.running:
            self.finish_a_slow_step(0)
        while self.claimed:
            self.finish_a_job(0)
        for _ in range(150):
            for instance in Instance.objects.filter(status="suspended"):
                attempt(engine.resume, instance)
            for incident in Incident.objects.open().order_by("pk"):
                mended = incident.kind in ("step_failed", "lease_lapsed")
                again = Incident.objects.filter(token=incident.token_id).count() > 3
                attempt(engine.retry if mended and not again else skip, incident)
            for token in parked(*WAITS).exclude(role="watcher").order_by("pk"):
                if token.waits_for == "message":  # A listener that is older would take a send.
                    engine.broadcast(token.memo["message"], **unique_mail())
                else:
                    self._answer(token)
            self.clock.shift(timedelta(seconds=70))
            self.run_a_worker()
            leased = Token.objects.filter(due_at__isnull=False)
            if not (Instance.objects.live().exists() or leased.exists()):
                return
        raise AssertionError(f"These never end: {list(map(str, Token.objects.live()))}")
