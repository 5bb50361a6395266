"""Whom a design may name, and who that is for one instance."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import QuerySet

from orchestra.definition.context import Context
from orchestra.definition.toolbox import Toolbox
from orchestra.designs import keys
from orchestra.designs.blueprint import People
from orchestra.designs.values import value_of
from orchestra.models import eligibility
from orchestra.store.database import alias
from orchestra.tenancy import site_has_tenants


def can_list_members() -> bool:
    """Say whether it is known who is in a tenant. With only a `TENANT_RESOLVER`, it is not."""
    return eligibility.confines_to_tenants() or not site_has_tenants()


def users_of(tenant: str) -> QuerySet[Any]:
    """List those who are known to be a tenant's active users."""
    users = eligibility.active_users(tenant).using(alias())
    return users if can_list_members() else users.none()


def members_of(groups: Collection[str], tenant: str) -> QuerySet[Any]:
    return users_of(tenant).filter(pk__in=eligibility.members_of(groups))


@dataclass
class Directory:
    """The users and groups that one design may name."""

    toolbox: Toolbox
    tenant: str

    @property
    def serves_all_tenants(self) -> bool:
        return site_has_tenants() and not self.tenant

    @property
    def users(self) -> QuerySet[Any]:
        """A shared design names no user, since every tenant can run it and read it."""
        users = users_of(self.tenant)
        return users.none() if self.serves_all_tenants else users

    @cached_property
    def groups(self) -> list[str]:
        offered = self.toolbox._groups
        if offered is not None:
            return sorted(map(str, offered(self.tenant) if callable(offered) else offered))
        if site_has_tenants() or not eligibility.users_have("groups"):
            return []
        group: Any = get_user_model()._meta.get_field("groups").related_model
        return sorted(group._default_manager.using(alias()).values_list("name", flat=True))

    def may_name(self, user: Any) -> bool:
        """Say whether a draft may name a user, who may have left. Publishing asks for more."""
        if not site_has_tenants():
            return True
        is_a_tenants = bool(self.tenant) and eligibility.confines_to_tenants()
        return is_a_tenants and eligibility.was_ever_in(alias(), self.tenant, user.pk)

    def users_by_key(self, wanted: Iterable[str]) -> dict[str, Any]:
        """Return those of some users whom the design may name, by their keys as text."""
        if not (found := eligibility.keys_from(wanted)):
            return {}
        return {str(user.pk): user for user in self.users.filter(pk__in=found)}


class NobodyFound(LookupError):
    """A part of those whom an approval must ask is missing."""


@dataclass(frozen=True)
class Finder:
    """As a function of `ctx`, gives the users whom a design names, apart from groups' members."""

    people: People
    toolbox: Toolbox
    group_fields: frozenset[str] = frozenset()  # The fields that hold a group, and not a person.

    def __call__(self, ctx: Context[Any]) -> list[Any]:
        """Return the users' primary keys."""
        found = [key for name in self.people.functions for key in self.of_function(ctx, name)]
        found += self.people.users
        if self.people.requester:
            found.append(ctx.instance.started_by_id)
        found += [key for key, is_ours in self.in_fields(ctx).items() if is_ours]
        for node in self.people.answerers:
            found += ctx.variables.get(keys.ANSWERED_BY, {}).get(node, ())
        return eligibility.keys_from(dict.fromkeys(str(key) for key in found if key is not None))

    def in_fields(self, ctx: Context[Any]) -> dict[Any, bool]:
        """Return the users in the fields, each with whether the tenant knows that user.

        A variable may come from a message or the API, which no form has checked.
        """
        found = (key for named in self.by_field(ctx) for key in named)
        return {key: eligibility.was_ever_in(alias(), ctx.instance.tenant, key) for key in found}

    def by_field(self, ctx: Context[Any]) -> list[list[Any]]:
        """Return the keys of the users in each field that holds people."""
        paths = (path for path in self.people.fields if path not in self.group_fields)
        return [_keys_in(value_of(ctx, path)) for path in paths]

    def groups(self, ctx: Context[Any]) -> list[str]:
        """Return the names of the groups, with those that a table has chosen."""
        chosen = (value_of(ctx, path) for path in self.people.fields if path in self.group_fields)
        return list(dict.fromkeys([*self.people.groups, *map(str, filter(None, chosen))]))

    def of_function(self, ctx: Context[Any], name: str) -> list[Any]:
        return _keys_in(self.toolbox._people[name].function(ctx))


@dataclass(frozen=True)
class Recipients:
    """As a function of `ctx`, gives everyone whom a notice names, with the members of groups."""

    named: Finder

    def __call__(self, ctx: Context[Any]) -> list[Any]:
        tenant = ctx.instance.tenant
        members = members_of(self.named.groups(ctx), tenant)
        named = get_user_model()._base_manager.using(alias()).filter(pk__in=self.named(ctx))
        return [*named, *members]


@dataclass(frozen=True)
class Approvers:
    """As a function of `ctx`, gives each person who has a vote in an approval.

    A group or a function that gives nobody is an error, or the others would decide without it.
    """

    named: Finder
    excluded: Finder

    def __call__(self, ctx: Context[Any]) -> list[Any]:
        requester = ctx.instance.started_by_id
        barred = {*self.excluded(ctx), requester}
        people = self.named.people
        if not all(self.named.in_fields(ctx).values()):
            raise NobodyFound("A field names an approver who is not in this tenant.")
        if [requester] in self.named.by_field(ctx):
            raise NobodyFound("A field names only the requester, who has no vote.")
        found = replace(self.named, people=people.changed(functions=()))(ctx)
        sources = [(name, self.named.of_function(ctx, name)) for name in people.functions]
        for group in self.named.groups(ctx):
            members = members_of([group], ctx.instance.tenant).order_by("pk")
            sources.append((group, list(members.values_list("pk", flat=True))))
        for name, given in sources:
            if not (usable := [key for key in given if key not in barred]):
                raise NobodyFound(f"{name!r} gives nobody who may approve this request.")
            found += usable
        return [key for key in dict.fromkeys(found) if key not in barred]


def _keys_in(value: Any) -> list[Any]:
    """Read a user, a key, or several of either, as primary keys."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    given = [getattr(one, "pk", one) for one in (value if is_several else [value])]
    texts = [str(key) for key in given if key not in (None, "")]
    if len(found := eligibility.keys_from(texts)) < len(texts):
        raise NobodyFound("A value that should name a person is not the key of a user.")
    return found
