"""Answering a panel's post that htmx has made."""

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.loader import render_to_string


def is_behind(request: HttpRequest) -> bool:
    return request.headers.get("HX-Request") == "true"


def adapt(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Adapt an answer that is no panel. htmx ignores an error, and would swap in a whole page."""
    if isinstance(response, HttpResponseRedirect):
        return HttpResponse(headers={"HX-Redirect": response.url})
    if response.status_code < 400:
        return response
    # The form stays as it is, under a notice.
    context = {"url": request.get_full_path(), "is_refused": response.status_code == 403}
    notice = render_to_string("orchestra/panel/not_sent.html", context, request)
    return HttpResponse(notice, headers={"HX-Reswap": "afterbegin show:top"})
