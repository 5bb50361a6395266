from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine

from orchestra import Schedule, Workflow
from orchestra.models import Instance
from orchestra.sweeps import SWEEPS, runner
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
    assert (started(), [tally.failed for tally in tallies]) == (["02 13:00"], [0, 0])
