"""Keeps what was typed into a form that the site's middleware refused for its session's sake."""

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from orchestra.inbox import htmx, lapses
from orchestra.inbox.base import REACHED, PageMixin
from orchestra.inbox.panel_posts import PanelTask


class LapsedSessionMiddleware(MiddlewareMixin):
    """Replaces a refusal by the CSRF or login middleware with a page that says what happened.

    It sees only responses, and so can let no post through.
    """

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.method != "POST" or response.status_code not in (302, 403):
            return response
        view = getattr(request.resolver_match, "func", None)
        if (
            not issubclass(getattr(view, "view_class", object), PageMixin)
            or REACHED in request.META
        ):
            return response
        passes_csrf = getattr(request, "csrf_processing_done", False)
        answer = lapses.answer(request, passes_csrf=passes_csrf)
        is_a_panels = getattr(view, "view_class", None) is PanelTask
        if answer and is_a_panels and htmx.is_behind(request):
            return htmx.adapt(request, answer)
        return answer or response
