"""A worker's turn with no lock stores the very rows that a locked turn would."""

import re
from copy import copy
from dataclasses import replace
from unittest import mock

import pytest
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from orchestra import engine
from orchestra.engine.turn import optimistic
from orchestra.store import versions
from orchestra.workers import jobs
from orchestra.workers.heartbeat import Heartbeat
from tests.helpers import tables
from tests.kernel.test_properties import examples
from tests.model.operations import WAITS, answer, one_of, parked
from tests.model.operations import attempt as attempt_verb
from tests.model.plans import Author
from tests.model.site import Site

pytestmark = pytest.mark.django_db
ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def stored():
    """Give all the rows, with each id replaced by its place in the order of ids."""
    rows = tables()
    for name in ("Event", "Candidate", "Note"):
        for row in rows[name]:
            del row["id"]
    text = repr(rows)
    places = {id: f"#{place}" for place, id in enumerate(sorted(set(ID.findall(text))))}
    return ID.sub(lambda id: places[id[0]], text).split("}, {")


def perform(job):
    job = replace(job, token=copy(job.token))
    return jobs.perform(job, Heartbeat(), serves=lambda queue: True)


def perform_both_ways(job):
    with transaction.atomic(), mock.patch.object(optimistic, "attempt", return_value=None):
        perform(job)
        locked = stored()
        transaction.set_rollback(True)
    following = perform(job)
    assert stored() == locked
    return following


def fits_one_statement(using, delta, fits=optimistic._fits_one_statement):
    with mock.patch.object(optimistic, "owns_transaction", return_value=True):
        return fits(using, delta)


def test_both_kinds_of_turn_store_the_same_rows(workflows, monkeypatch):
    attempts, attempt = [], optimistic.attempt

    def counted(*arguments):
        attempts.append(delta := attempt(*arguments))
        return delta

    monkeypatch.setattr(optimistic, "attempt", counted)
    # Outside a transaction, PostgreSQL takes a small turn as one statement.
    monkeypatch.setattr(optimistic, "_fits_one_statement", fits_one_statement)

    @examples(150)
    @given(st.randoms(use_true_random=False))
    def check(random):
        author, site = Author(random), Site()
        for name in ("child", "main"):
            plan = author.plan(name, calls=name == "main")
            for step in (block for block in plan.blocks() if block.kind == "step"):
                step.options["background"] = True
                site.trouble[step.name] = author.pick(None, None, None, "fails", "refuses")
            site.deploy(plan)
        with transaction.atomic():
            instance = engine.start("main")
            for _ in range(12):
                job = jobs.claim()
                if job is None:
                    answer(one_of(parked(*WAITS), random.randrange(9)))
                elif author.one_in(6):
                    attempt_verb(engine.cancel, instance)
                while job:
                    job = perform_both_ways(job)
            transaction.set_rollback(True)
        versions.forget()

    check()
    assert sum(delta is not None for delta in attempts) > 50
