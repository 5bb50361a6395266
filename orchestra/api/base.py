"""What every route shares. Of the site's own DRF settings, only authentication applies."""

from collections.abc import Callable
from typing import Any, ClassVar

from django.db.models import Model, QuerySet
from rest_framework import exceptions, serializers
from rest_framework.generics import GenericAPIView
from rest_framework.pagination import CursorPagination
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import tenancy
from orchestra.api import errors
from orchestra.api.conventions import STOCK_SETTINGS, JSONParser, JSONRenderer, Negotiation
from orchestra.api.fields import Reason
from orchestra.api.openapi import RouteSchema
from orchestra.core.values import storable_text
from orchestra.core.values.mistakes import suggest
from orchestra.reading.inbox.paging import Page
from orchestra.store.database import alias


class Permitted(BasePermission):
    def has_permission(self, request: Any, view: Any) -> bool:
        """Admit an active user who has a tenant, and any permission that the route `needs`."""
        user = request.user
        needs = view.needs.get("POST" if request.method == "POST" else "GET")
        if not (user and user.is_authenticated and user.is_active):
            return False
        if needs and not user.has_perm(f"orchestra.{needs}"):
            raise exceptions.PermissionDenied(f"This needs the permission orchestra.{needs}.")
        return tenancy.tenant_of(request) is not None


class Cursor(CursorPagination):
    ordering = "-id"
    page_size = 50
    page_size_query_param = "limit"
    max_page_size = 200


class Route(GenericAPIView):
    model: type[Model]
    needs: ClassVar[dict[str, str]] = {}  # The permission for each method.
    takes: Any = Reason  # The serializer of a POST's body.
    filters: Any = None  # The serializer of a list's query string.
    query: Any = None  # The serializer of any other query string.
    creates = False  # A POST answers 201, and takes an Idempotency-Key header.
    gives_a_file = False
    gives_a_list = False  # It answers a POST with a list that is not paged.
    gives_nothing = False

    settings = STOCK_SETTINGS
    permission_classes = [Permitted]
    throttle_classes: list[Any] = []
    content_negotiation_class = Negotiation
    parser_classes: list[Any] = [JSONParser]
    renderer_classes = [JSONRenderer]
    pagination_class: type[Cursor] | None = Cursor
    filter_backends: list[Any] = []
    versioning_class = metadata_class = None
    lookup_field = "id"
    schema = RouteSchema()

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # The only renderer is JSON, and a client may accept only the type of the file.
        return super().perform_content_negotiation(request, force or self.gives_a_file)

    def get_queryset(self) -> QuerySet[Any]:
        return tenancy.confine(self.model._default_manager.using(alias()), self.request)

    def body_arguments(self) -> dict[str, Any]:
        """Validate the body, and give it as a verb's arguments."""
        serializer = self.takes(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return {**serializer.validated_data, "by": self.request.user}

    def query_arguments(self) -> dict[str, Any]:
        """Return the query string's parameters, validated by `filters` or else by `query`."""
        kind = self.filters or self.query or serializers.Serializer
        serializer = kind(data=self.request.query_params.dict())
        self._refuse_ignored_parameters([*serializer.fields])
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def _refuse_ignored_parameters(self, known: list[str]) -> None:
        """Refuse an unknown or repeated filter. Ignoring one would answer another question."""
        if self.filters:
            known = [*known, Cursor.cursor_query_param, Cursor.page_size_query_param]
        for name, values in self.request.query_params.lists():
            if name not in known and name != self.settings.URL_FORMAT_OVERRIDE:
                hint = suggest(name, known) if known else "This route has no filters."
                cause = f"There is no such filter. {hint}"
                raise serializers.ValidationError({storable_text(name, 200): [cause]})
            if len(values) > 1:
                raise serializers.ValidationError({name: ["Give this only once."]})

    def creation_arguments(self) -> dict[str, Any]:
        """Return `body_arguments`, with the request's tenant and its idempotency key."""
        arguments = self.body_arguments()
        tenant = tenancy.tenant_of(self.request)
        if tenant != tenancy.ALL and arguments.setdefault("tenant", tenant) != tenant:
            raise exceptions.PermissionDenied("That is not your tenant.")
        if key := self.request.headers.get("Idempotency-Key"):
            # The user's key keeps apart two clients that choose the same header.
            arguments["idempotency_key"] = f"api:{self.request.user.pk}:{key}"
        return arguments

    def answer(self, row: Any) -> Response:
        """Serialise `row` as the response, with the status 201 if this POST created something."""
        is_new = self.creates and self.request.method == "POST"
        return Response(self.get_serializer(row).data, 201 if is_new else 200)

    def get_exception_handler(self) -> Callable[..., Any]:
        return errors.respond


class Listing(Route):
    def get(self, request: Request) -> Response:
        page = self.paginate_queryset(self.get_queryset().filter(**self.query_arguments()))
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


class Detail(Route):
    def get(self, request: Request, id: Any) -> Response:
        return self.answer(self.get_object())


class Action(Route):
    verb: Callable[..., object]

    def post(self, request: Request, id: Any) -> Response:
        # Apply the route's verb to the row with this id, and respond with the row.
        row = self.get_object()
        # Read from the class, `verb` stays a plain function and is not given `self`.
        type(self).verb(row, **self.body_arguments())
        return self.answer(row)


class PagedRoute(Route):
    """A list that is paged by number, as the inbox's are."""

    def answer_page(self, source: Any, page: Page, results: list[Any], **more: Any) -> Response:
        """Respond with one page of `results`, and any `more` fields.

        `source` is the worklist or archive that made the page. It knows whether a search had too
        many matches to look at them all.
        """
        paging = {"page": page.number, "has_next": page.has_next, "results": results}
        return self.answer({**paging, "search_is_partial": source.search_is_partial, **more})


def results(item: Any, **more: Any) -> Any:
    """Make the serializer of a list that is not paged."""
    name = f"{item.__name__.removesuffix('Out')}List"
    return type(name, (serializers.Serializer,), {"results": item(many=True), **more})


def paged(item: Any, **more: Any) -> Any:
    """Make the serializer of one page of a list of `item`."""
    return results(
        item,
        page=serializers.IntegerField(),
        has_next=serializers.BooleanField(),
        search_is_partial=serializers.BooleanField(),
        **more,
    )
