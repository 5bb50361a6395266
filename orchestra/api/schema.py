from importlib.metadata import version
from typing import Any

from django.urls import get_resolver
from drf_spectacular.generators import SchemaGenerator
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra.api.base import Route


class Schema(Route):
    """The OpenAPI document of these routes, and of none of the site's own."""

    schema: Any = None

    def get(self, request: Request) -> Response:
        patterns = get_resolver("orchestra.api.urls").url_patterns
        generator: Any = SchemaGenerator
        document = generator(patterns=patterns).get_schema(request=None, public=True)
        document["info"] = {"title": "orchestra", "version": version("django-orchestra")}
        document["servers"] = [{"url": request.path.removesuffix("/schema/")}]
        return Response(document)
