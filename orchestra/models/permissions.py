"""Who has a permission by an authentication backend other than Django's own."""

from typing import Any

from django.contrib.auth import get_backends
from django.contrib.auth.backends import BaseBackend, ModelBackend
from django.db.models import Q, QuerySet

from orchestra.models.candidate import Candidate


def granted_by_backends(permission: str) -> Q:
    """Match the users whom any backend's `with_perm` lists."""
    match = Q(pk__in=[])
    for backend in _listing_backends():
        users = backend.with_perm(permission)
        if isinstance(users, QuerySet):
            match |= Q(pk__in=users.using(None).order_by().values("pk"))
        else:
            match |= Q(pk__in=[user.pk for user in users])
    return match


def to_ask_backends_about() -> list[str]:
    """List the permissions that open tasks name, or none if no backend has its own `with_perm`.

    Such a backend cannot be asked in SQL for a user's permissions, only for a permission's users.
    So the caller asks it about each of these.
    """
    if not _listing_backends():
        return []
    rows = Candidate.objects.filter(live=True, kind="permission")
    return list(rows.values_list("value", flat=True).distinct())


def backends_that_cannot_list() -> list[Any]:
    """List the backends that grant permissions in their own way, and lack `with_perm`."""
    return [
        backend
        for backend in get_backends()
        if not _has_its_own(backend, "with_perm")
        if any(_has_its_own(backend, name) for name in _GRANTING)
    ]


_GRANTING = ("has_perm", "get_all_permissions", "get_group_permissions", "get_user_permissions")


def _listing_backends() -> list[Any]:
    return [backend for backend in get_backends() if _has_its_own(backend, "with_perm")]


def _has_its_own(backend: Any, method: str) -> bool:
    """Say whether a backend implements a method itself, and does not inherit Django's."""
    djangos = (None, getattr(ModelBackend, method), getattr(BaseBackend, method, None))
    return getattr(type(backend), method, None) not in djangos
