"""Answers a post whose session has ended, or has been replaced, since its page was made.

Such a post is never carried out. No view is exempt from any middleware for its sake: a page answers
the posts that reach it, and `LapsedSessionMiddleware` those that were refused on the way.
"""

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils.cache import add_never_cache_headers
from django.utils.http import escape_leading_slashes

from orchestra.inbox import unsent


def answer(request: HttpRequest, *, passes_csrf: bool) -> HttpResponse | None:
    """Return the response to a post whose session is not the present one, or else None."""
    if not (passes_csrf or _is_from_this_site(request)):
        return None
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


def _is_from_this_site(request: HttpRequest) -> bool:
    """Say whether the browser vouches that a page of this site made the post.

    Another site's post must not be kept. It would fill in a form, or replace the user's session.
    """
    own_origin = f"{request.scheme}://{request.get_host()}"
    headers = request.headers
    return headers.get("Sec-Fetch-Site") == "same-origin" or headers.get("Origin") == own_origin


def _page(request: HttpRequest, **context: object) -> HttpResponse:
    """Say that nothing was sent. A login page could not, since it may be another site's."""
    context |= {"unsent": unsent.posted_to(request), "url": _this_page(request)}
    response = TemplateResponse(request, "orchestra/not_sent.html", context, status=403)
    add_never_cache_headers(response)
    return response.render()


def _this_page(request: HttpRequest) -> str:
    return escape_leading_slashes(request.get_full_path())
