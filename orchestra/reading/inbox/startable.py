"""The workflows whose start forms a user may send."""

from typing import Any

from orchestra import tenancy
from orchestra.definition.definitions import Definition
from orchestra.engine.verbs import requests


def offered(request: Any) -> dict[str, Definition]:
    """Give the workflows that the request's user may start, by name."""
    if tenancy.tenant_of(request) is None:
        return {}
    found = requests.startable_by(request.user, tenant_for(request))
    return {one.name: one for one in sorted(found, key=lambda one: str(one.label))}


def tenant_for(request: Any) -> str:
    return tenancy.sole_tenant(request) or ""
