"""Choosing a colleague: to hand a task to, or as a stand-in."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.core.exceptions import FieldError, ValidationError
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from orchestra import conf, tenancy
from orchestra.models import Task, eligibility
from orchestra.store import staffing
from orchestra.store.database import alias
from orchestra.words import name_of

MAX_SUGGESTED = 500


def find(request: Any, name: str) -> Any:
    """Find an active user of the request's tenant by login name, or by a unique e-mail address."""
    return _find(_users(request), name, partial(_in_tenant, request))


def find_even_if_gone(request: Any, name: str) -> Any:
    """Do what `find` does, but also find a user who has left.

    That is an inactive user, or one who is no longer in the tenant but still has tasks there.
    """

    def is_known(user: Any) -> bool:
        tasks = tenancy.confine(Task.objects.using(alias()), request)
        return tenancy.shares_tenant(request, user) or bool(staffing.resting_on(user, tasks))

    return _find(get_user_model()._base_manager.using(alias()), name, is_known)


def _find(users: QuerySet[Any], name: str, is_known: Callable[[Any], bool]) -> Any:
    """Find the one of `users` who has this login name or address, or raise `ValidationError`."""
    model = get_user_model()
    for field in (model.USERNAME_FIELD, f"{model.get_email_field_name()}__iexact"):
        try:
            found = list(users.filter(**{field: name})[:2])
        except (FieldError, ValidationError, ValueError):
            # The user model lacks this field, or `name` is no valid value for the field.
            continue
        # A blank `name` would match a user who has no e-mail address.
        if len(found) == 1 and name and is_known(found[0]):
            return found[0]
    raise ValidationError(_("No colleague has that login name or e-mail address."))


def suggestions(request: Any) -> list[tuple[str, str]]:
    """Return (login, name) pairs of the colleagues to suggest in a field.

    A site's users may be strangers to each other. So it lists only the users of the request's
    tenant, or on a site with no tenants, the users who share a group.
    """
    users = _users(request).exclude(pk=request.user.pk)
    if conf.get("TENANT_RESOLVER"):
        # Only `TENANT_USERS` can list a tenant's users, and only for one tenant.
        if not eligibility.confines_to_tenants() or tenancy.sole_tenant(request) is None:
            return []
    elif hasattr(request.user, "groups"):
        users = users.filter(groups__in=request.user.groups.all()).distinct()
    else:
        return []
    suggested = users.order_by(get_user_model().USERNAME_FIELD)[:MAX_SUGGESTED]
    return [(str(user.get_username()), name_of(user)) for user in suggested]


def _users(request: Any) -> QuerySet[Any]:
    """List the active users: with `TENANT_USERS`, only those of the request's tenant.

    A request that has no tenant, and so may see nothing, gets none.
    """
    users = eligibility.active_users(tenancy.sole_tenant(request)).using(alias())
    return users.none() if tenancy.tenant_of(request) is None else users


def _in_tenant(request: Any, user: Any) -> bool:
    """Say whether a user whom `_users` has listed belongs to the request's tenant."""
    # With `TENANT_USERS`, `_users` has kept to the tenant already. Without it, only the resolver
    # can tell the other user's tenant.
    return eligibility.confines_to_tenants() or tenancy.shares_tenant(request, user)


class ColleagueField(forms.CharField):
    """A text field that cleans to a user.

    Its form must set `request` on it, and its page must have a datalist with the id "colleagues".
    """

    request: Any
    widget = forms.TextInput({"list": "colleagues", "autocomplete": "off"})

    def clean(self, value: Any) -> Any:
        name = super().clean(value)
        return find(self.request, name) if name else None


class ColleagueForm(forms.Form):
    def __init__(self, request: Any, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.request = request
        for field in self.fields.values():
            if isinstance(field, ColleagueField):
                field.request = request
