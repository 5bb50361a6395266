"""Tags and filters for the inbox's own templates. They are not public."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.timesince import timesince

from orchestra import words
from orchestra.inbox.base import has_start_forms

register = template.Library()
register.simple_tag(has_start_forms)
register.filter("clock_time", words.clock_time)
register.filter("name_of", words.name_of)

register.filter("day", words.day)


@register.filter
def is_past(moment: datetime) -> bool:
    return moment <= timezone.now()


@register.filter
def behind(moment: datetime) -> str:
    """Say how long ago `moment` was, in its largest unit, as in "3 days"."""
    return timesince(moment, timezone.now(), depth=1)


@register.filter
def is_today(moment: datetime) -> bool:
    return timezone.localdate(moment) == timezone.localdate()
