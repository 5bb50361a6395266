"""What the inbox's pages share."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.contrib.auth.mixins import LoginRequiredMixin
from django.http import Http404, HttpRequest
from django.template.response import TemplateResponse
from django.urls import NoReverseMatch, reverse
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from orchestra.inbox import lapses, unsent
from orchestra.inbox.unsent import Unsent

OUR_FOLDERS = ("form_file", "mail", "panel")  # Of templates. A design may have such a name.
LIST_PARAMETERS = ("q", "workflow", "show", "sort", "page")
REACHED = "orchestra.reached"  # In `request.META`, once the middleware has let a request through.


class PageMixin(LoginRequiredMixin):
    """Requires an active user, and renders any `Http404` as the inbox's own page.

    What does not exist and what is not the user's therefore look the same.
    """

    request: HttpRequest
    _unsent: Unsent | None = None  # What this user posted here while their session had lapsed.
    _refills_its_form = False  # Whether `get` calls `_refill`. If not, a message quotes the text.

    def dispatch(self, request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        request.META[REACHED] = True
        if request.method == "POST" and (answer := lapses.answer(request, passes_csrf=True)):
            return answer
        # Some authentication backends keep the session of a user who has been deactivated.
        if request.user.is_authenticated and not request.user.is_active:
            return self.handle_no_permission()
        if request.method == "GET" and request.user.is_authenticated:
            self._unsent = unsent.take(request)
        if self._unsent and not self._refills_its_form:
            self._quote_the_unsent()
        try:
            return super().dispatch(request, *arguments, **options)
        except Http404:
            return TemplateResponse(request, "orchestra/not_found.html", status=404)

    def _refill(self) -> bool:
        """If a post was not sent, put its data where a posted page has it, and return True."""
        if self._unsent:
            # Reading `POST` first makes Django parse the body now, and not later over this data.
            data = self.request.POST.copy()
            for name, values in self._unsent.values.items():
                data.setlist(name, values)
            self.request.POST = data  # type: ignore[assignment]
        return self._unsent is not None

    def _quote_the_unsent(self) -> None:
        assert self._unsent
        warn(self.request, _("You had been logged out, so nothing was sent."))
        quote(self.request, self._unsent.texts)


def quote(request: HttpRequest, texts: list[str]) -> None:
    """Show back, in messages, text that was not sent and that no form has a place for."""
    for text in texts:
        warn(request, _("You had written: %s") % text)


def say(request: HttpRequest, text: str) -> None:
    _tell(request, messages.SUCCESS, text)


def warn(request: HttpRequest, text: str) -> None:
    _tell(request, messages.WARNING, text)


def _tell(request: HttpRequest, level: int, text: str) -> None:
    if (flashes := vars(request).get("_orchestra_flashes")) is not None:
        flashes.append((level, text))
    else:
        messages.add_message(request, level, text, fail_silently=True)


@contextmanager
def collecting_flashes(request: HttpRequest) -> Iterator[list[tuple[int, str]]]:
    """Gather what `say` and `warn` are given, since a site's own page may show no messages."""
    try:
        yield vars(request).setdefault("_orchestra_flashes", [])
    finally:
        del vars(request)["_orchestra_flashes"]


def list_query_string(request: HttpRequest, **more: Any) -> str:
    """Return the query string that keeps the task list's search, filters and page."""
    kept = {name: request.GET[name] for name in LIST_PARAMETERS if request.GET.get(name)}
    query = urlencode(kept | more)
    return f"?{query}" if query else ""


def url_or_blank(name: str, *arguments: Any) -> str:
    """Reverse one of the inbox's URLs, or return "" if the site does not include them."""
    try:
        return reverse(f"orchestra:{name}", args=arguments)
    except NoReverseMatch:
        return ""


def new_rendering() -> str:
    """Return a random string that identifies one rendering of a form.

    The form posts the string back, so that a repeated post can be recognised and acts only once.
    """
    return secrets.token_urlsafe(12)


def rendering_of(request: HttpRequest) -> str:
    """Return the string that identifies which rendering of a form was posted.

    That is the value from `new_rendering`, or else the CSRF token, which also differs each time.
    """
    return request.POST.get("_once") or request.POST.get("csrfmiddlewaretoken", "")


def template_names_for(workflow: str, name: str, node: str = "") -> list[str]:
    """Return the templates to try: a node's own, a workflow's own `name`, then the default."""
    names = [f"{node}.html", name] if node else [name]
    own = [] if workflow in OUR_FOLDERS else [f"orchestra/{workflow}/{one}" for one in names]
    return [*own, f"orchestra/{name}"]
