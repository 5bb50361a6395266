"""The workflows whose start forms a user may send."""

from typing import Any

from orchestra import tenancy
from orchestra.definition.definitions import Definition
from orchestra.engine.verbs import requests


def offered(request: Any) -> dict[str, Definition]:
    """Give the workflows that the request's user may start, by name."""
    if tenancy.tenant_of(request) is None:
        return {}
    startable = requests.startable_by(request.user, tenant_for(request))
    return {flow.name: flow for flow in sorted(startable, key=lambda flow: str(flow.label))}


def tenant_for(request: Any) -> str:
    """Return the tenant in which this user's new requests start, or "" for none."""
    return tenancy.sole_tenant(request) or ""
