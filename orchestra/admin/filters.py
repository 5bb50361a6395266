"""The filters of the lists. A figure that links to a list counts exactly the rows listed."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest
from django.utils import formats
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.definition.catalogue import catalogue
from orchestra.models import Task, Token, WorkflowVersion, presentation
from orchestra.models.version import nodes_of
from orchestra.reading.health import backlogs, figures
from orchestra.reading.health.overview import OVERDUE, labels_for, versions_of
from orchestra.reading.insight import conditions
from orchestra.reading.insight.periods import Period
from orchestra.store.database import alias
from orchestra.words import length_of, spoken

FORMERLY = "\t"  # Stands between the ids of one node.


class ByWorkflow(admin.SimpleListFilter):
    title = _("workflow")
    parameter_name = "workflow"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        """Offer each workflow that has a version visible to the user, and the chosen workflow."""
        names = versions_of(request).order_by("name").values_list("name", flat=True).distinct()
        # Django passes over a filter that has no choices, and would list every row.
        labels = labels_for(request)
        choices = {name: labels[name] for name in names}
        if chosen := self.value():
            choices.setdefault(chosen, chosen)
        return list(choices.items())

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        """Keep the chosen workflow's instances, or the rows that belong to those instances."""
        if not self.value():
            return queryset
        if hasattr(queryset.model, "version") and {"started", "finished"} & request.GET.keys():
            return queryset.filter(workflow=self.value())  # With a period, an index serves this.
        # Otherwise the rows are found through the workflow's versions. Only an instance has a
        # `version` of its own.
        versions = list(versions_of(request).filter(name=self.value()).values_list("pk", flat=True))
        path = "version__in" if hasattr(queryset.model, "version") else "instance__version__in"
        return queryset.filter(**{path: versions})


class ByCause(admin.SimpleListFilter):
    """Keeps the incidents that share one cause, which their `fingerprint` identifies.

    Only a link from the overview chooses a cause. The sidebar lets the user clear the choice.
    """

    title = _("cause")
    parameter_name = "fingerprint"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        chosen = self.value()
        return [(chosen, _("Only this one"))] if chosen else []

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        # A notice links to the start of a fingerprint, which stands for a type of error.
        return queryset.filter(fingerprint__startswith=self.value()) if self.value() else queryset


class Overdue(admin.SimpleListFilter):
    title = _("due time")
    parameter_name = "overdue"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("yes", _("Overdue"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        """Keep the overdue tasks, or in a list of tokens, the timers late by `OVERDUE` or more."""
        if not self.value():
            return queryset
        if queryset.model is Task:
            return queryset & figures.overdue_tasks(alias())
        return queryset & figures.overdue_timers(alias(), OVERDUE)


class Failing(admin.SimpleListFilter):
    title = _("attempts")
    parameter_name = "failing"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [
            ("yes", _("Failing, and being retried")),
            ("later", _("Asked to retry later")),
            ("hung", _("Running for over an hour")),
        ]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() == "later":
            return queryset & figures.postponed_steps(alias())
        if self.value() == "hung":
            return queryset & figures.hung_steps(alias())
        return queryset & figures.failing_steps(alias()) if self.value() else queryset


class LinkedFilter(admin.SimpleListFilter):
    """A filter that only a link sets, so the sidebar shows it only while it is set."""

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        """Parse the parameter into `_condition`, and return its value as the only choice.

        Without the parameter there is no choice. A bad value raises `IncorrectLookupParameters`.
        """
        versions = versions_of(request).values_list("name", "pk")
        # Django calls `lookups` first, so it also prepares what `describe`, `condition` and
        # `queryset` read. With no choices, Django drops the filter and never calls `queryset`.
        self.workflow = request.GET.get("workflow", "")
        self.version: str | None = None
        if (value := self.value()) is None:
            return []
        if "version" in request.GET:
            found = versions.filter(pk=request.GET["version"]).first()
            self.workflow, self.version = found or ("", None)
        self.versions = WorkflowVersion.objects.using(alias()).filter(name=self.workflow)
        tenant = tenancy.sole_tenant(request)
        if (owner := request.GET.get("owner") if tenant is None else tenant) is not None:
            self.versions = self.versions.filter(tenant__in={"", owner.replace("\0", "")})
        try:
            self._condition = self.condition(value)
            return [(value, self.describe(value))]
        except (ValueError, OverflowError) as error:
            raise IncorrectLookupParameters(error) from None

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(self._condition)

    def condition(self, value: str) -> Q:
        """Return the filter for the parameter's value, or raise `ValueError` for a bad value."""
        raise NotImplementedError

    def describe(self, value: str) -> str:
        """Return the sidebar's text for `value`. By default, the label of the node with that id."""
        node = _ids(value)[0]
        version = self.version
        if version is None and not catalogue.in_code(self.workflow):
            newest = self.versions.order_by("-tenant", "-number").values_list("pk", flat=True)[:20]
            version = next((one for one in newest if node in nodes_of(alias(), one)), None)
        return spoken(presentation.shown_node(self.workflow, version, node).label)


def _ids(value: str) -> list[str]:
    """Split a filter's value into a node's id, and any ids that the node had before a migration."""
    return value.split(FORMERLY)


class AtNode(LinkedFilter):
    title = _("node")
    parameter_name = "at"

    def condition(self, value: str) -> Q:
        return Q(Exists(Token.objects.live().filter(instance=OuterRef("pk"), node__in=_ids(value))))


class Backlog(LinkedFilter):
    """Keeps the due jobs of one queue, topic or limit, given as in "queue:mail"."""

    title = _("jobs that are due")
    parameter_name = "due"

    def condition(self, value: str) -> Q:
        kind, name = value.split(":", 1)
        return Q(pk__in=backlogs.jobs_in(alias(), kind, name).values("pk"))

    def describe(self, value: str) -> str:
        return value.partition(":")[2]


class StoppedAt(LinkedFilter):
    title = _("incident at")
    parameter_name = "stopped_at"

    def condition(self, value: str) -> Q:
        return Q(Exists(Token.objects.filter(instance=OuterRef("pk"), node=value, status="error")))


class Visited(LinkedFilter):
    title = _("visit to")
    parameter_name = "visited"

    def condition(self, value: str) -> Q:
        return conditions.visited(_ids(value))


class Reworked(LinkedFilter):
    title = _("second visit to")
    parameter_name = "reworked"

    def condition(self, value: str) -> Q:
        return conditions.visited(_ids(value), times=2)


class FailedAt(LinkedFilter):
    title = _("failure at")
    parameter_name = "failed_at"

    def condition(self, value: str) -> Q:
        return conditions.failed_at(_ids(value))


class Started(LinkedFilter):
    title = _("start")
    parameter_name = "started"

    def condition(self, value: str) -> Q:
        return conditions.started_in(Period.parse(value))

    def describe(self, value: str) -> str:
        return days_of(Period.parse(value))


class Finished(Started):
    title = _("end")
    parameter_name = "finished"

    def condition(self, value: str) -> Q:
        return conditions.finished_in(Period.parse(value))


class Took(LinkedFilter):
    title = _("duration")
    parameter_name = "took"

    def condition(self, value: str) -> Q:
        """Match the instances that took at least `value` seconds."""
        if not 0 <= float(value) < 10**10:
            raise ValueError(value)
        return conditions.took_at_least(timedelta(seconds=float(value)))

    def describe(self, value: str) -> str:
        return _("At least %s") % length_of(timedelta(seconds=float(value)))


class Late(LinkedFilter):
    title = _("lateness")
    parameter_name = "late"

    def condition(self, value: str) -> Q:
        """Match the late instances among those that finished in a period, or are still open."""
        period = Period.parse(value)
        counted = conditions.finished_in(period) | conditions.open_since(period)
        return counted & conditions.was_late(self.versions)

    def describe(self, value: str) -> str:
        return str(_("Late"))


class Owner(LinkedFilter):
    """Keeps the instances on one tenant's own designs, or with no value those on the others."""

    title = _("design of")
    parameter_name = "owner"

    def condition(self, value: str) -> Q:
        return Q(version__tenant=value.replace("\0", ""))

    def describe(self, value: str) -> str:
        return value or str(_("No tenant"))


BEHIND_FIGURES = [
    Owner,
    AtNode,
    StoppedAt,
    Started,
    Finished,
    Took,
    Late,
    Visited,
    FailedAt,
    Reworked,
]


def days_of(period: Period) -> str:
    """Return a period as one date, or as "<first> to <last>"."""
    first, last = (formats.date_format(day) for day in (period.first, period.last))
    return first if first == last else _("%(first)s to %(last)s") % {"first": first, "last": last}
