"""Answers a post whose session has ended, or has been replaced, since its page was made.

Two of Django's middleware classes would refuse such a post before any view saw it: one for want of
a user, and one because a login changes the CSRF token. So our views are exempt from both, and the
guard here runs the site's own classes in their place. A post that they refuse reaches no view.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import CsrfViewMiddleware
from django.template.response import TemplateResponse
from django.utils.cache import add_never_cache_headers
from django.utils.http import escape_leading_slashes
from django.utils.module_loading import import_string

from orchestra.inbox import unsent

View = Callable[..., Any]


def guard(view: View) -> View:
    """Wrap a view, so that a post that is refused for its session's sake says so and is kept."""

    @wraps(view)
    def guarded(request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        if request.resolver_match is None:  # A test has called the view, with no middleware.
            return view(request, *arguments, **options)
        call = (request, view, arguments, options)
        csrf_refusal = _refusal_by(CsrfViewMiddleware, *call)
        if request.method == "POST" and (answer := _if_lapsed(request, csrf_refusal is None)):
            return answer
        refusal = csrf_refusal or _refusal_by(LoginRequiredMiddleware, *call)
        return refusal or view(request, *arguments, **options)

    vars(guarded).update(csrf_exempt=True, login_required=False)
    return guarded


def _refusal_by(kind: type[Any], request: HttpRequest, view: View, *call: Any) -> Any:
    """Return the response with which the site's middleware of this kind refuses a view, or None."""
    for middleware in map(import_string, settings.MIDDLEWARE):
        is_of_the_kind = isinstance(middleware, type) and issubclass(middleware, kind)
        if is_of_the_kind and (refusal := middleware(view).process_view(request, view, *call)):
            return refusal
    return None


def _if_lapsed(request: HttpRequest, passes_csrf: bool) -> HttpResponse | None:
    """Return the response to a post whose session is not the present one, or else None."""
    user = request.user
    if (sender := unsent.sender_of(request)) is None:
        # A site's own template may post no note. Its text is then only shown back.
        is_our_page = passes_csrf and "csrfmiddlewaretoken" in request.POST
        return _page(request) if is_our_page and not user.is_authenticated else None
    if not user.is_authenticated:
        return _page(request, is_kept=unsent.keep(request, unsent.posted_to(request)))
    if sender.key != str(user.pk):
        return _page(request, is_anothers=True)
    if passes_csrf:
        return None
    # The same user has logged in again, as in another tab.
    if unsent.keep(request, unsent.posted_to(request)):
        return HttpResponseRedirect(_this_page(request))
    return _page(request)


def _page(request: HttpRequest, **context: Any) -> HttpResponse:
    """Say that nothing was sent. A login page could not, since it may be another site's."""
    context |= {"unsent": unsent.posted_to(request), "url": _this_page(request)}
    response = TemplateResponse(request, "orchestra/not_sent.html", context, status=403)
    add_never_cache_headers(response)
    return response


def _this_page(request: HttpRequest) -> str:
    return escape_leading_slashes(request.get_full_path())
