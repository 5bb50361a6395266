"""The page that confirms a repair, and what its submission does."""

import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.translation import gettext as _

from orchestra import tenancy
from orchestra.admin import selections, telling
from orchestra.admin.base import (
    ReadOnlyAdmin,
    admin_url,
    instance_of,
    subject_of,
    url_if_viewable,
    with_instances,
)
from orchestra.admin.forms import RepairForm
from orchestra.admin.offers import Repair
from orchestra.admin.selections import Selection
from orchestra.core.kernel.causes import gist
from orchestra.engine.verbs import batches, bulk
from orchestra.models import Incident
from orchestra.models.batch import Batch
from orchestra.models.fields import digest
from orchestra.store import batches as stored_batches
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects
from orchestra.words import labelled

MAX_LISTED = 10
MAX_REFUSED = 100
SAMPLED = 200  # How many rows a form is adapted to, and a large preview tries.
# The HTTP request itself works on a batch for some seconds. With more than `FEW` rows it stops
# early, and redirects to the page of the batch's progress.
FEW = 1_000
SECONDS_FOR_FEW = 20
SECONDS_FOR_MANY = 1


@dataclass(frozen=True)
class Preview:
    """The outcome of a dry run on the selected rows, or on a sample of them."""

    outcome: bulk.Outcome
    tried: int
    is_a_sample: bool
    refused: dict[UUID, str]  # The cause, by the row's id.

    @property
    def causes(self) -> list[tuple[str, int]]:
        return self.outcome.causes.most_common(5)


@dataclass(eq=False, repr=False)
class Confirmation:
    """One request to a repair's confirmation page.

    `chosen` has the rows to repair. `back` is the URL to return to afterwards, and `post_to` is
    where the page's form posts.
    """

    admin: ReadOnlyAdmin
    request: HttpRequest
    repair: Repair
    chosen: QuerySet[Any]
    back: str
    post_to: str

    def __post_init__(self) -> None:
        """Settle which rows the repair applies to, and load the first `SAMPLED` for the form."""
        action = self.repair.action
        self._is_confirmed = "confirmed" in self.request.POST
        # A script may confirm without opening the page. Rows that cannot be repaired then stay in,
        # so that the verb reports why each is refused.
        offered = self.chosen if self._is_confirmed else self.chosen.filter(action.possible)
        # The rows that the page showed take precedence, since the list's filters may match other
        # rows by now.
        posted = Selection.posted(self.request, self.repair.key)
        self._selection = posted or Selection.of(offered, action)
        self._is_new = posted is None
        self._rows = self._load(self._selection.ids[:SAMPLED])

    def respond(self) -> HttpResponse:
        """Run the repair if a valid form confirms it, or else show the page."""
        request = self.request
        is_posted = self._is_confirmed or "preview" in request.POST
        form = self.repair.form(request.POST if is_posted else None, self._rows, request)
        if form.is_valid() and self._is_confirmed and not form.warning:
            form.before_acting()
            return self._act(form)
        previews = self.repair.previews and (form.is_valid() or not form.is_bound)
        return self._page(form, self._preview(form.arguments()) if previews else None)

    def _load(self, ids: list[UUID]) -> list[Any]:
        """Load the rows that still exist, in the order of `ids`."""
        model = self.repair.action.model
        rows = with_instances(model._base_manager.using(alias()))
        if len(ids) > 1:
            large = "instance__variables" if hasattr(model, "instance") else "variables"
            rows = rows.defer(large)
        by_id = rows.in_bulk(ids)
        return [by_id[id] for id in ids if id in by_id]

    def _act(self, form: RepairForm) -> HttpResponse:
        """Record the repair as a batch, work on it for some seconds, and redirect.

        If rows are still pending then, the redirect leads to the page of the batch's progress.
        """
        request = self.request
        using = alias()
        arguments = form.arguments()
        if not self._selection.targets:
            self.admin.message_user(request, _("Nothing was done."), messages.WARNING)
            return HttpResponseRedirect(self.back)
        columns: dict[str, Any] = {
            # Going back, changing the form and sending it again is another action.
            "id": UUID(digest(self._selection.nonce, repr(arguments)), version=4),
            "action": self.repair.key,
            "arguments": arguments,
            "tenant": tenancy.tenant_of(request),
            "created_by_id": request.user.pk,
            "reason": form.cleaned_data["reason"],
        }
        # The same form gives the same id, so a repeated post finds its batch and makes no other.
        if not stored_batches.record(using, columns, self._selection.targets):
            note = _("This had been sent before, and is not done again. What came of it then:")
            self.admin.message_user(request, note, messages.WARNING)
        batch = Batch.objects.using(using).get(pk=columns["id"])
        batches.work_on(using, batch, SECONDS_FOR_FEW if batch.total <= FEW else SECONDS_FOR_MANY)
        outcome, counts = batches.outcome_of(using, batch)
        page = admin_url(self.admin.admin_site, "batch_change", batch.pk)
        if self._selection.has_more:
            note = _("More were chosen than one action takes. Repeat it for the rest.")
            self.admin.message_user(request, note, messages.WARNING)
        if counts["pending"]:
            return HttpResponseRedirect(page)
        if outcome.done and (shortfall := form.shortfall()):
            self.admin.message_user(request, shortfall, messages.WARNING)
            return HttpResponseRedirect(self.back)
        if batch.total == outcome.done == 1 and not outcome.causes:
            self._tell_of_one()
            return HttpResponseRedirect(self.back)
        text = " ".join([labelled(self.repair.label, outcome), *list(outcome.causes)[:3]])
        if batch.total == outcome.again == 1:  # "1 done" would read as a success.
            text = " ".join(
                [labelled(self.repair.label, _("%d failed again:") % 1), *outcome.causes]
            )
        if outcome.causes and batch.total > 1:
            text = format_html('{} <a href="{}">{}</a>', text, page, _("See which"))
        level = messages.WARNING if outcome.causes else messages.SUCCESS
        self.admin.message_user(request, text, level)
        return HttpResponseRedirect(self.back)

    def _tell_of_one(self) -> None:
        """Leave a message that the only row was repaired, and where its instance stands now."""
        rows = self._load(self._selection.ids)
        standing, is_troubled = telling.after(self.request, rows[0]) if rows else ("", False)
        done = _("%s: 1 done.") % self.repair.label
        text = f"{done} {standing}".strip()
        level = messages.WARNING if is_troubled else messages.SUCCESS
        self.admin.message_user(self.request, text, level)

    def _preview(self, arguments: dict[str, Any]) -> Preview:
        """Dry-run the repair on the rows in a random order, until the time is up.

        Of more than `FEW` rows, only a sample is tried.
        """
        ids = self._selection.ids
        until = time.monotonic() + SECONDS_FOR_FEW
        outcome = bulk.Outcome()
        tried = 0
        refused = {}
        order = random.Random(0).sample(ids, len(ids) if len(ids) <= FEW else SAMPLED)
        for id in takewhile(lambda id: time.monotonic() < until, order):
            tried += 1
            try:
                self.repair.action.verb(id, by=self.request.user, dry_run=True, **arguments)
                outcome.add(bulk.Result.DONE)
            except Exception as error:
                result = bulk.result_of(error, id)
                outcome.add(result, bulk.cause_of(error))
                if result == bulk.Result.REFUSED:
                    refused[id] = bulk.cause_of(error)
        return Preview(outcome, tried, is_a_sample=tried < len(ids), refused=refused)

    def _refused(self, preview: Preview) -> list[tuple[Any, str, str, str]]:
        """Return (row, URL, subject, cause) for the first rows that the preview found refused."""
        rows = self._load(sorted(preview.refused)[:MAX_REFUSED])
        self.admin.prepare(rows)
        url = partial(url_if_viewable, self.request, self.admin.admin_site)
        return [(row, url(row), subject_of(row), preview.refused[row.pk]) for row in rows]

    def _errors(self) -> list[tuple[int, str]]:
        """Count the chosen incidents by what their messages say, each count with one message."""
        if self.repair.action.model is not Incident:
            return []
        texts = Incident.objects.using(alias()).values_list("message", flat=True)
        ids = self._selection.ids
        alike: dict[str, list[str]] = defaultdict(list)
        for first in range(0, len(ids), FEW):
            for text, count in Counter(texts.filter(pk__in=ids[first : first + FEW])).items():
                alike[gist(text)] += [text] * count
        return sorted(((len(group), group[0]) for group in alike.values()), reverse=True)

    def _page(self, form: Any, preview: Preview | None) -> HttpResponse:
        """Render the confirmation page: the first few rows, the form and any dry run's outcome."""
        request = self.request
        count = len(self._selection.targets)
        meta = self.repair.action.model._meta
        listed = self._rows[:MAX_LISTED]
        instances = [instance_of(row) for row in listed]
        load_subjects([instance for instance in instances if instance])
        impossible = self.chosen.exclude(self.repair.action.possible)
        return self.admin.page_response(
            request,
            "confirm",
            title=self.repair.label,
            repair=self.repair,
            foreseen=self.repair.foresees(form.row) if form.row else "",
            form=form,
            preview=preview,
            refused=self._refused(preview) if preview else [],
            errors_chosen=self._errors(),
            count=count,
            noun=meta.verbose_name if count == 1 else meta.verbose_name_plural,
            rows=[
                (row, subject_of(row), instance if instance is not row else None)
                for row, instance in zip(listed, instances, strict=True)
            ],
            more=max(0, count - len(listed)),
            has_more=self._selection.has_more,
            # Count the chosen rows that the repair cannot apply to, on the first showing only.
            # Later, the list's filters may match other rows than the page showed.
            left_out=impossible.count() if self._is_new and self.repair.chooses_rows else 0,
            # The form posts the list's own selection again, so that Django calls the same action.
            shown=(selections.FIELD, self._selection.signed(request, self.repair.key)),
            selected=request.POST.getlist(ACTION_CHECKBOX_NAME),
            select_across=request.POST.get("select_across", "0"),
            sees_list=self.admin.has_view_permission(request),
            back=self.back,
            post_to=self.post_to,
        )
