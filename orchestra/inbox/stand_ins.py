"""The page on which someone names a stand-in.

A stand-in is a colleague who may act on an absent user's tasks. A delegation records that.
"""

from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views import View

from orchestra import engine
from orchestra.engine.forms import building
from orchestra.engine.verbs.delegations import end_delegation, may_delegate_for_others
from orchestra.exceptions import InvalidInput
from orchestra.inbox.base import PageMixin, say, warn
from orchestra.models.delegation import Delegation, stand_ins_are_possible
from orchestra.reading.inbox import colleagues
from orchestra.reading.inbox.delegations import (
    current_delegations,
    delegations_about,
    past_delegations,
)
from orchestra.reading.insight.periods import start_of
from orchestra.words import day, name_of


def _date_field(label: Any, help_text: Any) -> forms.DateField:
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    return forms.DateField(label=label, help_text=help_text, required=False, widget=widget)


class StandInForm(colleagues.ColleagueForm):
    to = colleagues.ColleagueField(
        label=gettext_lazy("Stand-in"), help_text=gettext_lazy("A login name or e-mail address.")
    )
    start = _date_field(gettext_lazy("First day"), gettext_lazy("Leave it empty to begin now."))
    end = _date_field(gettext_lazy("Last day"), gettext_lazy("Leave it empty to end it yourself."))
    user = colleagues.ColleagueField(
        label=gettext_lazy("For someone else"),
        help_text=gettext_lazy("Leave it empty if it is for you."),
        required=False,
    )

    def __init__(self, request: Any, data: Any = None) -> None:
        super().__init__(request, data)
        if not may_delegate_for_others(request.user):
            del self.fields["user"]


class StandIn(PageMixin, View):
    _refills_its_form = True

    def get(self, request: HttpRequest) -> HttpResponse:
        if self._unsent and "end_for" in self._unsent.values:
            self._quote_the_unsent()
        elif self._refill():
            return self._page(building.without_errors(StandInForm(request, request.POST)))
        return self._page(StandInForm(request))

    def post(self, request: HttpRequest) -> HttpResponse:
        if "end_for" in request.POST:
            return self._end(request.POST["end_for"])
        form = StandInForm(request, request.POST)
        if not form.is_valid():
            return self._page(form)
        given = form.cleaned_data
        # The form has "user" only for someone who may choose a stand-in for other people.
        user = given.get("user") or request.user
        try:
            engine.delegate(user, given["to"], given["start"], given["end"], by=request.user)
        except (InvalidInput, PermissionDenied) as error:
            form.add_error(None, ValidationError(str(error)))
            return self._page(form)
        say(request, _named(user, given["to"], given["start"], given["end"]))
        return redirect("orchestra:stand-in")

    def _end(self, key: str) -> HttpResponse:
        """End the delegation whose id is `key`."""
        me = self.request.user
        delegation = None
        with suppress(ValidationError):
            delegation = delegations_about(me).filter(pk=key).first()
        try:
            if delegation and end_delegation(delegation, by=me):
                parts = {"to": name_of(delegation.to), "user": name_of(delegation.user)}
                say(self.request, _("That arrangement of %(to)s for %(user)s has ended.") % parts)
            else:
                warn(self.request, _("That arrangement was over already."))
        except PermissionDenied as error:
            warn(self.request, str(error))
        return redirect("orchestra:stand-in")

    def _page(self, form: StandInForm) -> HttpResponse:
        me = self.request.user
        context = {
            "form": form,
            "unsent": self._unsent if form.is_bound else None,
            "current": [_shown(delegation, me) for delegation in current_delegations(me)],
            "past": [_shown(delegation, me) for delegation in past_delegations(me)],
            "is_possible": stand_ins_are_possible(),
            "colleagues": colleagues.suggestions(self.request),
        }
        return TemplateResponse(self.request, "orchestra/stand_in.html", context)


def _named(user: Any, to: Any, first: date | None, last: date | None) -> str:
    """Say who has been named as whose stand-in, and for which days."""
    parts = {"to": name_of(to), "user": name_of(user), "first": _day(first), "last": _day(last)}
    if first and first > timezone.localdate():
        if last:
            return _("%(to)s will stand in for %(user)s from %(first)s to %(last)s.") % parts
        return _("%(to)s will stand in for %(user)s from %(first)s.") % parts
    if last:
        return _("%(to)s is now the stand-in for %(user)s, up to and including %(last)s.") % parts
    return _("%(to)s is now the stand-in for %(user)s.") % parts


def _day(given: date | None) -> str:
    return day(start_of(given)) if given else ""


def _shown(delegation: Delegation, me: Any) -> dict[str, Any]:
    """Return what the page shows of a delegation to the user `me`."""
    end = min(filter(None, [delegation.end, delegation.revoked_at]), default=None)
    return {
        "user": name_of(delegation.user),
        "to": name_of(delegation.to),
        "key": delegation.pk,
        "start": delegation.start,
        "has_begun": delegation.start <= timezone.now(),
        "last_moment": end and end - timedelta(microseconds=1),  # So that it is on its last day.
        "may_end": delegation.user_id == me.pk or may_delegate_for_others(me),
    }
