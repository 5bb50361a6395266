"""Calendars in workflows, due times that are worked out, and moving either."""

from datetime import UTC, date, datetime

import pytest
import time_machine
from django.utils import timezone

from orchestra import Calendar, Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.testing import Driver
from tests.helpers import DAY, HOUR, events, fresh, incident, notes, noting, token_at, waiting

pytestmark = pytest.mark.django_db
OFFICE = Calendar(zone="UTC")


def march(day, hour):
    """The first is a Friday."""
    return datetime(2030, 3, day, hour, tzinfo=UTC)


@pytest.fixture(autouse=True)
def workflows():
    with time_machine.travel(march(1, 15), tick=False), Driver() as driver:
        yield driver


class Flaky:
    down = False

    def __contains__(self, day):
        if self.down:
            raise ConnectionError("No holidays.")
        return False


def test_each_option_counts_working_time(flow, user):
    task = flow.task("t", due=OFFICE.days(1), claim_timeout=OFFICE.hours(3))
    task.after(OFFICE.hours(4), id="late")
    task.every(OFFICE.hours(5), id="again")
    flow.begin.then(task, flow.timer("timer", after=OFFICE.hours(6)))
    instance = engine.start(flow)
    engine.claim(instance.tasks.get(), by=user)
    assert instance.tasks.get().due_at == march(4, 15)
    assert dict(instance.tokens.live().values_list("node", "due_at")) == {
        "t": march(4, 10),
        "late": march(4, 11),
        "again": march(4, 12),
        "timer": march(4, 13),
    }


def test_repeats_skip_the_weekend_and_those_missed_in_an_outage_all_count(flow, workflows):
    flow.begin.then(flow.wait("w")).every(OFFICE.days(1), times=4, id="r").then(noting(flow, "n"))
    instance = engine.start(flow)
    workflows.advance(days=3)
    assert notes() == ["n"]
    with time_machine.travel(march(6, 16), tick=False):
        workflows.drain()
    assert notes() == ["n", "n"]
    assert token_at(instance, "r").due_at == march(7, 15)
    workflows.advance(days=30)
    assert notes() == ["n"] * 3


def version(amount):
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.task("t", due=amount))
    return catalogue.find(flow).graph.version


def test_the_amount_is_in_the_version_and_the_calendar_is_not():
    other = Calendar(zone="Asia/Tokyo", hours=("08:00", "12:00"), holidays={date(2030, 1, 1)})
    assert version(OFFICE.days(2)) == version(other.days(2))
    amounts = [OFFICE.days(2), OFFICE.days(3), OFFICE.hours(48), 2 * DAY]
    assert len(set(map(version, amounts))) == 4


def test_a_calendar_that_fails_at_a_repeat_is_an_incident_and_the_repeat_fires(flow, workflows):
    holidays = Flaky()
    daily = Calendar(zone="UTC", holidays=holidays).days(1)
    flow.begin.then(flow.wait("w")).every(daily, id="r").then(noting(flow, "n"))
    instance = engine.start(flow)
    holidays.down = True
    workflows.advance(days=3)
    assert notes() == ["n"]
    assert "No holidays" in incident(instance).message
    holidays.down = False
    engine.retry(incident(instance))
    assert token_at(instance, "r").due_at == march(5, 15)


def test_a_calendar_that_never_opens_is_an_incident(flow):
    class Always:
        def __contains__(self, day):
            return True

    flow.begin.then(flow.timer("t", after=Calendar(holidays=Always()).hours(1)))
    assert "closed for more than" in incident(engine.start(flow)).message


@pytest.mark.parametrize(
    ("due", "expected"),
    [
        ("PaidBy", datetime(2030, 3, 9, tzinfo=timezone.get_default_timezone())),
        ("now() + duration('PT1H')", march(1, 16)),
        ("PT2H", march(1, 17)),
        (lambda ctx: OFFICE.hours(3), march(4, 10)),
        (lambda ctx: None, None),
    ],
)
def test_due_may_be_worked_out(flow, due, expected):
    flow.begin.then(flow.task("t", due=due))
    instance = engine.start(flow, variables={"PaidBy": date(2030, 3, 9)})
    assert instance.tasks.get().due_at == expected


def test_rescheduling_moves_one_time_and_nothing_else(flow, workflows, user):
    flow.begin.then(flow.task("t", due=DAY)).after(2 * DAY, id="late").then(flow.wait("after"))
    instance = engine.start(flow)
    task = instance.tasks.get()
    engine.reschedule(str(task.pk), march(20, 9), by=user, reason="Holiday")
    assert fresh(task).due_at == march(20, 9)
    assert token_at(instance, "late").due_at == march(3, 15)
    engine.reschedule(token_at(instance, "late"), march(21, 9))
    workflows.advance(days=19)
    assert waiting(instance) == ["t"]
    workflows.advance(days=1)
    assert waiting(instance) == ["after"]
    first, _ = events(instance, "rescheduled")
    assert first.actor == user
    assert first.data["was"] == march(2, 15)
    with pytest.raises(Conflict):
        engine.reschedule(task, march(25, 9))


def test_what_cannot_be_rescheduled_is_refused(flow):
    flow.begin.then(flow.wait("w"))
    instance = engine.start(flow)
    soon = timezone.now() + HOUR
    with pytest.raises(InvalidInput, match="not waiting for a time"):
        engine.reschedule(token_at(instance, "w"), soon)
    with pytest.raises(InvalidInput, match="time zone"):
        engine.reschedule(token_at(instance, "w"), soon.replace(tzinfo=None))
    with pytest.raises(NotFound, match="token or task"):
        engine.reschedule(instance.pk, soon)
