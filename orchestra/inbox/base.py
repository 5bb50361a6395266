"""What the inbox's pages share."""

import secrets
from typing import Any

from django.contrib import messages
from django.contrib.auth.mixins import LoginRequiredMixin
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import NoReverseMatch, reverse
from django.utils.http import urlencode

from orchestra.definition.catalogue import catalogue

LIST_PARAMETERS = ("q", "workflow", "show", "sort", "page")


class PageMixin(LoginRequiredMixin):
    """Answers what is not there, or not the user's, alike and in the site's own frame."""

    request: HttpRequest

    def dispatch(self, request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        # Some authentication backends keep the session of a user who has been deactivated.
        if request.user.is_authenticated and not request.user.is_active:
            return self.handle_no_permission()
        try:
            return super().dispatch(request, *arguments, **options)
        except Http404:
            return not_found(request)


def say(request: HttpRequest, text: str) -> None:
    messages.success(request, text, fail_silently=True)


def warn(request: HttpRequest, text: str) -> None:
    messages.warning(request, text, fail_silently=True)


def not_found(request: HttpRequest) -> HttpResponse:
    return TemplateResponse(request, "orchestra/not_found.html", status=404)


def place_in_list(request: HttpRequest, **more: Any) -> str:
    """Give the query string that leads back to where the user was among their tasks."""
    kept = {name: request.GET[name] for name in LIST_PARAMETERS if request.GET.get(name)}
    query = urlencode(kept | more)
    return f"?{query}" if query else ""


def url_or_blank(name: str, *arguments: Any) -> str:
    """A site with task pages of its own may not include the inbox's URLs."""
    try:
        return reverse(f"orchestra:{name}", args=arguments)
    except NoReverseMatch:
        return ""


def new_rendering() -> str:
    """Make the token that tells one rendering of a form from another."""
    return secrets.token_urlsafe(12)


def rendering_of(request: HttpRequest) -> str:
    """Give the token of the rendering that was posted. A CSRF token, too, is new each time."""
    return request.POST.get("_once") or request.POST.get("csrfmiddlewaretoken", "")


def own_templates(workflow: str, name: str) -> list[str]:
    return [f"orchestra/{workflow}/{name}", f"orchestra/{name}"]


def has_start_forms() -> bool:
    return any(found.requests.start_form is not None for found in catalogue.all())
