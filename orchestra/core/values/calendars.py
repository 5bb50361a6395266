"""Working time: hours that count only while an office is open."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from orchestra.core.values.mistakes import show
from orchestra.exceptions import DefinitionError

DAY = timedelta(days=1)
MAX_AMOUNT = 10_000  # Hours or days in one amount.
LONGEST_CLOSURE = 1_000  # Days.

Unit = Literal["hours", "days"]
Hours = tuple[str | time, str | time]
Period = tuple[timedelta, timedelta]  # When it opens and closes, since its working day's midnight.


class Calendar:
    """When an office is open. Weekdays count from Monday, which is 0.

    `hours` is when it opens and closes, or a list of such pairs for a day with breaks.
    `holidays` is anything that answers `date in holidays`. With no `zone`, it is in `TIME_ZONE`.
    """

    def __init__(
        self,
        *,
        zone: str | tzinfo | None = None,
        hours: Hours | Sequence[Hours] = ("09:00", "17:00"),
        weekdays: Iterable[int] = range(5),
        holidays: Container[date] | None = None,
    ) -> None:
        self._zone = _read_zone(zone)
        self._periods = _read_hours(hours)
        self._weekdays = _read_weekdays(weekdays)
        self._holidays = _read_holidays(holidays)

    def hours(self, n: float) -> "WorkingTime":
        """Return `n` hours of the time in which the office is open."""
        return WorkingTime(self, timedelta(hours=_read_amount(n)), "hours")

    def days(self, n: float) -> "WorkingTime":
        """Return `n` working days, each as long as the office's opening hours."""
        return WorkingTime(self, timedelta(days=_read_amount(n)), "days")


@dataclass(frozen=True)
class WorkingTime:
    calendar: Calendar
    amount: timedelta  # Two working days are `timedelta(days=2)`, however long the day is.
    unit: Unit

    def after(self, start: datetime, default_zone: tzinfo) -> datetime:
        """Give the moment at which this much working time has passed since `start`."""
        calendar = self.calendar
        left = self.amount
        if self.unit == "days":
            lengths = (closes - opens for opens, closes in calendar._periods)
            left = sum(lengths, timedelta()) * (self.amount / DAY)
        for opens, closes in _shifts(calendar, start, calendar._zone or default_zone):
            begins = max(opens, start)
            if begins + left <= closes:
                return (begins + left).astimezone(UTC)
            left -= closes - begins
        raise ValueError(f"The calendar is closed for more than {LONGEST_CLOSURE:,} days on end.")


def _shifts(
    calendar: Calendar, start: datetime, zone: tzinfo
) -> Iterator[tuple[datetime, datetime]]:
    """Yield each opening and closing time, in UTC, that is not over by `start`."""
    day = start.astimezone(zone).date() - DAY  # A night shift may have begun the day before.
    closed_for = 0
    while closed_for <= LONGEST_CLOSURE:
        closed_for += 1
        if day.weekday() in calendar._weekdays and day not in calendar._holidays:
            closed_for = 0
            midnight = datetime.combine(day, time(), zone)
            for period in calendar._periods:
                opens, closes = ((midnight + since).astimezone(UTC) for since in period)
                # A period that lies in the hour which the clocks skip has no length.
                if closes > max(start, opens):
                    yield opens, closes
        day += DAY


def _read_zone(zone: object) -> tzinfo | None:
    if zone is None or isinstance(zone, tzinfo):
        return zone
    try:
        return ZoneInfo(str(zone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = "Give a name such as 'Europe/Berlin'."
        raise DefinitionError(f"The calendar's zone {show(zone)} is unknown. {hint}") from None


def _read_hours(hours: Any) -> list[Period]:
    """Return a working day's periods, in order.

    A time that is earlier than the one before it is on the next day, as for a night shift.
    """
    refusal = f"A calendar cannot have the hours {show(hours)}."
    try:
        given = list(hours)
        pairs = [given] if isinstance(given[0], str | time) else given
        times = [(_since_midnight(opens), _since_midnight(closes)) for opens, closes in pairs]
    except (AttributeError, IndexError, TypeError, ValueError):
        hint = "Give when it opens and closes, as in ('09:00', '17:00'), or a list of such pairs."
        raise DefinitionError(f"{refusal} {hint}") from None
    periods: list[Period] = []
    overnight_break = timedelta()
    for opens, closes in times:
        length = (closes - opens) % DAY or DAY
        if periods and opens < (last_closed := periods[-1][1]):
            opens += DAY
            overnight_break = max(overnight_break, opens - last_closed)
        periods.append((opens, opens + length))
    # Periods that overlap take more than a day. Those that are out of order would pass for a night
    # shift, but for a break that is longer than the time between two working days.
    time_off = DAY - (periods[-1][1] - periods[0][0])
    overlap = any(later[0] < earlier[1] for earlier, later in pairwise(periods))
    if overlap or time_off < overnight_break:
        raise DefinitionError(f"{refusal} Give the periods in order, with no overlap.")
    return periods


def _since_midnight(given: str | time) -> timedelta:
    if given == "24:00":
        return DAY
    if isinstance(given, str):
        given = time.fromisoformat(given.strip().zfill(5))
    return timedelta(hours=given.hour, minutes=given.minute, seconds=given.second)


def _read_weekdays(weekdays: Iterable[int]) -> frozenset[int]:
    days = frozenset(weekdays) if isinstance(weekdays, Iterable) else frozenset()
    if not days or not days <= frozenset(range(7)):
        hint = "Give numbers from 0 for Monday to 6 for Sunday."
        raise DefinitionError(f"A calendar cannot have the weekdays {show(weekdays)}. {hint}")
    return days


def _read_holidays(holidays: Container[date] | None) -> Container[date]:
    if holidays is None:
        return ()
    usable = isinstance(holidays, Container) and not isinstance(holidays, str)
    if isinstance(holidays, list | tuple | set | frozenset):  # Text would quietly match no day.
        usable = all(isinstance(day, date) and not isinstance(day, datetime) for day in holidays)
    if not usable:
        hint = "Give dates, or anything that answers `date in holidays`."
        raise DefinitionError(f"A calendar cannot have the holidays {show(holidays)}. {hint}")
    return holidays


def _read_amount(n: object) -> float:
    if isinstance(n, int | float) and not isinstance(n, bool) and 0 <= n <= MAX_AMOUNT:
        return n
    raise DefinitionError(f"{show(n)} is no amount of working time. Give 0 to {MAX_AMOUNT:,}.")
