"""Confining what a request can see to its tenant."""

from copy import copy
from typing import Any, TypeVar

from django.db.models import QuerySet
from django.http import HttpRequest

from orchestra import conf

ALL = "__all__"

Rows = TypeVar("Rows", bound=QuerySet[Any, Any])


def site_has_tenants() -> bool:
    return bool(conf.get("TENANT_RESOLVER") or conf.get("TENANT_USERS"))


def tenant_of(request: HttpRequest) -> str | None:
    """Give the request's tenant, `ALL`, or None if it has none and may see nothing."""
    if (resolver := conf.function("TENANT_RESOLVER")) is None:
        return ALL
    tenant = resolver(request)
    return None if tenant is None else str(tenant)


def sole_tenant(request: HttpRequest) -> str | None:
    """Return the one tenant that the request is confined to.

    Return None both if the request may see every tenant and if it may see nothing.
    """
    tenant = tenant_of(request)
    return None if tenant == ALL else tenant


def shares_tenant(request: HttpRequest, user: Any) -> bool:
    """Say whether another user, making the same request, would see the request's tenant."""
    theirs = copy(getattr(request, "_request", request))  # Past the REST framework's wrapper.
    theirs.user = user
    tenant = tenant_of(request)
    return tenant == ALL or tenant_of(theirs) in (tenant, ALL)


def confine(rows: Rows, request: HttpRequest) -> Rows:
    """Keep the rows of the request's tenant. A model has either `tenant` or `instance`."""
    if (tenant := tenant_of(request)) == ALL:
        return rows
    path = "tenant" if hasattr(rows.model, "tenant") else "instance__tenant"
    return rows.none() if tenant is None else rows.filter(**{path: tenant})
