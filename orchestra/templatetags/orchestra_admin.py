from datetime import datetime, timedelta

from django import template
from django.http import HttpRequest
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import pgettext

from orchestra.definition.catalogue import WorkflowLabels
from orchestra.models import Instance
from orchestra.models.batch import Batch
from orchestra.reading.health.overview import Overview
from orchestra.words import rounded_span, spoken

register = template.Library()

register.filter("spoken", spoken)


@register.filter
def workflow_label(name: str, labels: WorkflowLabels) -> str:
    return labels[name]


@register.filter
def end_name(instance: Instance) -> str:
    return instance._node_name(instance.end_node)


@register.filter
def batch_title(batch: Batch) -> str:
    # Django loads this module in sites that have no admin too.
    from orchestra.admin.batches import title_of  # noqa: PLC0415

    return title_of(batch)


@register.filter
def status_badge(instance: Instance) -> str:
    from orchestra.admin.badges import badge  # noqa: PLC0415

    return badge(instance)


@register.simple_tag
def orchestra_theme() -> str:
    from orchestra.admin.themes import theme  # noqa: PLC0415

    return theme()


@register.simple_tag
def orchestra_overview(request: HttpRequest) -> Overview:
    return Overview(request)


@register.filter(expects_localtime=True)
def to_the_second(moment: datetime) -> str:
    return date_format(moment, pgettext("date format", "M j, H:i:s"))


@register.filter
def age(moment: datetime | None) -> str:
    """Say how long ago a moment was, as `timesince` does, but never as "0 minutes"."""
    if moment is None:
        return ""
    is_recent = timezone.now() - moment < timedelta(minutes=1)
    return (
        pgettext("after “in” or “for”", "less than a minute")
        if is_recent
        else rounded_span(moment, timezone.now(), units=2)
    )
