"""Values, names and times as people read them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.core.files import File
from django.utils import formats, timezone, translation
from django.utils.text import capfirst, get_text_list
from django.utils.timesince import timesince
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, npgettext_lazy, pgettext, pgettext_lazy

from orchestra import catalogues
from orchestra.core.diagram.captions import spell_duration
from orchestra.core.values.masking import masked
from orchestra.core.values.moments import LATEST

MAX_NAMES = 4
_CAPITALISES_NOUNS = ("de", "lb")
_USUAL_WORDS = {
    "Approve": pgettext_lazy("outcome", "Approve"),
    "Reject": pgettext_lazy("outcome", "Reject"),
    "Send back": pgettext_lazy("outcome", "Send back"),
    "Accept": pgettext_lazy("outcome", "Accept"),
    "Decline": pgettext_lazy("outcome", "Decline"),
    "Approved": gettext_lazy("Approved"),
    "Rejected": gettext_lazy("Rejected"),
    "Done": gettext_lazy("Done"),
    "Added": gettext_lazy("Added"),
    "Removed": gettext_lazy("Removed"),
}
# Django's own units are in the nominative, which in German is wrong after "in" and "seit".
_UNITS: dict[str, Any] = {
    "year": npgettext_lazy("after “in” or “for”", "%(num)d year", "%(num)d years", "num"),
    "month": npgettext_lazy("after “in” or “for”", "%(num)d month", "%(num)d months", "num"),
    "week": npgettext_lazy("after “in” or “for”", "%(num)d week", "%(num)d weeks", "num"),
    "day": npgettext_lazy("after “in” or “for”", "%(num)d day", "%(num)d days", "num"),
    "hour": npgettext_lazy("after “in” or “for”", "%(num)d hour", "%(num)d hours", "num"),
    "minute": npgettext_lazy("after “in” or “for”", "%(num)d minute", "%(num)d minutes", "num"),
}

_names_zones = ContextVar("names_zones", default=False)


@contextmanager
def naming_zones() -> Iterator[None]:
    """Within the block, `in_words` gives each time its zone, for text that is read off the site."""
    reset = _names_zones.set(True)
    try:
        yield
    finally:
        _names_zones.reset(reset)


def in_words(value: Any, labels: Mapping[str, str] | None = None) -> str:
    """Return any value as text for a person, with the secrets in a dict masked.

    `labels` maps the values of a field's choices to their labels.
    """
    if value is None:
        return ""
    if isinstance(value, File):
        return str(value.name).rpartition("/")[2]
    if isinstance(value, dict):
        return ", ".join(labelled(name, in_words(v, labels)) for name, v in masked(value).items())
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
        if _names_zones.get():
            return f"{formats.localize(value)} {value.tzname()}"
    if isinstance(value, float):
        return str(value).replace(".", formats.get_format("DECIMAL_SEPARATOR"))
    return str(formats.localize(value) if isinstance(value, date | time) else value)


def answer_in_words(answer: Mapping[str, Any], *, old: bool = False) -> str:
    """Return the value of a stored answer or fact for this reader, or with `old` its old value."""
    prefix = "old_" if old else ""
    if parts := answer.get(f"{prefix}parts"):
        return " · ".join(labelled(label_in_words(p["label"]), answer_in_words(p)) for p in parts)
    if text := answer.get(f"{prefix}text"):
        return site_words(text) if answer.get("is_a_choice") else str(text)
    return in_words(answer.get("old" if old else "value"))


def label_in_words(label: str) -> str:
    """Translate a stored label. A model field's is translated before it is given a capital."""
    if not label or (translated := site_words(label)) != label:
        return label and translated
    return str(capfirst(site_words(label[0].lower() + label[1:]))) if label[0].isupper() else label


def site_words(text: str) -> str:
    """Translate a label, an id or a choice that the site gave, and that is known only at run time.

    orchestra's catalogue is for orchestra's pages. Its "Release" or "Process" may be in another
    sense than the site's, so it translates only the few `_USUAL_WORDS`.
    """
    if not text:
        return ""
    if (translated := _(text)) == text or catalogues.is_only_ours(text):
        return _usual_word(text)
    return translated


def _usual_word(text: str) -> str:
    """Translate the outcomes, ends and labels that orchestra itself gives. Return others as is."""
    english = str(capfirst(text)).replace("_", " ")
    translated = str(_USUAL_WORDS.get(english, english))
    return text if translated == english else translated


@contextmanager
def as_the_site() -> Iterator[None]:
    """Word things in the site's own language and time zone, whoever's request this is."""
    with (
        translation.override(settings.LANGUAGE_CODE),
        timezone.override(timezone.get_default_timezone()),
    ):
        yield


def for_the_site(text: object) -> str:
    """Word a lazy text in the site's language, as it must be if it is to be stored."""
    with as_the_site():
        return str(text)


def local_time(moment: datetime) -> datetime:
    """Convert a time to the current zone, unless the result would be outside years 1 to 9999."""
    try:
        return timezone.localtime(moment)
    except OverflowError:
        return moment


def spoken(name: object) -> str:
    """Show an id or an outcome, such as `send_back`, as words."""
    return str(capfirst(site_words(str(name)).replace("_", " "))) if name else ""


def quoted(text: object) -> str:
    return pgettext("quotation marks", "“%s”") % (text,)


def labelled(label: object, text: object) -> str:
    """Join a label and its text with a colon, before which French has a space."""
    colon = pgettext("after a label", ":")
    return f"{label}{colon} {text}"


def mid_sentence(text: str) -> str:
    """Make the first letter of a label small, unless the label may begin with a German noun."""
    if (translation.get_language() or "").partition("-")[0] in _CAPITALISES_NOUNS:
        return text
    return text[:1].lower() + text[1:]


def merged_choices(choices: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return each outcome once. One with several labels has them all, as in "Sign / Pay"."""
    labels: dict[str, dict[str, None]] = {}
    for outcome, label in choices:
        labels.setdefault(outcome, {})[label] = None
    return [(outcome, " / ".join(own)) for outcome, own in labels.items()]


def name_of(user: Any) -> str:
    """Return a user's full name, or else `str(user)`."""
    return str(getattr(user, "get_full_name", str)() or user)


def listed(names: Iterable[str], last_word: str) -> str:
    """Join names, as in "A, B and C". A long list ends in a count."""
    shown: list[Any] = list(dict.fromkeys(names))
    if len(shown) > MAX_NAMES:
        rest = len(shown) - MAX_NAMES + 1
        shown[MAX_NAMES - 1 :] = [ngettext("%d other", "%d others", rest) % rest]
    return str(get_text_list(shown, last_word))


def day(moment: datetime) -> str:
    """Return the date as text, with the year unless it is the current year."""
    local = local_time(moment)
    same_year = local.year == timezone.localdate().year
    return formats.date_format(local, "MONTH_DAY_FORMAT" if same_year else "DATE_FORMAT")


def clock_time(moment: datetime) -> str:
    """Return a phrase such as "at 09:30", or "on May 3 at 09:30" for a day other than today."""
    return _time_phrase(moment, pgettext("time of day", "at %s"), _("on %(day)s at %(time)s"))


def by_when(moment: datetime) -> str:
    """Return a phrase such as "by 09:30", or "by May 3 at 09:30" for a day other than today."""
    return _time_phrase(moment, pgettext("time of day", "by %s"), _("by %(day)s at %(time)s"))


def _time_phrase(moment: datetime, if_today: str, if_another_day: str) -> str:
    local = local_time(moment)
    clock = formats.date_format(local, "H:i")
    if local.date() == timezone.localdate():
        return if_today % clock
    return if_another_day % {"day": day(moment), "time": clock}


def ahead(moment: datetime) -> str:
    """Return a phrase such as "in 5 days", or "any moment now" if under a minute is left."""
    if moment < timezone.now() + timedelta(minutes=1):
        return _("any moment now")
    # Half an hour short of five days reads better as five days than as four.
    rounded = moment + min((moment - timezone.now()) * 0.02, LATEST - moment)
    return _("in %s") % rounded_span(timezone.now(), rounded)


def rounded_span(start: datetime, end: datetime, *, units: int = 1) -> str:
    """Return the time from `start` to `end` in its largest units, to follow "in" or "for"."""
    return timesince(start, end, time_strings=_UNITS, depth=units)


def since(moment: datetime) -> str:
    """Return the words that follow "since": today a time, within a week a weekday, else a date."""
    local = local_time(moment)
    days = (timezone.localdate() - local.date()).days
    if days == 0:
        return formats.date_format(local, "H:i")
    return formats.date_format(local, "l") if days < 7 else day(moment).rstrip(".")


def length_of(duration: timedelta | None) -> str:
    """Abbreviate a duration in its largest unit, as in "2.5 d"."""
    if duration is None:
        return ""
    seconds = duration.total_seconds()
    for size, text in ((86_400, _("%s d")), (3_600, _("%s h")), (60, _("%s min")), (1, _("%s s"))):
        if seconds >= size or size == 1:
            amount = round(seconds / size, 1 if seconds < 10 * size else 0)
            return text % formats.number_format(int(amount) if amount % 1 == 0 else amount)
    raise AssertionError
