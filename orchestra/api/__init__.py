"""A REST API. It needs the `api` extra; add `include("orchestra.api.urls")`."""

__all__: list[str] = []
