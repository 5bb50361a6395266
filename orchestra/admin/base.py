"""What all of orchestra's admin classes share."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from django.contrib import admin
from django.core.exceptions import BadRequest, ValidationError
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from orchestra import tenancy
from orchestra.store.database import alias

MAX_COUNT = 10_000
VALUES = ("variables", "locals", "memo", "data", "draft", "document")


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Counts no further than anyone would page, so a million rows cost no more than a few."""

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by().values("pk")[:MAX_COUNT].count())


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """The admin's own save would write every column with no guard."""

    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    ordering = ["-pk"]
    list_per_page = 50

    class Media:
        css = {"all": ["orchestra/admin.css", "orchestra/diagram.css"]}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return tenancy.confine(super().get_queryset(request).using(alias()), request)

    def get_object(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        return super().get_object(request, object_id.replace("\0", ""), *args, **kwargs)

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if "%00" in request.GET.urlencode():
            raise BadRequest("A filter contains NUL.")
        return super().changelist_view(request, *args, **kwargs)

    def get_search_results(self, request: HttpRequest, rows: Any, term: str) -> Any:
        """Search by exact ids and keys alone, which indexes serve."""
        if not (term := term.strip()):
            return rows, False
        found = rows.none()
        for name in self.search_fields:
            with suppress(ValidationError, ValueError):
                found |= rows.filter(**{name: term.replace("\0", "")})
        return found, False

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """A filter on stored values would let a viewer guess one that is masked."""
        hidden = lookup.split("__")[0] in VALUES
        return not hidden and super().lookup_allowed(lookup, value, request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
