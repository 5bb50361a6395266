"""Random programs give the same result whether they stay suspended or are replayed."""

import random
from collections import Counter
from datetime import UTC, datetime
from unittest import mock

import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from orchestra import engine
from orchestra.engine.functions import driver
from orchestra.models import Incident, Message, Token
from orchestra.reading.health import functions
from orchestra.store import django_internals
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.database import ALIAS, rolled_back
from tests.functions.programs import Site, expected, programs
from tests.generating import examples
from tests.helpers import assert_invariants_hold, fresh, notes

pytestmark = pytest.mark.django_db
seeds = st.integers(0, 2**32)


class Play:
    """One run of a program, in which a seed decides the order in which the open calls finish.

    With `forgets`, the function is thrown away at every call. With `in_jobs`, no turn replays it.
    With `lags`, its job takes its turn with the calls, so that several may finish unread.
    """

    def __init__(self, program, seed, *, forgets=False, in_jobs=False, lags=False, cancel_at=None):
        self.site, self.chance, self.lags = Site(program), random.Random(seed), lags
        self.leased = {}
        with (
            rolled_back(),
            time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False),
            mock.patch.object(driver, "MAX_SUSPENDED", 0 if forgets else 10),
            mock.patch.object(driver, "SHORT_RECORD", -1 if in_jobs else 1_000),
        ):
            self.hooks = django_internals.count_commit_hooks(ALIAS)
            self.instance = engine.start("w")
            self._play(cancel_at)
            self._check()
        driver.forget()

    def _play(self, cancel_at):
        for number in range(1_000):
            if not (open := self._settled()):
                return
            if number == cancel_at:
                engine.cancel(self.instance)
            else:
                self._finish(self.chance.choice(open))
        raise AssertionError("It never ends.")

    def _settled(self):
        """Lease the due jobs, and return all that may happen next, in an order that is its own."""
        django_internals.run_commit_hooks(ALIAS, since=self.hooks)
        while job := jobs.fetch_one():
            if (job.token.call_kind and job.token.waits_for == "worker") or self.lags:
                self.leased[job.token.id] = job
            else:
                jobs.perform(job, Heartbeat())
        tokens = Token.objects.filter(status__in=["parked", "running"], paused=False)
        return sorted(tokens, key=lambda token: token._notes.call_place)

    def _finish(self, token):
        if token.status == "running":
            jobs.perform(self.leased.pop(token.pk), Heartbeat())
        elif token.waits_for == "timer":
            engine.fire(token)
        elif token.waits_for == "signal":
            engine.signal(token, variables={"place": token.locals["place"]})
        else:
            place = token._notes.message_key
            engine.send("said", key=place, variables={"place": place})
        if self.chance.random() < 0.2:
            log = self.site.log
            assert list(functions.differing(ALIAS)) == []
            self.site.log = log

    def _check(self):
        instance = fresh(self.instance)
        self.effects = notes()
        self.status, self.result = instance.status, instance.variables.get("result")
        self.log = self.site.log
        self.incidents = list(Incident.objects.open().values_list("kind", "message"))
        self.received = set(
            Message.objects.filter(status="delivered").values_list("key", flat=True)
        )
        assert_invariants_hold()
        assert not instance.events.filter(kind="step_postponed").exists()
        assert [place for place, count in Counter(self.effects).items() if count > 1] == []
        taken = {place for kind, place in self.log if kind in ("inline", "background")}
        assert taken <= set(self.effects)
        # Only the error of a coroutine that was started and never awaited gets out.
        assert [one for one in self.incidents if one[0] != "uncaught_error"] == []
        assert self.incidents or instance.ended_at

    @property
    def outcome(self):
        return self.status, self.result, self.effects, self.log


@examples(40)
@given(programs(with_races=True), seeds)
def test_a_replay_at_every_call_changes_nothing(program, seed):
    straight = Play(program, seed)
    assert Play(program, seed, forgets=True).outcome == straight.outcome


@examples(30)
@given(programs(with_races=False), seeds, st.booleans(), st.booleans())
def test_the_order_of_finishing_changes_no_result_without_a_race(program, seed, forgets, in_jobs):
    play = Play(program, seed, forgets=forgets, in_jobs=in_jobs, lags=True)
    assert play.result == expected(program)


@examples(60)
@given(programs(with_races=True), seeds, st.booleans(), st.none() | st.integers(0, 8))
def test_a_function_that_lags_or_is_cancelled_loses_no_message(program, seed, forgets, cancel_at):
    play = Play(program, seed, forgets=forgets, in_jobs=True, lags=True, cancel_at=cancel_at)
    assert play.received == {place for kind, place in play.log if kind == "receive"}
    if cancel_at is None:
        cleaned = {place for place in play.effects if place.endswith("finally")}
        assert cleaned <= {f"{place} finally" for kind, place in play.log if kind == "try"}
