"""Values, names and times as people read them."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.core.files import File
from django.utils import formats, timezone, translation
from django.utils.text import capfirst, get_text_list
from django.utils.timesince import timeuntil
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from orchestra.core.diagram.captions import spell_duration
from orchestra.core.values.masking import masked
from orchestra.core.values.moments import LATEST

MOST_NAMES = 4


def in_words(value: Any, labels: Mapping[str, str] | None = None) -> str:
    """`labels` are those of a field's choices."""
    if value is None:
        return ""
    if isinstance(value, File):
        return str(value.name).rpartition("/")[2]
    if isinstance(value, dict):
        return ", ".join(f"{name}: {in_words(v, labels)}" for name, v in masked(value).items())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ", ".join(in_words(item, labels) for item in value)
    if labels and str(value) in labels:
        return labels[str(value)]
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    if isinstance(value, timedelta):
        return spell_duration(translation, value)
    if isinstance(value, Decimal):
        return formats.number_format(value, force_grouping=True)
    if isinstance(value, datetime) and timezone.is_aware(value):
        value = local_time(value)
    return str(formats.localize(value) if isinstance(value, date | time) else value)


def local_time(moment: datetime) -> datetime:
    """Return a time in the reader's zone, or in its own if there it would leave the calendar."""
    try:
        return timezone.localtime(moment)
    except OverflowError:
        return moment


def spoken(name: object) -> str:
    """Show an id or an outcome, such as `send_back`, as words."""
    return str(capfirst(_(str(name)).replace("_", " "))) if name else ""


def name_of(user: Any) -> str:
    return str(getattr(user, "get_full_name", str)() or user)


def listed(names: Iterable[str], last_word: str) -> str:
    """Join names, as in "A, B and C". A long list ends in a count."""
    shown: list[Any] = list(dict.fromkeys(names))
    if len(shown) > MOST_NAMES:
        rest = len(shown) - MOST_NAMES + 1
        shown[MOST_NAMES - 1 :] = [ngettext("%d other", "%d others", rest) % rest]
    return str(get_text_list(shown, last_word))


def day(moment: datetime) -> str:
    """Give the date, with the year unless it is this one."""
    local = local_time(moment)
    same_year = local.year == timezone.localdate().year
    return formats.date_format(local, "MONTH_DAY_FORMAT" if same_year else "DATE_FORMAT")


def clock_time(moment: datetime) -> str:
    """Give the time, with the date unless it is today. A sentence can end in it."""
    local = local_time(moment)
    clock = formats.date_format(local, "H:i")
    if local.date() == timezone.localdate():
        return _("at %s") % clock
    return _("on %(day)s at %(time)s") % {"day": day(moment), "time": clock}


def by_when(moment: datetime) -> str:
    """Give a deadline, with the date unless it is today."""
    local = local_time(moment)
    clock = formats.date_format(local, "H:i")
    if local.date() == timezone.localdate():
        return _("by %s") % clock
    return _("by %(day)s at %(time)s") % {"day": day(moment), "time": clock}


def ahead(moment: datetime) -> str:
    if moment < timezone.now() + timedelta(minutes=1):
        return _("any moment now")
    # Half an hour short of five days reads better as five days than as four.
    rounded = moment + min((moment - timezone.now()) * 0.02, LATEST - moment)
    return _("in %s") % timeuntil(rounded, timezone.now(), depth=1)


def since(moment: datetime) -> str:
    """Give the time if it was today, the weekday if it was this week, and else the date."""
    local = local_time(moment)
    days = (timezone.localdate() - local.date()).days
    if days == 0:
        return formats.date_format(local, "H:i")
    return formats.date_format(local, "l") if days < 7 else day(moment).rstrip(".")


def length_of(duration: timedelta | None) -> str:
    """Give a duration in its largest unit, and in short, as in "2.5 d"."""
    if duration is None:
        return ""
    seconds = duration.total_seconds()
    for size, text in ((86_400, _("%s d")), (3_600, _("%s h")), (60, _("%s min")), (1, _("%s s"))):
        if seconds >= size or size == 1:
            amount = round(seconds / size, 1 if seconds < 10 * size else 0)
            return text % formats.number_format(int(amount) if amount % 1 == 0 else amount)
    raise AssertionError
