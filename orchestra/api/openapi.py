"""Describing a route in OpenAPI, from what it declares."""

from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter
from rest_framework.schemas import openapi

from orchestra.api.errors import Refusal


def _operation_id(view: Any, method: str) -> str:
    return f"orchestra_{method.lower()}_{type(view).__name__.lower()}"


class BuiltInSchema(openapi.AutoSchema):
    """Describes a route to the REST framework's own generator, in less detail."""

    def get_operation_id(self, path: str, method: str) -> str:
        return _operation_id(self.view, method)

    def get_component_name(self, serializer: Any) -> str:
        return f"Orchestra{super().get_component_name(serializer)}"

    def get_request_serializer(self, path: str, method: str) -> Any:
        return self.view.takes() if method == "POST" and self.view.takes else None

    def get_response_serializer(self, path: str, method: str) -> Any:
        return self.view.serializer_class and self.view.serializer_class()

    def allows_filters(self, path: str, method: str) -> bool:
        """Tell DRF to look for no filter backends, since the routes use none."""
        return False

    def get_paginator(self) -> Any:
        return super().get_paginator() if self.view.filters else None

    def get_responses(self, path: str, method: str) -> Any:
        serializer = self.get_response_serializer(path, method)
        if self.view.gives_nothing or self.view.gives_a_file or not serializer:
            return {"204" if self.view.gives_nothing else "200": {"description": ""}}
        schema = self.get_reference(serializer)
        paginator = self.get_paginator() if method == "GET" else None
        if paginator or self.view.gives_a_list:
            schema = {"type": "array", "items": schema}
        if paginator:
            schema = paginator.get_paginated_response_schema(schema)
        status = "201" if method == "POST" and self.view.creates else "200"
        return {status: {"description": "", "content": {"application/json": {"schema": schema}}}}


class RouteSchema(AutoSchema):
    """Describes a route to drf-spectacular, and through `BuiltInSchema` to DRF's generator."""

    def get_operation(self, path: str, *arguments: Any) -> Any:
        """Describe one operation for either generator. The count of arguments tells which."""
        if len(arguments) == 1:  # The REST framework's generator gives only the method.
            return self._built_in().get_operation(path, *arguments)
        return super().get_operation(path, *arguments)

    def get_components(self, path: str, method: str) -> Any:
        """Return the schemas of the route's serializers. Only DRF's own generator calls this."""
        return self._built_in().get_components(path, method)

    def _built_in(self) -> BuiltInSchema:
        schema = BuiltInSchema(tags=["orchestra"])
        schema.view = self.view
        return schema

    def get_operation_id(self) -> str:
        return _operation_id(self.view, self.method)

    def get_request_serializer(self) -> Any:
        return self.view.takes

    def get_response_serializers(self) -> Any:
        if self.view.gives_a_file:
            return {(200, "application/octet-stream"): OpenApiTypes.BINARY, 404: Refusal}
        serializer = self.view.serializer_class(many=self._is_list_view())
        refusals = dict.fromkeys([400, 401, 403, 404, 409], Refusal)
        if self.view.gives_nothing:
            return {204: None, **refusals}
        success = 201 if self.method == "POST" and self.view.creates else 200
        return {success: serializer, **refusals}

    def get_override_parameters(self) -> Any:
        """Return the extra parameters: `Idempotency-Key` if a POST creates, or a GET's query."""
        if self.method == "POST" and self.view.creates:
            return [OpenApiParameter("Idempotency-Key", str, OpenApiParameter.HEADER)]
        query = self.view.filters or self.view.query
        return [query] if query and self.method == "GET" else []

    def _is_list_view(self, serializer: Any = None) -> bool:
        """Say whether this operation gives a list, as the GET of a paged, filtered one does."""
        return self.view.gives_a_list or (self.method == "GET" and self.view.filters is not None)
