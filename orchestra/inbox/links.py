"""The page behind a signed link. Looking changes nothing, since mail scanners open links."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from orchestra.engine.verbs import links
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.inbox.base import template_names_for
from orchestra.reading.narration import people
from orchestra.words import clock_time


@csrf_exempt  # The link is the only credential: no cookie lends a forger anything.
@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def answer(request: HttpRequest, key: str) -> HttpResponse:
    """Show a signed link's choices, or on a POST, answer the wait that the link is for."""
    context: dict[str, Any] = {}
    templates = ["orchestra/link.html"]
    try:
        token = links.follow(key)
        context = {"instance": token.instance, "outcomes": token._notes.outcomes}
        context["label"] = token.instance._node(token.node).label
        templates = template_names_for(token.instance.workflow, "link.html")
        if request.method == "POST":
            links.answer(token, key, request.POST.get("outcome") if context["outcomes"] else None)
            context |= _earlier_answer(key)
        state, status = ("answered", 200) if request.method == "POST" else ("open", 200)
    except InvalidInput:  # The outcome is not one of the choices, so they are shown again.
        state, status = "open", 400
    except Conflict:  # The link is used or expired. A repeat, as by a double click, succeeds.
        context |= _earlier_answer(key)
        is_repeat = request.method == "POST" and _is_repeat(request, context)
        state, status = ("answered", 200) if is_repeat else ("spent", 410)
    except NotFound:  # The link's signature is wrong.
        state, status = "invalid", 404
    # The URL is the credential, so it must reach neither other sites nor search engines.
    headers = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}
    context["state"] = state
    return TemplateResponse(request, templates, context, status=status, headers=headers)


def _earlier_answer(key: str) -> dict[str, Any]:
    """Return the context that tells what was answered through this link, if anything was."""
    if (event := links.earlier_answer(key)) is None:
        return {}
    outcome = event.data["outcome"]
    decided = people.decision(_("You"), outcome, _("this"))
    return {"outcome": outcome, "answer": f"{decided} {clock_time(event.at)}."}


def _is_repeat(request: HttpRequest, context: dict[str, Any]) -> bool:
    """Say whether a POST repeats the link's earlier answer, as a double click does.

    `context` has "answer" and "outcome" only if an earlier answer was found. A POST with no outcome
    counts as a repeat, since the page of a wait without outcomes posts none.
    """
    return "answer" in context and request.POST.get("outcome") in (context["outcome"], None)
