from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine

from orchestra import Schedule, Workflow
from orchestra.models import Instance
from orchestra.models.sweep import ScheduleMark
from orchestra.store.transitions import StatusTransitions
from orchestra.workers.sweeps import SWEEPS, runner
from tests.races.tools import race

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(autouse=True)
def _nightly(_own_registry):
    flow = Workflow("nightly", schedule=Schedule("30 2 * * *", zone="Europe/Berlin"))
    flow.begin.then(flow.end("done"))


def sweep():
    return runner.run(SWEEPS["schedules"])


def started():
    times = Instance.objects.order_by("created_at").values_list("created_at", flat=True)
    return [f"{time.astimezone(BERLIN):%d %H:%M}" for time in times]


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ((3, 30), ["30 02:30", "31 03:00", "01 02:30"]),
        ((10, 26), ["26 02:30", "27 02:30", "28 02:30"]),
    ],
)
def test_once_each_day_across_both_clock_changes(db, first, expected):
    for half_hours in range(3 * 48 - 4):
        with time_machine.travel(
            datetime(2030, *first, tzinfo=UTC) + timedelta(minutes=30 * half_hours)
        ):
            sweep()
    assert started() == expected


def test_nothing_is_started_for_the_past_and_one_for_an_outage(db):
    for day in (1, 9):
        with time_machine.travel(datetime(2030, 1, day, 12, tzinfo=UTC)):
            sweep(), sweep()
    assert started() == ["09 13:00"]


def test_two_sweeps_start_one_instance(transactional_db):
    with time_machine.travel(datetime(2030, 1, 1, 12, tzinfo=UTC)):
        sweep()
    with time_machine.travel(datetime(2030, 1, 2, 12, tzinfo=UTC)):
        tallies = race(sweep, sweep)
    assert started() == ["02 13:00"]
    assert [tally.failed for tally in tallies] == [0, 0]


def reschedule(cron, zone="Europe/Berlin"):
    flow = Workflow("nightly", schedule=cron and Schedule(cron, zone=zone), replace=True)
    flow.begin.then(flow.end("done"))


@pytest.mark.django_db
@pytest.mark.parametrize("marked_by_release_1", [False, True])
@pytest.mark.parametrize(
    ("change", "next_run"), [(["40 2 * * *"], "02 02:40"), (["30 2 * * *", "UTC"], "02 03:30")]
)
def test_a_changed_schedule_starts_nothing_for_the_past(change, next_run, marked_by_release_1):
    with time_machine.travel(
        datetime(2030, 3, 1, 2, 30, tzinfo=BERLIN).timestamp(), tick=False
    ) as clock:
        sweep()
        if marked_by_release_1:
            StatusTransitions("default").note(ScheduleMark, "nightly", {"schedule": None})
        clock.shift(timedelta(hours=15))
        reschedule(*change)
        for _ in range(12 * 6):
            sweep()
            clock.shift(timedelta(minutes=10))
    assert started() == ["01 02:30", next_run]


@pytest.mark.django_db
def test_a_schedule_that_comes_back_starts_nothing_for_the_time_without_it():
    with time_machine.travel(datetime(2030, 3, 1, 12, tzinfo=UTC), tick=False) as clock:
        for cron in ("30 2 * * *", None, "30 2 * * *"):
            reschedule(cron)
            sweep()
            clock.shift(timedelta(days=3))
    assert started() == []


@pytest.mark.parametrize(("days", "warnings"), [(1, 0), (3, 1)])
def test_times_that_an_outage_skipped_are_logged(db, caplog, days, warnings):
    for day in (1, 1 + days):
        with time_machine.travel(datetime(2030, 1, day, 12, tzinfo=UTC)):
            sweep()
    logged = [record for record in caplog.records if record.event == "schedule_missed"]
    assert [record.workflow for record in logged] == ["nightly"] * warnings
