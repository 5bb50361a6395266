"""The page of a workflow's figures, and the same figures as CSV.

The figures cover a period, which the charts cut into parts: days, weeks or months. An ending is one
way in which instances finished: a status, perhaps with an end node.
"""

import csv
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import formats, translation
from django.utils.http import content_disposition_header, urlencode
from django.utils.text import capfirst, slugify
from django.utils.translation import gettext, pgettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin import charts, definitions
from orchestra.admin.base import ReadOnlyAdmin, admin_url
from orchestra.admin.filters import FORMERLY, Owner, days_of
from orchestra.core import diagram
from orchestra.core.kernel.faults import Fault
from orchestra.definition.catalogue import WorkflowLabels, catalogue
from orchestra.models import Instance, WorkflowVersion, presentation
from orchestra.models.version import nodes_of
from orchestra.reading.health.overview import versions_of
from orchestra.reading.insight import periods, sampling
from orchestra.reading.insight.figures import Ending, Insight, NodeFigures
from orchestra.reading.insight.periods import Period
from orchestra.reading.narration.spreadsheets import as_text
from orchestra.store import versions
from orchestra.store.database import alias
from orchestra.words import labelled, length_of

PRESETS = (7, 30, 90, 365)
# What the heat map can show: its label, the figure, and the filter that finds the instances.
HEATS = {
    "wait": (_("Total waiting time"), "total_wait", "visited"),
    "visits": (_("Visits"), "visits", "visited"),
    "failures": (_("Failures"), "failures", "failed_at"),
    "rework": (_("Rework"), "rework", "reworked"),
}


def _date_field(label: Any) -> forms.DateField:
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    limits = [MinValueValidator(periods.EARLIEST), MaxValueValidator(periods.LATEST)]
    return forms.DateField(label=label, widget=widget, validators=limits)


class PeriodForm(forms.Form):
    first = _date_field(pgettext_lazy("period", "From"))
    last = _date_field(pgettext_lazy("period", "To"))

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if len(data) == 2 and not timedelta() <= data["last"] - data["first"] <= periods.MAX_LENGTH:
            raise forms.ValidationError(gettext("Give a last day up to ten years after the first."))
        return data


def page(admin: ReadOnlyAdmin, request: HttpRequest, workflow: str) -> HttpResponse:
    """Show a workflow's figures for the chosen period or the last 30 days, as a page or CSV."""
    admin.require_view_permission(request)
    named = versions_of(request).filter(name=workflow)
    visible = tenancy.confine(Instance.objects.using(alias()).all(), request)
    tenant = tenancy.sole_tenant(request)
    # Tenants' designs of one name are different workflows. Whoever sees all gets one at a time.
    owners = sorted(named.values_list("tenant", flat=True).distinct()) if tenant is None else []
    narrowed = {}
    if any(owners):
        tenant = request.GET.get(Owner.parameter_name, owners[0])
        if tenant not in owners:
            raise Http404
        named, visible = named.filter(tenant=tenant), visible.filter(version__tenant=tenant)
        narrowed = {Owner.parameter_name: tenant}
    if not (stored := list(named.order_by("-tenant", "-number")[:20])):
        raise Http404
    tenant = tenant or ""
    period = Period.ending_today(30)
    is_given = bool({"first", "last"} & request.GET.keys())
    form = PeriodForm(request.GET if is_given else None, initial=vars(period), label_suffix="")
    context = {
        "title": _("Insight: %s") % WorkflowLabels(tenant)[workflow],
        "owners": owners if narrowed else [],
        "owner": tenant,
        "form": form,
        "presets": [
            *((gettext("%d days") % days, Period.ending_today(days)) for days in PRESETS),
            (gettext("Last month"), Period.last_month()),
        ],
    }
    if is_given and not form.is_valid():
        return admin.page_response(request, "insight", **context)
    period = Period(**form.cleaned_data) if is_given else period
    figures = Insight(visible, workflow, period, tenant)
    report = InsightReport(admin, figures, stored, request.GET.get("heat", ""), narrowed)
    if request.GET.get("format") == "csv":
        return report.as_csv()
    return admin.page_response(request, "insight", **context, report=report, figures=figures)


class InsightReport:
    """Presents the figures as text, charts and links to the instances behind them."""

    sample_size = sampling.SIZE

    def __init__(
        self,
        admin: ReadOnlyAdmin,
        figures: Insight,
        stored: list[WorkflowVersion],
        heat: str,
        narrowed: dict[str, str],
    ) -> None:
        """Choose the version to draw: the deployed one if it is in `stored`, or else the newest.

        `stored` has the workflow's versions, newest first. `heat` is a key of `HEATS`, and chooses
        the figure that colours the diagram. Every link has the filters in `narrowed`.
        """
        self._list = admin_url(admin.admin_site, "instance_changelist")
        self._figures = figures
        self._stored = stored
        self._filters = {"workflow": figures.workflow, **narrowed}
        current = catalogue.current_version(figures.workflow, stored[0].tenant)
        self._drawn = next((version for version in stored if version.pk == current), stored[0])
        self.heat = heat if heat in HEATS else "wait"
        self.heats = [(name, label) for name, (label, *_) in HEATS.items()]
        self.days = days_of(figures.period)

    def link(self, **filters: Any) -> str:
        """Return the URL of the list of this workflow's instances, with these filters."""
        return f"{self._list}?{urlencode(self._filters | filters)}"

    def headlines(self) -> list[tuple[str, Any, str]]:
        """Return (value, label, URL) for each figure at the top of the page."""
        figures = self._figures
        finished = {"finished": figures.period}

        def duration(label: Any, value: timedelta | None) -> tuple[str, Any, str]:
            took = {} if value is None else {"took": value.total_seconds()}
            return length_of(value) or "·", label, self.link(**finished, **took)

        late = "·" if figures.late_share is None else _percent(figures.late_share)
        starts = _number(figures.started, figures.starts_are_exact)
        ends = _number(figures.finished, figures.ends_are_exact)
        return [
            (starts, pgettext("count of instances", "Started"), self.link(started=figures.period)),
            (ends, _("Finished"), self.link(**finished)),
            duration(_("Median duration"), figures.median),
            duration(_("Nine in ten within"), figures.slow),
            (late, _("Late, finished or not"), self.link(late=figures.period)),
        ]

    def throughput(self) -> str:
        """Draw the chart of how many instances started and finished in each part of the period."""
        parts = self._figures.parts
        started = [self._bar(p.started, _("%s started"), started=p.period) for p in parts]
        finished = [self._bar(p.finished, _("%s finished"), finished=p.period) for p in parts]
        title = gettext("Started and finished")
        return charts.columns(
            title, self._part_labels(), [started, finished], lambda n: _number(round(n))
        )

    def durations(self) -> str:
        """Draw the chart of the median duration in each part of the period."""
        medians = [(part.median or timedelta()).total_seconds() for part in self._figures.parts]
        # The bars count in days, hours, minutes or seconds, so that the scale has round numbers.
        unit = next((size for size in (86_400, 3_600, 60) if max(medians) >= size), 1)
        bars = [
            charts.Bar(
                seconds / unit,
                labelled(days_of(part.period), length_of(part.median)),
                self.link(finished=part.period),
            )
            for part, seconds in zip(self._figures.parts, medians, strict=True)
        ]

        def spell(amount: float) -> str:
            return length_of(timedelta(seconds=amount * unit)) if amount else "0"

        return charts.columns(gettext("Median duration"), self._part_labels(), [bars], spell)

    def outcomes(self) -> str:
        """Draw the chart of how the instances ended."""
        bars = []
        for ending in self._figures.endings:
            name = self._ending_name(ending)
            count = _number(ending.count, self._figures.ends_are_exact)
            figure = f"{count} · {_percent(ending.share)}"
            at = {} if ending.end_node is None else {"end_node": ending.end_node}
            url = self.link(finished=self._figures.period, status__exact=ending.status, **at)
            bars.append((name, figure, charts.Bar(ending.count, labelled(name, figure), url)))
        return charts.rows(gettext("Outcomes"), bars) if bars else ""

    def heat_map(self) -> str:
        """Draw the workflow's diagram, with each node coloured by the chosen figure."""
        _, column, filter = HEATS[self.heat]
        values = {
            id: value for id, node in self._nodes().items() if (value := getattr(node, column))
        }
        # A node that takes under a second is left uncoloured, since nobody waited for it.
        if self.heat == "wait":
            values = {id: value for id, value in values.items() if value >= timedelta(seconds=1)}
        largest = max(values.values(), default=1)
        spell = length_of if self.heat == "wait" else _number
        marks = diagram.Marks(
            heat={
                id: diagram.Heat(max(1, round(value / largest * diagram.HOTTEST)), spell(value))
                for id, value in values.items()
            },
            links={
                id: self.link(started=self._figures.period, **{filter: self._ids(id)})
                for id in values
            },
        )
        # A version that a newer release stored cannot be read. The figures then have no diagram.
        with suppress(Fault):
            return definitions.draw(versions.load(alias(), self._drawn.pk), marks)
        return ""

    def table(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """Return each node's name with its cells, as (text, URL). A zero has no URL."""
        exact = self._figures.nodes_are_exact

        def cell(text: str, value: Any, **filters: str) -> tuple[str, str]:
            return text, self.link(started=self._figures.period, **filters) if value else ""

        return [
            (
                self._name(id),
                [
                    cell(_number(node.visits, exact), node.visits, visited=self._ids(id)),
                    cell(length_of(node.median_wait), node.median_wait, visited=self._ids(id)),
                    cell(length_of(node.slow_wait), node.slow_wait, visited=self._ids(id)),
                    cell(_number(node.failures, exact), node.failures, failed_at=self._ids(id)),
                    cell(_number(node.rework, exact), node.rework, reworked=self._ids(id)),
                    cell(_number(node.waiting, exact), node.waiting, at=self._ids(id)),
                    cell(length_of(node.total_wait), node.total_wait, visited=self._ids(id)),
                ],
            )
            for id, node in self._nodes().items()
        ]

    def as_csv(self) -> HttpResponse:
        figures = self._figures
        period = figures.period
        name = f"{slugify(figures.workflow) or 'insight'}-{period.first}-{period.last}.csv"
        headers = {"Content-Disposition": content_disposition_header(True, name) or ""}
        response = HttpResponse(content_type="text/csv; charset=utf-8", headers=headers)
        response.write("\ufeff")  # Without it, Excel misreads all that is not ASCII.
        writer = csv.writer(response)
        writer.writerow(["section", "name", "figure", "value", "exact"])
        for section, part, figure, value, is_exact in self._csv_rows():
            value = value.total_seconds() if isinstance(value, timedelta) else value
            writer.writerow([section, as_text(part), figure, value, "yes" if is_exact else "no"])
        return response

    def _csv_rows(self) -> Iterator[tuple[str, str, str, Any, bool]]:
        """Yield (section, name, figure, value, is exact) for each row of the CSV file."""
        figures = self._figures
        whole = str(figures.period)
        ends = figures.ends_are_exact
        yield "period", whole, "started", figures.started, figures.starts_are_exact
        yield "period", whole, "finished", figures.finished, ends
        yield "period", whole, "median_seconds", figures.median, ends
        yield "period", whole, "p90_seconds", figures.slow, ends
        yield "period", whole, "late_share", figures.late_share, ends
        for part in figures.parts:
            place = (figures.period.unit, str(part.period.first))
            yield *place, "started", part.started, figures.starts_are_exact
            yield *place, "finished", part.finished, ends
            yield *place, "median_seconds", part.median, ends
        for ending in figures.endings:
            yield "outcome", self._ending_name(ending), "finished", ending.count, ends
        for id, node in self._nodes().items():
            values = {"visits": node.visits, "failures": node.failures, "rework": node.rework}
            values["still_waiting"] = node.waiting
            waits = {"median_wait_seconds": node.median_wait, "p90_wait_seconds": node.slow_wait}
            waits["total_wait_seconds"] = node.total_wait
            for figure, value in {**values, **waits}.items():
                yield "node", self._name(id), figure, value, figures.nodes_are_exact

    def _nodes(self) -> dict[str, NodeFigures]:
        """Return each node's figures by id, in the diagram's order. Nodes not drawn come last."""
        by_id = self._figures.nodes
        order = []
        with suppress(Fault):
            graph = versions.load(alias(), self._drawn.pk)
            order = diagram.from_left_to_right(graph, presentation.labels(graph), translation)
        return {id: by_id[id] for id in [*order, *sorted(by_id)] if id in by_id}

    def _ids(self, node: str) -> str:
        """Return a node's id with its former ids, as a filter's value."""
        return FORMERLY.join([node, *self._figures.nodes[node].former_ids])

    def _name(self, node: str) -> str:
        """Name a node as the drawn version does, or else as the newest version that has it."""
        having = (v for v in [self._drawn, *self._stored] if node in nodes_of(alias(), v.pk))
        version = next(having, self._drawn)
        return str(capfirst(presentation.shown_node(version.name, version.pk, node).name))

    def _ending_name(self, ending: Ending) -> str:
        """Name an ending by its end node, with its status in front unless that is completed."""
        status = str(Instance.Status(ending.status).label)
        if not ending.end_node:
            return status
        name = self._name(ending.end_node)
        return name if ending.status == "completed" else labelled(status, name)

    def _part_labels(self) -> list[str]:
        """Return the labels of a chart's time axis: the first day, or the month, of each part."""
        style = "M Y" if self._figures.period.unit == "month" else pgettext("date format", "M j")
        return [formats.date_format(part.period.first, style) for part in self._figures.parts]

    def _bar(self, count: int, title: Any, **period: Period) -> charts.Bar:
        """Make a bar that links to its instances. `period` is either `started=` or `finished=`."""
        [days] = period.values()
        return charts.Bar(
            count, labelled(days_of(days), title % _number(count)), self.link(**period)
        )


def _number(count: int, is_exact: bool = True) -> str:
    """Format a count, with "≈" before it if it is an estimate."""
    text = str(formats.number_format(count, force_grouping=True))
    return text if is_exact or not count else f"≈{text}"


def _percent(share: float) -> str:
    """Format a share of 1 as a percentage, with a decimal place below 10% and above 99%."""
    places = 1 if 0 < share < 0.1 or 0.99 < share < 1 else 0
    return gettext("%s%%") % formats.number_format(round(share * 100, places), places)
