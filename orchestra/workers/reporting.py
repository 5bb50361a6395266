"""Committing results that a round could not: those that must wait for a lock, or that run code."""

import time
from contextlib import suppress
from uuid import UUID

from django.db import InterfaceError, OperationalError, connections

from orchestra import conf
from orchestra.core.kernel.triggers.jobs import Report
from orchestra.core.kernel.triggers.leftovers import Continue
from orchestra.engine.acting import act_unattended
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import offloading, together
from orchestra.engine.turn.targets import target_of
from orchestra.store.database import owns_transaction
from orchestra.workers import jobs
from orchestra.workers.rounds import Result, turn_for


def needs_a_turn_of_its_own(result: Result) -> bool:
    """Say whether a step called verbs on its own family.

    Such a verb may run a form's code, or write rows while the turn is being decided. A batch runs
    no code, and may drop or repeat a decision without undoing its writes.
    """
    return isinstance(result.trigger, Report) and bool(result.trigger.deferred_verbs)


def commit_when_free(root: UUID, results: list[Result]) -> None:
    """Wait for a family's lock and commit its results together, or failing that, one by one."""
    turns = {}
    if offloading.is_on() and not any(map(needs_a_turn_of_its_own, results)):
        # A failure here has written nothing, and is met again and logged below.
        with suppress(Exception):
            pending = {root: turn_for(root, results)}
            using = results[0].job.using
            turns = together.commit_batch(using, pending, may_offload=True, may_wait=True)
    if turns:
        queue.follow(turns[root])
    else:
        for result in results:
            commit_alone(result)


def commit_alone(result: Result) -> None:
    """Commit one result in an ordinary locked turn, and log any failure.

    After a database outage it is tried again, for up to the length of a lease. The fence makes a
    repeat harmless.
    """
    job, trigger = result
    # A turn to continue has only just been read. A step may have lost its lease since.
    known = job.cluster if isinstance(trigger, Continue) else None
    give_up = time.monotonic() + conf.get("LEASE")
    with jobs.logging_a_failure(job):
        while True:
            try:
                act_unattended(target_of(job.using, job.token.instance, known), trigger)
                return
            except (InterfaceError, OperationalError):
                # Reconnecting would lose a caller's open transaction, such as a test's.
                if time.monotonic() > give_up or not owns_transaction(job.using):
                    raise
                connections[job.using].close()
                time.sleep(0.5)
