"""Where a panel's forms post. The task's own view does the work, and the panel gets its answer."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import resolve_url
from django.template.response import TemplateResponse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views import View

from orchestra.inbox import htmx, panel, replies, unsent
from orchestra.inbox.base import collecting_flashes
from orchestra.inbox.replies import Reply
from orchestra.inbox.tasks import TaskMixin

ANCHOR = "#orchestra-reply"


class PanelTask(TaskMixin, View):
    def dispatch(self, request: HttpRequest, *arguments: Any, **options: Any) -> Any:
        response = super().dispatch(request, *arguments, **options)
        return htmx.adapt(request, response) if htmx.is_behind(request) else response

    def get(self, request: HttpRequest, pk: Any, **kwargs: Any) -> HttpResponse:
        """Return to the panel, as after a login, with whatever had been posted before that."""
        if not self._unsent:
            return HttpResponseRedirect(self.location.page)
        return self._reply(super().get(request, pk), [])

    def post(self, request: HttpRequest, pk: Any, **kwargs: Any) -> HttpResponse:
        with collecting_flashes(request) as flashes:
            response = super().post(request, pk)
        return self._reply(response, flashes)

    def get_success_url(self) -> str:
        return self.location.page

    @cached_property
    def location(self) -> panel.Location:
        page = self.request.GET.get("next", "")
        if not (page.startswith("/") and url_has_allowed_host_and_scheme(page, None)):
            page = resolve_url("orchestra:tasks")
        number = self.request.GET.get("panel", "")
        return panel.Location(page, int(number) if number.isdecimal() and len(number) < 6 else 1)

    def _reply(self, response: Any, flashes: list[tuple[int, str]]) -> HttpResponse:
        """Put into the panel what the task's view has answered, or else pass that answer on."""
        request, location = self.request, self.location
        is_a_page = isinstance(response, TemplateResponse)
        if is_a_page or response.url in (location.page, request.get_full_path()):
            root = self.task.instance.root
            card = panel.card(request, response.context_data, location) if is_a_page else ""
            reply = Reply(str(root.pk), str(self.task.pk), flashes, card)
            if htmx.is_behind(request):
                root.refresh_from_db()
                return HttpResponse(panel.of_request(request, root, location, reply))
            # A session keeps no secret. The task's own page is shown in the panel's place.
            shows_a_secret = is_a_page and unsent.posted_to(request).had_secrets
            if not shows_a_secret and replies.keep(request, reply):
                return HttpResponseRedirect(location.page + ANCHOR)
        for level, text in flashes:
            messages.add_message(request, level, text, fail_silently=True)
        return response  # type: ignore[no-any-return]
