"""A span of whole days, in the current time zone."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal, Self

from django.utils import timezone

DAY = timedelta(days=1)
EARLIEST = date(1970, 1, 2)
LATEST = date(2999, 12, 31)
MAX_LENGTH = timedelta(days=3_660)


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())


@dataclass(frozen=True)
class Period:
    first: date
    last: date

    @classmethod
    def ending_today(cls, days: int) -> Self:
        today = timezone.localdate()
        return cls(today - DAY * (days - 1), today)

    @classmethod
    def last_month(cls) -> Self:
        last = timezone.localdate().replace(day=1) - DAY
        return cls(last.replace(day=1), last)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read what `str` gives, or raise `ValueError`."""
        first, last = map(date.fromisoformat, text.split(".."))
        if not EARLIEST <= first <= last <= LATEST:
            raise ValueError(text)
        return cls(first, last)

    def __str__(self) -> str:
        return f"{self.first}..{self.last}"

    @property
    def start(self) -> datetime:
        return start_of(self.first)

    @property
    def end(self) -> datetime:
        """The first moment after the period's last day."""
        return start_of(self.last + DAY)

    @property
    def unit(self) -> Literal["day", "week", "month"]:
        """The span that one bar of a chart covers, chosen by the period's length."""
        days = (self.last - self.first).days + 1
        if days <= 45:
            return "day"
        return "week" if days <= 300 else "month"

    def parts(self) -> list[Self]:
        """Cut the period into days, weeks or months. The first and the last may be partial."""
        parts = []
        day = self.first
        while day <= self.last:
            following = self._next_part(day)
            parts.append(type(self)(day, min(following - DAY, self.last)))
            day = following
        return parts

    def _next_part(self, day: date) -> date:
        """Return the first day of the day, week or month after the one that contains `day`."""
        if self.unit == "month":
            return (day.replace(day=1) + DAY * 32).replace(day=1)
        return day + DAY * (7 - day.weekday() if self.unit == "week" else 1)
