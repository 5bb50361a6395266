"""Describing a route in OpenAPI, from what it declares."""

from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter

from orchestra.api.errors import Refusal


class RouteSchema(AutoSchema):
    def get_operation_id(self) -> str:
        return f"orchestra_{self.method.lower()}_{type(self.view).__name__.lower()}"

    def get_request_serializer(self) -> Any:
        return self.view.takes

    def get_response_serializers(self) -> Any:
        serializer = self.view.serializer_class(many=self._lists() or self.view.gives_a_list)
        if self.view.gives_a_file:
            return {(200, "application/octet-stream"): OpenApiTypes.BINARY, 404: Refusal}
        refusals = dict.fromkeys([400, 401, 403, 404, 409], Refusal)
        if self.view.gives_nothing:
            return {204: None, **refusals}
        success = 201 if self.method == "POST" and self.view.creates else 200
        return {success: serializer, **refusals}

    def get_override_parameters(self) -> Any:
        if self.method == "POST" and self.view.creates:
            return [OpenApiParameter("Idempotency-Key", str, OpenApiParameter.HEADER)]
        query = self.view.filters or self.view.query
        return [query] if query and self.method == "GET" else []

    def _is_list_view(self, serializer: Any = None) -> bool:
        return self._lists()

    def _lists(self) -> bool:
        return self.method == "GET" and self.view.filters is not None
