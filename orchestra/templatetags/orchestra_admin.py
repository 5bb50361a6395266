from django import template
from django.http import HttpRequest

from orchestra.definition.registry import node_label
from orchestra.health.overview import Overview

register = template.Library()

register.filter("node_label", node_label)


@register.simple_tag
def orchestra_overview(request: HttpRequest) -> Overview:
    return Overview(request)
