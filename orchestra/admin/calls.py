"""The panel of an instance's page that lists the calls of its functions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils import timezone

from orchestra.admin.offers import Buttons
from orchestra.models import Incident, Instance, Token
from orchestra.reading.narration import calls
from orchestra.reading.narration.calls import ShownCall

CALLS_PER_PAGE = 30
THINNEST_BAR = 1.5  # Percent.


class Row(NamedTuple):
    call: ShownCall
    bar: tuple[str, str]  # Its offset and its width, in percent of the time that the page spans.
    retry_url: str


def panel(
    request: HttpRequest,
    instance: Instance,
    live: Sequence[Token],
    incidents: dict[Incident, Buttons],
    node: str,
) -> dict[str, Any]:
    """Return the panel's context. With `node`, only that node's calls are listed."""
    rows = calls.rows_of(instance)
    if node:
        functions = list(instance.tokens.filter(node=node).values_list("pk", flat=True)[:100])
        rows = rows.filter(node=node) | rows.filter(parent_id__in=functions)
    page = Paginator(rows, CALLS_PER_PAGE).get_page(request.GET.get("calls"))
    shown = calls.describe(instance, page)
    retries = _retries_by_function(incidents)
    return {
        "page": page,
        "has_several_functions": len({call.function_id for call in shown}) > 1,
        "lines": [(instance._node_name(id), line) for id, line in calls.waiting_lines(live)],
        "rows": [
            Row(call, bar, _retry_url(retries.get(call.function_id), call))
            for call, bar in zip(shown, _bars(shown), strict=True)
        ],
    }


def _retries_by_function(incidents: dict[Incident, Buttons]) -> dict[Any, str]:
    """Map the token of each function that an incident has stopped to the URL of the retry."""
    urls = {}
    for incident, buttons in incidents.items():
        for repair, url in buttons:
            if repair.name == "retry" and (function := calls.function_stopped_by(incident)):
                urls[function] = url
    return urls


def _retry_url(url: str | None, call: ShownCall) -> str:
    return f"{url}?from_call={call.number}" if url and call.state != "set_aside" else ""


def _bars(shown: Sequence[ShownCall]) -> list[tuple[str, str]]:
    now = timezone.now()
    times = [(call.made_at.timestamp(), (call.ended_at or now).timestamp()) for call in shown]
    first = min((start for start, _ in times), default=0)
    span = max((end for _, end in times), default=0) - first or 1
    bars = []
    for start, end in times:
        width = max(100 * (end - start) / span, THINNEST_BAR)
        offset = min(100 * (start - first) / span, 100 - width)
        bars.append((f"{offset:.1f}", f"{width:.1f}"))
    return bars
