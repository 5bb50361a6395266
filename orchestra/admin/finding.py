"""Finding instances by what someone knows of them: an id, a key, a subject or a person."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from uuid import UUID

from django.apps import apps
from django.contrib.admin import AdminSite, ModelAdmin
from django.contrib.auth import get_user_model
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import Case, Model, OuterRef, Q, QuerySet, Subquery, When
from django.http import HttpRequest
from django.utils.translation import gettext_lazy

from orchestra import tenancy
from orchestra.models import Incident, Instance, Message, Resource, Task, Token, eligibility
from orchestra.models.candidate import Candidate
from orchestra.store import loading
from orchestra.store.database import alias

MAX_MATCHES = 10_000  # Of a list's rows, and of the subjects of one model.
MAX_PEOPLE = 20
HELP = gettext_lazy("A subject's words or key, any id, a unique key or a person.")


class Search:
    """One search for a term. Each of its queries on the engine's tables can use an index."""

    def __init__(self, request: HttpRequest, site: AdminSite, term: str) -> None:
        self._request = request
        self._site = site
        self._term = term
        self._instances = self._visible(Instance)
        self.is_partial = False  # Some query had more matches than its limit.
        self.forbidden: list[str] = []  # The kinds of subject that the user may not view.

    def among(self, rows: QuerySet[Any], conditions: Iterable[Q]) -> list[UUID]:
        """Return the ids of the newest `rows` that meet any condition.

        The rows have been through the list's filters, so the limit counts only what is listed.
        """
        ids = rows.order_by("-pk").values_list("pk", flat=True)
        found = {id for match in conditions for id in ids.filter(match)[: MAX_MATCHES + 1]}
        self.is_partial |= len(found) > MAX_MATCHES
        return sorted(found, reverse=True)[:MAX_MATCHES]

    def instances(self, *, by_person: bool = True) -> list[QuerySet[Any, Any]]:
        """Return queries for the ids of instances that match by id, key, subject or person."""
        id = as_id(self._term)
        by_id = self._by_id(id) if id else [self._by_short_id()]
        by_key = [_ids(self._instances.filter(unique_key=self._term))]
        searches = [by_id, by_key, self._by_subject()]
        # A term that is a UUID is no person's name, so that search is spared.
        if by_person and not id:
            searches.append(self._by_person())
        return [ids for querysets in searches for ids in querysets]

    def capped(self, rows: QuerySet[Any, Any], limit: int) -> list[Any]:
        """Return the first `limit` rows, and set `is_partial` if there were more."""
        first = list(rows[: limit + 1])
        self.is_partial |= len(first) > limit
        return first[:limit]

    def _visible(self, model: Any) -> QuerySet[Any]:
        rows: QuerySet[Any] = tenancy.confine(model.objects.using(alias()).all(), self._request)
        return rows

    def _by_short_id(self) -> QuerySet[Any, Any]:
        # The short id's SQL names its table, and so cannot stand in a subquery.
        ids = self.capped(_ids(loading.by_short_id(self._instances, self._term)), MAX_MATCHES)
        return _ids(self._instances.filter(pk__in=ids))

    def _by_id(self, id: UUID) -> Iterator[QuerySet[Any, Any]]:
        """Yield queries for the instance that has this id, or owns a row that has it."""
        yield _ids(self._instances.filter(pk=id))
        for model in (Task, Token, Incident, Resource, Message):
            yield self._visible(model).filter(pk=id).values_list("instance", flat=True)

    def _by_subject(self) -> Iterator[QuerySet[Any, Any]]:
        """Yield, for each model of subject, the ids of instances whose subject matches."""
        for content_type in _subject_types():
            if (model := content_type.model_class()) is None:
                continue
            admin = admin_of(self._site, model)
            if admin and not admin.has_view_or_change_permission(self._request):
                if self._instances.filter(subject_type=content_type).exists():
                    self.forbidden.append(str(model._meta.verbose_name_plural))
                continue
            subjects = subjects_matching(self._request, self._site, model, self._term)
            if keys := self.capped(subjects.values_list("pk", flat=True), MAX_MATCHES):
                of_this_model = self._instances.filter(subject_type=content_type)
                yield _ids(of_this_model.filter(subject_id__in=map(str, keys)))

    def _by_person(self) -> Iterator[QuerySet[Any, Any]]:
        """Yield queries for the ids of instances that matching users started or have tasks in."""
        if self._people:
            started = self._instances.filter(started_by__in=self._people)
            yield started.values_list("pk", flat=True)
        for tasks in self.tasks_by_person():
            yield tasks.values_list("instance", flat=True)

    def tasks_by_person(self) -> Iterator[QuerySet[Any, Any]]:
        """Yield the tasks that the matching users hold, are offered, or have completed."""
        if not (people := self._people):
            return
        tasks = self._visible(Task)
        yield tasks.filter(assignee__in=people, status=Task.Status.CLAIMED)
        candidates = Candidate.objects.filter(live=True)
        for person, includes_them in eligibility.names_each(people, alias()).items():
            # A task that anyone may do says nothing about this person.
            offers = candidates.filter(includes_them).exclude(kind="anyone").values("task")
            barred = candidates.filter(kind="exclude", value=str(person)).values("task")
            yield tasks.filter(pk__in=offers, status=Task.Status.OPEN).exclude(pk__in=barred)
        yield tasks.filter(completed_by__in=people)

    @cached_property
    def _people(self) -> list[Any]:
        """The keys of the first `MAX_PEOPLE` users who match the term."""
        return self.capped(people_matching(self._term), MAX_PEOPLE)


def as_id(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None


def _ids(instances: QuerySet[Instance]) -> QuerySet[Any, Any]:
    return instances.values_list("pk", flat=True)


def _subject_types() -> QuerySet[ContentType]:
    """Return the content types that are the subject of at least one instance."""
    instances = Instance.objects.filter(subject_type=OuterRef("pk")).order_by("subject_id")
    # Asking for the first key in order lets the index on subjects answer for each type.
    any_key = Subquery(instances.values("subject_id")[:1])
    return ContentType.objects.using(alias()).alias(key=any_key).filter(key__isnull=False)


def admin_of(site: AdminSite, model: type[Model]) -> "ModelAdmin[Any] | None":
    """Return a model's `ModelAdmin`, or else that of a model that shares its table."""
    concrete = model._meta.concrete_model
    same_table = [other for other in apps.get_models() if other._meta.concrete_model is concrete]
    registered = [other for other in (model, *same_table) if site.is_registered(other)]
    return site.get_model_admin(registered[0]) if registered else None


def visible_subjects(request: HttpRequest, site: AdminSite, model: type[Model]) -> QuerySet[Any]:
    """List the objects that the model's own admin would show to this user, newest first."""
    if (admin := admin_of(site, model)) is None:
        return model._default_manager.using(router.db_for_write(model)).order_by("-pk")
    rows = admin.get_queryset(request).using(router.db_for_write(model)).order_by("-pk")
    return rows if admin.has_view_or_change_permission(request) else rows.none()


def subjects_matching(
    request: HttpRequest, site: AdminSite, model: type[Model], term: str
) -> QuerySet[Any]:
    """Search by key, as in "7" or "Order 7", or by the `search_fields` of the model's admin."""
    rows = visible_subjects(request, site, model)
    by_key = rows.none()
    name, _, key = term.rpartition(" ")
    if name.casefold() in ("", str(model._meta.verbose_name).casefold()):
        # A term that is no valid key for this model simply matches nothing by key.
        with suppress(ValidationError, ValueError, OverflowError):
            by_key = rows.filter(pk=model._meta.pk.to_python(key.removeprefix("#")))
    admin = admin_of(site, model)
    if admin is None or not admin.get_search_fields(request):
        return by_key
    # A name that is pasted from a list may end in a detail, as in "Laptop (€900.00)".
    words = re.sub(r"(?<=\S) \(.*\)$", "", term)
    by_words, _ = admin.get_search_results(request, rows, words)
    keys = [
        *by_key.values_list("pk", flat=True),
        *by_words.values_list("pk", flat=True)[: MAX_MATCHES + 1],
    ]
    # A match by key goes first, so that the limit never hides it.
    return rows.filter(pk__in=keys).order_by(Case(When(pk__in=keys[:1], then=0), default=1), "-pk")


def people_matching(term: str) -> QuerySet[Any, Any]:
    """Return the keys of the users whose login, e-mail address or names match a term."""
    model = get_user_model()
    fields = {field.name for field in model._meta.fields}
    match = Q()
    for name in {model.USERNAME_FIELD, model.get_email_field_name()} & fields:
        match |= Q(**{f"{name}__iexact": term})
    if {"first_name", "last_name"} <= fields:
        words = term.split()[:10]
        match |= Q(*(Q(first_name__icontains=w) | Q(last_name__icontains=w) for w in words))
    users = model._base_manager.using(alias()).filter(match)
    return users.order_by("pk").values_list("pk", flat=True)
