"""The page behind a signed link. Looking changes nothing, since mail scanners open links."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from orchestra import engine
from orchestra.definition.registry import node_label
from orchestra.engine.verbs import links
from orchestra.exceptions import Conflict, InvalidInput, NotFound


@csrf_exempt  # The link is the only credential: no cookie lends a forger anything.
@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def answer(request: HttpRequest, key: str) -> HttpResponse:
    context: dict[str, Any] = {}
    try:
        token = links.follow(key)
        context = {"instance": token.instance, "outcomes": token._notes.outcomes}
        context["label"] = node_label(token.instance.workflow, token.node)
        state = "open"
        status = 200
        if request.method == "POST":
            outcome = request.POST.get("outcome") if context["outcomes"] else None
            engine.signal(token, outcome, reason="By a signed link.")
            state = "answered"
    except InvalidInput:
        state = "open"
        status = 400
    except Conflict:
        state = "spent"
        status = 410
    except NotFound:
        state = "invalid"
        status = 404
    headers = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}
    context["state"] = state
    return TemplateResponse(request, "orchestra/link.html", context, status=status, headers=headers)
