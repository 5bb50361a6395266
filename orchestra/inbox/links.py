"""The page behind a signed link. Looking changes nothing, since mail scanners open links."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from orchestra.engine.forms import task_forms, wait_forms
from orchestra.engine.verbs import links
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.inbox import drafts, unsent
from orchestra.inbox.base import template_names_for
from orchestra.models import Event, Token
from orchestra.reading.narration import people


@csrf_exempt  # The link is the only credential: no cookie lends a forger anything.
@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def answer(request: HttpRequest, key: str) -> HttpResponse:
    """Show a signed link's form and choices, or on a POST, answer the wait that it is for."""
    try:
        token = links.follow(key)
        if request.method != "POST":
            return _open_page(request, key, token, {"form": wait_forms.make(token)}, 200)
        outcome = request.POST.get("outcome") if token._notes.outcomes else None
        try:
            links.answer(token, key, outcome, request.POST, request.FILES)
        except (InvalidInput, ValidationError):
            return _open_page(request, key, token, _refusal(request, token, outcome), 400)
        context = {"state": "answered", **_told(links.earlier_answer(key))}
        return _page(request, context, 200, token)
    except Conflict:
        return _spent_page(request, key)
    except NotFound:  # The link's signature is wrong.
        return _page(request, {"state": "invalid"}, 404)


def _refusal(request: HttpRequest, token: Token, outcome: str | None) -> dict[str, Any]:
    """Return the context that shows a refused answer again. A stranger is told no inner cause."""
    outcomes = token._notes.outcomes
    chosen = outcomes[0] if len(outcomes) == 1 else outcome
    form = wait_forms.make(token, request.POST, request.FILES, chosen)
    context = {"form": form, "dropped_files": drafts.file_names(request.FILES)}
    if form is not None and form.errors:
        return context | {"has_errors": True}
    return context | {"error": _("That answer could not be recorded. Please check it.")}


def _open_page(
    request: HttpRequest, key: str, token: Token, context: dict[str, Any], status: int
) -> HttpResponse:
    """Return the page that asks. It is the only one whose template is given the instance."""

    def withhold_if_spent(rendered: HttpResponse) -> None:
        """A site's template reads the subject, which may have been edited since the check."""
        try:
            links.follow(key)
        except Conflict:
            spent = _spent_page(request, key).render()
            rendered.content, rendered.status_code = spent.content, spent.status_code

    asked = {"state": "open", "instance": token.instance, "outcomes": token._notes.outcomes}
    asked["choices"] = token.instance._node(token.node).choices(token._notes.outcomes)
    asked["sender"] = unsent.note_of_sender(AnonymousUser(), context["form"])
    response = _page(request, asked | context, status, token)
    response.add_post_render_callback(withhold_if_spent)
    return response


def _spent_page(request: HttpRequest, key: str) -> TemplateResponse:
    """Return the page of a link that is no longer open. A double click succeeds."""
    earlier = links.earlier_answer(key)
    state, status = ("answered", 200) if earlier and _repeats(request, earlier) else ("spent", 410)
    # Only the note that the open page posts says which of the fields hold secrets.
    typed = unsent.posted_to(request).texts if unsent.sender_of(request) else []
    return _page(request, {"state": state, "typed": typed, **_told(earlier)}, status)


def _page(
    request: HttpRequest, context: dict[str, Any], status: int, token: Token | None = None
) -> TemplateResponse:
    """Return the link's page, with the template of the token's workflow if a token is given."""
    templates = ["orchestra/link.html"]
    if token:
        templates = template_names_for(token.instance.workflow, "link.html")
        context["label"] = token.instance._node(token.node).label
    # The URL is the credential, so it must reach neither other sites nor search engines.
    headers = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}
    return TemplateResponse(request, templates, context, status=status, headers=headers)


def _told(earlier: Event | None) -> dict[str, Any]:
    """Return the context that tells what was answered through a link, if anything was."""
    if earlier is None:
        return {}
    outcome = earlier.data["outcome"]
    answer = people.decided_at(earlier.at, outcome, people.label_in(earlier))
    return {"outcome": outcome, "answer": answer}


def _repeats(request: HttpRequest, earlier: Event) -> bool:
    """Say whether a request is a POST of a link's earlier answer, with the same form data.

    A POST with no outcome counts too, since the page of a wait without outcomes posts none.
    """
    return (
        request.method == "POST"
        and request.POST.get("outcome") in (earlier.data["outcome"], None)
        and earlier.data.get("form") in (task_forms.fingerprint(request.POST, request.FILES), None)
    )
