"""Finding users: those of a tenant, those whom a task names, and the rows that name a user."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Permission
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import models
from django.db.models import Q, Value
from django.db.models.functions import Concat

from orchestra import conf
from orchestra.core.kernel.delta import Candidates
from orchestra.core.kernel.host import Person
from orchestra.models import permissions
from orchestra.models.candidate import Candidate
from orchestra.models.fields import AsGiven

MAX_NAMES = 100  # Of groups or permissions. A query that lists many more is slow to plan.


def users_have(field: str) -> bool:
    """Say whether the user model has a field. A custom one may lack `groups` or `is_active`."""
    return any(found.name == field for found in get_user_model()._meta.get_fields())


def confines_to_tenants() -> bool:
    """Say whether the site keeps each tenant's tasks to that tenant's users."""
    return conf.get("TENANT_USERS") is not None


def active_users(tenant: str | None = None) -> models.QuerySet[Any]:
    """List the active users: all of them, or with `TENANT_USERS` those of a tenant."""
    users = get_user_model()._default_manager.all()
    if users_have("is_active"):
        users = users.filter(is_active=True)
    of_tenant = conf.function("TENANT_USERS")
    if tenant is None or of_tenant is None:
        return users
    try:
        return users.filter(pk__in=of_tenant(tenant).order_by().values("pk"))
    except (ObjectDoesNotExist, ValidationError, ValueError):
        return users.none()  # The site knows no such tenant, as when a start gave none.


def was_ever_in(using: str, tenant: str, key: Any) -> bool:
    """Say whether a user, active or not, is in a tenant or has held one of its tasks."""
    if (of_tenant := conf.function("TENANT_USERS")) is None:
        return True
    with suppress(ObjectDoesNotExist, ValidationError, ValueError):
        members = of_tenant(tenant).order_by().values("pk")
        if get_user_model()._base_manager.using(using).filter(pk=key, pk__in=members).exists():
            return True
    # Naming both values of `live` lets the index serve.
    held = Candidate.objects.using(using).filter(
        live__in=[True, False], kind="held", value=str(key)
    )
    return held.filter(task__instance__tenant=tenant).exists()


def tenants_with(user: Any, tenants: Iterable[str], using: str) -> list[str]:
    """Keep the tenants of which the user is an active member."""
    return [one for one in tenants if active_users(one).using(using).filter(pk=user.pk).exists()]


def users_among(candidates: Candidates, tenant: str | None) -> models.QuerySet[Any]:
    """List the tenant's active users whom a task's candidates include."""
    users = active_users(tenant).exclude(pk__in=keys_from(candidates.exclude))
    if candidates.anyone:
        return users
    everyone = get_user_model()._base_manager
    named = Q(pk__in=keys_from(candidates.users))
    if candidates.groups:
        named |= Q(pk__in=members_of(candidates.groups))
    if candidates.permission and users_have("user_permissions"):
        app, _, codename = candidates.permission.partition(".")
        permission = Permission.objects.filter(content_type__app_label=app, codename=codename)
        named |= Q(is_superuser=True)
        for path in ("user_permissions__in", "groups__permissions__in"):
            named |= Q(pk__in=everyone.filter(**{path: permission}).values("pk"))
    if candidates.permission:
        # An authentication backend may grant the permission without any row in those tables.
        named |= permissions.granted_by_backends(candidates.permission)
    return users.filter(named)


def members_of(groups: Collection[str]) -> models.QuerySet[Any, Any]:
    """List the keys of the users, active or not, who are in any of some groups."""
    everyone = get_user_model()._base_manager.order_by()
    members = everyone.filter(groups__name__in=groups) if users_have("groups") else everyone.none()
    return members.values_list("pk", flat=True)


def group_names(using: str, user: Any) -> set[str]:
    if not users_have("groups"):
        return set()
    users = get_user_model()._base_manager.using(using).filter(pk=user.pk)
    return set(users.values_list("groups__name", flat=True)) - {None}


def users_named(using: str, people: Collection[Person]) -> list[Any]:
    """Return the users, active or not, whom `people` name by primary key or by login.

    Text is read as a primary key only if it is nobody's login.
    """
    model = get_user_model()
    users = model._default_manager.using(using)
    field: Any = model._meta.get_field(model.USERNAME_FIELD)
    logins = {}
    for person in people:
        if not person.is_key:
            with suppress(ValidationError):
                logins[person] = field.to_python(person.name)
    found = list(users.filter(**{f"{field.name}__in": logins.values()}))
    taken = {user.get_username() for user in found}
    keys = tuple(person.name for person in people if logins.get(person) not in taken)
    return found + list(users.filter(pk__in=keys_from(keys)))


def login_that_is_anothers_key(
    using: str, people: Collection[Person], found: list[Any]
) -> str | None:
    """Return a login among `people` that is also another user's primary key, or None.

    `found` is what `users_named` returned for `people`. A key that is not a number comes as text,
    and anyone might choose that text as a login in order to get the other user's tasks.
    """
    texts = {person.name for person in people if not person.is_key}
    for user in found:
        login = str(user.get_username())
        if login in texts and type(user.pk) is not int and login != str(user.pk):
            others = type(user)._default_manager.using(using)
            if others.filter(pk__in=keys_from([login])).exists():
                return login
    return None


def names_user(user: Any) -> Q:
    """Match the `Candidate` rows that include this user, by name, group or permission."""
    match = Q(kind="anyone") | Q(kind="users", value=str(user.pk))
    for kind, named in memberships(get_user_model()._base_manager.filter(pk=user.pk)):
        match |= Q(kind=kind, value__in=named.values("orchestra_name"))
    return match | Q(kind="permission") if getattr(user, "is_superuser", False) else match


def is_superuser(id: Any) -> Q:
    """Match everything if the user with this key is a superuser, and else nothing."""
    if not users_have("is_superuser"):
        return Q(pk__in=[])
    return Q(models.Exists(get_user_model()._base_manager.filter(pk=id, is_superuser=True)))


def names_each(ids: Collection[Any], using: str) -> dict[Any, Q]:
    """Map each user's key to a condition on the `Candidate` rows that include that user.

    Groups and permissions are read now, so that an index can serve the condition. The condition is
    right only for the rows of open tasks, and gives a superuser no extra rights.
    """
    matches = {id: Q(kind="anyone") | Q(kind="users", value=str(id)) for id in ids}
    users = get_user_model()._base_manager.using(using).filter(pk__in=ids)
    has_many = False
    for kind, named in memberships(users):
        in_use = Candidate.objects.using(using).filter(live=Value(True), kind=kind).values("value")
        if has_many and not in_use.exists():
            continue  # Reading the permissions of very many groups is slow.
        names = defaultdict(set)
        pairs = named.values_list("pk", "orchestra_name").distinct()
        if len(found := list(pairs[: MAX_NAMES + 1])) > MAX_NAMES:
            # So many names would make the SQL too long. Keep only those that open tasks use.
            has_many = True
            found = list(pairs.filter(orchestra_name__in=in_use))
        for id, name in found:
            names[id].add(name)
        for id in ids:
            matches[id] |= Q(kind=kind, value__in=names[id])
    return matches


def memberships(users: models.QuerySet[Any]) -> Iterator[tuple[str, models.QuerySet[Any]]]:
    """Yield a kind of candidate, and `users` annotated with their groups or permissions.

    Each queryset has one row for each membership, whose name is in `orchestra_name`.
    """
    users = users.order_by()
    if users_have("groups"):
        yield "groups", users.annotate(orchestra_name=AsGiven("groups__name"))
    if users_have("user_permissions"):
        for path in ("user_permissions", "groups__permissions"):
            name = Concat(f"{path}__content_type__app_label", Value("."), f"{path}__codename")
            yield "permission", users.annotate(orchestra_name=AsGiven(name))
    for permission in permissions.to_ask_backends_about():
        holders = users.filter(permissions.granted_by_backends(permission))
        yield "permission", holders.annotate(orchestra_name=Value(permission))


def key_from(text: str) -> Any:
    """Turn text into a user's primary key, or return None if no user could have that key."""
    field = get_user_model()._meta.pk
    try:
        key = field.to_python(text)
        field.run_validators(key)
    except ValidationError:
        return None
    return key if str(key) == text else None


def keys_from(texts: Iterable[str]) -> list[Any]:
    return [key for key in map(key_from, texts) if key is not None]
