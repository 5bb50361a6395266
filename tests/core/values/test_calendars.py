from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from orchestra import Calendar
from orchestra.exceptions import DefinitionError

BERLIN = ZoneInfo("Europe/Berlin")


class Lazy(dict):
    """Like the `holidays` package's: empty, and so false, until it is asked."""

    def __contains__(self, day):
        return day == date(2030, 3, 4)


def after(amount, start):
    begins = datetime.fromisoformat(f"2030-{start}").replace(tzinfo=BERLIN)
    return amount.after(begins, UTC).astimezone(BERLIN).strftime("%m-%d %H:%M")


OFFICE = Calendar(zone="Europe/Berlin")
NIGHTS = Calendar(zone=BERLIN, hours=("22:00", "6:00"), weekdays=range(7))

LUNCH = Calendar(zone=BERLIN, hours=[("09:00", "12:00"), ("13:00", "17:00")])
NIGHT_BREAK = Calendar(zone=BERLIN, hours=[("20:00", "23:30"), ("00:30", "05:00")])


# The first of March 2030 is a Friday, and the clocks go forward on the 31st.
@pytest.mark.parametrize(
    ("amount", "start", "expected"),
    [
        (OFFICE.hours(2), "03-01 10:00", "03-01 12:00"),
        (LUNCH.hours(2), "03-01 10:00", "03-01 12:00"),
        (LUNCH.hours(2), "03-01 11:00", "03-01 14:00"),
        (LUNCH.hours(1), "03-01 12:30", "03-01 14:00"),
        (LUNCH.days(1), "03-01 11:00", "03-04 11:00"),
        (NIGHT_BREAK.hours(2), "03-01 23:00", "03-02 02:00"),
        (NIGHT_BREAK.days(1), "03-02 01:00", "03-05 01:00"),
        (OFFICE.hours(2), "03-01 15:00", "03-01 17:00"),
        (OFFICE.hours(2), "03-01 16:00", "03-04 10:00"),
        (OFFICE.hours(0.5), "03-01 06:00", "03-01 09:30"),
        (OFFICE.hours(0), "03-01 17:00", "03-04 09:00"),
        (OFFICE.days(2), "03-01 12:00", "03-05 12:00"),
        (OFFICE.days(1), "03-02 12:00", "03-04 17:00"),
        (OFFICE.days(1), "03-29 12:00", "04-01 12:00"),
        (Calendar(zone=BERLIN, holidays=Lazy()).days(1), "03-01 12:00", "03-05 12:00"),
        (Calendar(zone=BERLIN, weekdays=[6]).days(1), "03-01 12:00", "03-03 17:00"),
        (Calendar(zone=BERLIN, hours=("00:00", "24:00")).days(1), "03-01 12:00", "03-04 12:00"),
        (Calendar().hours(1), "03-01 08:00", "03-01 11:00"),
        (NIGHTS.hours(3), "03-02 05:00", "03-03 00:00"),
        (NIGHTS.hours(7), "03-30 22:00", "03-31 06:00"),
    ],
)
def test_working_time_counts_open_hours_alone(amount, start, expected):
    assert after(amount, start) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"zone": "Mars/Olympus"},
        {"hours": "09:00-17:00"},
        {"hours": (9, 17)},
        {"weekdays": []},
        {"weekdays": [1, 7]},
        {"holidays": ["2030-01-01"]},
        {"holidays": lambda day: False},
    ],
)
def test_a_bad_calendar_is_refused(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        Calendar(**options)


@pytest.mark.parametrize("n", [-1, "2", True, float("nan"), 10**9])
def test_a_bad_amount_is_refused(n):
    with pytest.raises(DefinitionError, match="no amount"):
        OFFICE.days(n)


@pytest.mark.parametrize(
    "hours",
    [
        [],
        [("09:00", "12:00"), "13:00"],
        [("09:00", "13:00"), ("12:00", "17:00")],
        [("13:00", "17:00"), ("09:00", "12:00")],
        [("22:00", "03:00"), ("02:00", "06:00")],
    ],
)
def test_periods_that_overlap_or_are_out_of_order_are_refused(hours):
    with pytest.raises(DefinitionError, match="cannot have the hours"):
        Calendar(hours=hours)
