"""A worker's turns with no lock, or many in one transaction, store what locked turns would."""

import re
from collections import Counter, defaultdict
from copy import copy
from dataclasses import replace
from operator import itemgetter
from unittest import mock

import pytest
from django.db import transaction
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from orchestra import engine
from orchestra.engine.acting import act_unattended
from orchestra.engine.functions import driver
from orchestra.engine.turn import together
from orchestra.engine.turn.targets import locate
from orchestra.models import Instance
from orchestra.store import fetching, versions
from orchestra.store.jobs import jobs_of
from orchestra.workers import functions, rounds
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.jobs import instead_of_a_step
from orchestra.workers.rounds import Result, Round
from orchestra.workers.steps import Attempt
from tests import jobs
from tests.generating import examples
from tests.helpers import tables
from tests.model.operations import WAITS, answer, one_of, parked
from tests.model.operations import attempt as attempt_verb
from tests.model.plans import Author
from tests.model.site import Site

pytestmark = [pytest.mark.slow, pytest.mark.django_db]
# A function's stamps are ids with no hyphens.
ID = re.compile(r"\b0[0-9a-f]{7}-?[0-9a-f]{4}-?7[0-9a-f]{3}-?[0-9a-f]{4}-?[0-9a-f]{12}\b")


@pytest.fixture(autouse=True)
def _functions_resume_in_jobs(monkeypatch):
    """Only a locked turn may resume a function itself, which would put it a job ahead."""
    monkeypatch.setattr(driver, "resume_if_quick", lambda *arguments: None)


def stored():
    """Give all the rows, with each id replaced by its place in the order of ids."""
    rows = tables()
    for name in ("Event", "Candidate", "Note"):
        for row in rows[name]:
            del row["id"]
    text = repr(rows)
    ids = set(ID.findall(text))
    places = {
        id: f"#{place}" for place, id in enumerate(sorted(ids, key=lambda id: id.replace("-", "")))
    }
    return ID.sub(lambda id: places[id[0]], text).split("}, {")


def perform_both_ways(job):
    """Commit a job's result in an ordinary turn, undo that, and then commit it as a worker does."""
    with transaction.atomic(), mock.patch.object(Round, "_commit", return_value=[]):
        jobs.perform(replace(job, token=copy(job.token)), Heartbeat())
        locked = stored()
        transaction.set_rollback(True)
    jobs.perform(job, Heartbeat())
    for row, wanted in zip(stored(), locked, strict=True):
        assert row == wanted


def deploy_with_background_steps(random):
    author, site = Author(random), Site()
    for plan in author.plans():
        plan.options["lane"] = None  # Admission follows a commit, and these tests make none.
        for step in (block for block in plan.blocks() if block.kind == "step"):
            step.options["background"] = True
            site.trouble[step.name] = author.pick(None, None, None, "fails", "refuses")
        site.deploy(plan)
    return author


def by_instance():
    """Give each table's rows with no ids, which turns that go together make in another order."""
    found = tables()
    for row in (row for rows in found.values() for row in rows):
        row.pop("id", None)
    # A turn with no event, such as a function's, takes a number of its own only if it goes alone.
    counts = Counter()
    for event in sorted(found["Event"], key=itemgetter("sequence")):
        counts[event["instance_id"]] += 1
        event["sequence"] = counts[event["instance_id"]]
    for instance in found["Instance"]:
        del instance["sequence"]
    return {name: sorted(ID.sub("#", repr(row)) for row in rows) for name, rows in found.items()}


def test_turns_that_go_together_store_the_same_rows(workflows):
    batched = []

    def report_alone(reports):
        for report in reports:
            act_unattended(locate(Instance, report.instance_id), report)

    def report_both_ways(claimed):
        families = defaultdict(list)
        for job in claimed:
            if trigger := instead_of_a_step(job):
                attempt_verb(report_alone, [trigger])
            elif job.token.is_function:
                resumed = functions.resume(job)
                families[job.token.instance.root_id].append(Result(job, resumed))
            elif not (report := Attempt(job, Heartbeat()).run()).deferred_verbs:
                families[job.token.instance.root_id].append(Result(job, report))
        wanted = {root: rounds.turn_for(root, results) for root, results in families.items()}
        with transaction.atomic():
            taken = together.commit_batch("default", wanted, may_offload=False)
            batch = by_instance()
            transaction.set_rollback(True)
        batched.extend(len(families[root]) for root in taken)
        for root in taken:
            report_alone(result.trigger for result in families.pop(root))
        assert by_instance() == batch
        for results in families.values():
            for result in results:
                attempt_verb(report_alone, [result.trigger])

    @settings(examples(50), phases=[Phase.generate])
    @given(st.randoms(use_true_random=False))
    def check(random):
        deploy_with_background_steps(random)
        with transaction.atomic():
            for _ in range(3):
                engine.start("main")
            for _ in range(6):
                report_both_ways(
                    jobs_of(fetching.fetch_jobs("default", fetching.FetchOptions(max_jobs=16)))
                )
                answer(one_of(parked(*WAITS), random.randrange(9)))
            transaction.set_rollback(True)
        versions.forget()

    check()
    assert len(batched) > 50
    assert max(batched) > 1


def test_both_kinds_of_turn_store_the_same_rows(workflows, monkeypatch):
    committed, commit = [], Round._commit

    def counted(round, *arguments, **options):
        committed.extend(turns := commit(round, *arguments, **options))
        return turns

    monkeypatch.setattr(Round, "_commit", counted)
    # Outside a transaction, PostgreSQL commits in one trip, which an error undoes as a whole.
    in_one_trip = Round._commit_in_one_trip

    def as_if_outside(*arguments, **options):
        with transaction.atomic(), mock.patch.object(rounds, "owns_transaction", return_value=True):
            turns = in_one_trip(*arguments, **options)
        return turns and [replace(turn, committed=False) for turn in turns]

    monkeypatch.setattr(Round, "_commit_in_one_trip", as_if_outside)

    @settings(examples(150), phases=[Phase.generate])
    @given(st.randoms(use_true_random=False))
    def check(random):
        author = deploy_with_background_steps(random)
        with transaction.atomic():
            instance = engine.start("main")
            for _ in range(12):
                job = jobs.fetch_one()
                if job is None:
                    answer(one_of(parked(*WAITS), random.randrange(9)))
                elif author.one_in(6):
                    attempt_verb(engine.cancel, instance)
                if job:
                    perform_both_ways(job)
            transaction.set_rollback(True)
        versions.forget()

    check()
    assert len(committed) > 50
