"""The pages from which a request is made."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.generic import TemplateView, View

from orchestra.definition.definitions import Definition
from orchestra.engine.forms import building
from orchestra.engine.verbs import requests
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.formats.forms.submissions import UPDATE
from orchestra.inbox import drafts
from orchestra.inbox.base import PageMixin, new_rendering, rendering_of, say, template_names_for
from orchestra.models import Instance
from orchestra.reading.inbox import deciding
from orchestra.reading.inbox.startable import offered, tenant_for
from orchestra.reading.narration import subjects
from orchestra.store.database import alias
from orchestra.store.pauses import StartsPaused, refuses_starts
from orchestra.store.subjects import load_subjects
from orchestra.words import clock_time, spoken

REPEATED_WITHIN = timedelta(minutes=10)


class NewRequest(PageMixin, TemplateView):
    template_name = "orchestra/new.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        startable = offered(self.request).items()
        # Each link carries its form's `once` value, which then stays the same after Back.
        links = [(name, spoken(flow.label), new_rendering()) for name, flow in startable]
        return {"workflows": links}


class StartRequest(PageMixin, View):
    definition: Definition
    _refills_its_form = True

    def get(self, request: HttpRequest, workflow: str) -> HttpResponse:
        self._find(workflow)
        if self._refill():
            once = request.POST.get("_once") or new_rendering()
            return self._page(building.without_errors(self._posted_form()), once)
        # A browser may fetch the page again on Back, and must then get the same `once`. Any other
        # client has no Back, and gets the form at once.
        if not request.GET.get("once") and "text/html" in request.headers.get("Accept", ""):
            query = request.GET.copy()
            query["once"] = new_rendering()
            return HttpResponseRedirect(f"?{query.urlencode()}")
        form = requests.start_form(self.definition, request.user, tenant_for(request))
        return self._page(form, request.GET.get("once", "")[:40] or new_rendering())

    def post(self, request: HttpRequest, workflow: str) -> HttpResponse:
        """Start the workflow from the posted form, or show the form again with what is wrong.

        A repeated post starts nothing new. It counts as a success only if it has the same answers
        and comes within `REPEATED_WITHIN`.
        """
        self._find(workflow)
        once = rendering_of(request)
        if UPDATE in request.POST:  # An analyst's form asks to be redrawn, and is not yet sent.
            return self._page(building.without_errors(self._posted_form()), once)
        try:
            tenant = tenant_for(request)
            sent = requests.send_form(
                self.definition, request.user, tenant, request.POST, request.FILES, once
            )
        except ValidationError as error:
            form = self._posted_form()
            return self._page(form, once, error="" if form.errors else " ".join(error.messages))
        except StartsPaused:
            not_sent = _("Your request was not sent. Try again later.")
            return self._page(self._posted_form(), once, error=not_sent)
        except (Conflict, InvalidInput) as error:
            return self._page(self._posted_form(), once, error=str(error))
        load_subjects([sent.instance])
        parts = {
            "what": subjects.title_of(sent.instance),
            "when": clock_time(sent.instance.created_at),
        }
        # A repeat after a long time comes from a bookmarked form, and not from a double click.
        if not sent.is_the_same or timezone.now() - sent.instance.created_at > REPEATED_WITHIN:
            error_text = _(
                "You sent this form as “%(what)s” %(when)s, and that request stands. "
                "Send it again to make a second one."
            )
            form = building.without_errors(self._posted_form())
            return self._page(form, new_rendering(), error=error_text % parts)
        say(self.request, _("You sent “%(what)s” %(when)s.") % parts)
        return self._redirect_after_start(sent.instance)

    def _find(self, workflow: str) -> None:
        """Set `self.definition`, or raise `Http404` if the user may not start this workflow."""
        if (definition := offered(self.request).get(workflow)) is None:
            raise Http404
        self.definition = definition

    def _posted_form(self) -> Any:
        files = drafts.rewound(self.request.FILES)
        user, tenant = self.request.user, tenant_for(self.request)
        return requests.start_form(
            self.definition, user, tenant, data=self.request.POST, files=files
        )

    def _redirect_after_start(self, instance: Instance) -> HttpResponse:
        """Redirect to a task that the new request has for its starter, or else to its page."""
        if task := deciding.next_in_the_request(instance, self.request.user):
            return redirect("orchestra:task", task.pk)
        return redirect("orchestra:request", instance.pk)

    def _page(self, form: Any, once: str, error: str = "") -> HttpResponse:
        """Render the start form. `once` identifies this rendering, to detect a repeated post."""
        context = {
            "label": spoken(self.definition.label),
            "form": form,
            "once": once,
            "is_paused": refuses_starts(alias(), self.definition.name),
            "error": error,
            "unsent": self._unsent,
            "has_errors": form.is_bound and bool(form.errors),
            "dropped_files": drafts.file_names(self.request.FILES),
        }
        templates = template_names_for(self.definition.name, "start.html")
        return TemplateResponse(self.request, templates, context, status=400 if error else 200)
