from django import template
from django.http import HttpRequest

from orchestra.definition.catalogue import catalogue
from orchestra.models import Instance
from orchestra.models.batch import Batch
from orchestra.reading.health.overview import Overview
from orchestra.words import spoken

register = template.Library()

register.filter("spoken", spoken)


@register.filter
def workflow_label(name: str) -> str:
    return catalogue.label(name)


@register.filter
def end_name(instance: Instance) -> str:
    return instance._node_name(instance.end_node)


@register.filter
def batch_title(batch: Batch) -> str:
    # Django loads this module in sites that have no admin too.
    from orchestra.admin.batches import title_of  # noqa: PLC0415

    return title_of(batch)


@register.simple_tag
def orchestra_overview(request: HttpRequest) -> Overview:
    return Overview(request)
