"""Checks on the site around the engine: its databases, its users and its backends."""

from collections.abc import Iterator
from typing import Any

from django.apps import AppConfig, apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.contenttypes.models import ContentType
from django.core import checks
from django.core.checks import CheckMessage, Error
from django.db import router

from orchestra.core.graph.specs import TaskSpec
from orchestra.definition.catalogue import catalogue
from orchestra.models import eligibility, permissions
from orchestra.store.database import alias
from orchestra.store.sql import servers, vendors


def check_database(databases: list[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    """Check the routing of models, and the database server's version and settings.

    Django lets a check query only the `databases` that `migrate` or `check --database` passes.
    """
    using = alias()
    messages = [*_check_routing(using), *_check_schemas()]
    for message, hint in servers.shortcomings(using, may_query=using in (databases or ())):
        messages.append(checks.Warning(message, hint, id="orchestra.W008"))
    return messages


def _check_routing(using: str) -> Iterator[CheckMessage]:
    """Require the models that our queries join to be in one database."""
    joined = [*apps.get_app_config("orchestra").get_models()]
    joined += [get_user_model(), ContentType]
    if apart := [model._meta.label for model in joined if router.db_for_write(model) != using]:
        message = f"Instances are written to the database {using!r}, but not {', '.join(apart)}."
        hint = "Route orchestra, the user model and contenttypes to one database: they are joined."
        yield Error(message, hint, id="orchestra.E006")


def _check_schemas() -> Iterator[CheckMessage]:
    """Require that django-tenants makes one copy of our tables, and of the users that they name."""
    if _is_in_each_schema(apps.get_app_config("orchestra")):
        message = "orchestra is in TENANT_APPS, but its tables cannot be in each tenant's schema."
        hint = "List it in SHARED_APPS only, and pass tenant= to engine.start and engine.send."
        yield Error(message, hint, id="orchestra.E008")
    elif _is_in_each_schema(users := get_user_model()._meta.app_config):
        message = f"{users.name} is in TENANT_APPS, but tasks name the users of the public schema."
        hint = "List it in SHARED_APPS only, or a tenant's user is taken for another with that key."
        yield checks.Warning(message, hint, id="orchestra.W015")


def _is_in_each_schema(app: AppConfig) -> bool:
    """Say whether the settings of django-tenants list an app for tenants, by name or by class."""
    listed = set(getattr(settings, "TENANT_APPS", ()))
    if getattr(settings, "HAS_MULTI_TYPE_TENANTS", False):
        public = getattr(settings, "PUBLIC_SCHEMA_NAME", "public")
        for kind, options in getattr(settings, "TENANT_TYPES", {}).items():
            listed.update(options.get("APPS", ()) if kind != public else ())
    return bool(listed & {app.name, f"{type(app).__module__}.{type(app).__name__}"})


def check_isolation(databases: list[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    """Require READ COMMITTED, so a turn sees what was committed while it awaited its lock."""
    using = alias()
    level = vendors.isolation_level(using, may_query=using in (databases or ()))
    if level in (None, "read committed"):
        return []
    message = f"The database {using!r} has the isolation level {level!r}."
    return [Error(message, hint="Use READ COMMITTED, Django's default.", id="orchestra.E004")]


def check_middleware(**kwargs: Any) -> list[CheckMessage]:
    """Warn if a form that is sent after its session has lapsed would be dropped without a word."""
    ours = "orchestra.inbox.middleware.LapsedSessionMiddleware"
    requires_login = any(path.endswith("LoginRequiredMiddleware") for path in settings.MIDDLEWARE)
    if not requires_login or ours in settings.MIDDLEWARE:
        return []
    message = "LoginRequiredMiddleware drops an answer that is sent after its session has lapsed."
    hint = f"Add {ours!r} to the end of MIDDLEWARE, or silence this if you do not use the inbox."
    return [checks.Warning(message, hint, id="orchestra.W014")]


def check_people(**kwargs: Any) -> list[CheckMessage]:
    """Warn of tasks and start forms whose people cannot be found.

    That happens if one is offered to groups and the user model has none, or if a task names a
    permission and an authentication backend cannot list the users to whom it grants permissions.
    """
    messages: list[CheckMessage] = []
    asks_for_a_permission = False
    for definition in catalogue.all_in_code():
        name = definition.name
        nodes = () if definition.problems else definition.graph.nodes.values()
        tasks = [node for node in nodes if isinstance(node, TaskSpec)]
        asks_for_a_permission |= any(task.permission for task in tasks)
        by_group = [repr(task.id) for task in tasks if task.groups]
        if definition.requests.starter_groups:
            by_group.append("Its start form")
        if by_group and not eligibility.users_have("groups"):
            message = f"{by_group[0]} is offered to groups, and the user model has none."
            hint = "Give users= a function that lists the people, or add PermissionsMixin."
            messages.append(checks.Warning(message, hint, name, "orchestra.W009"))
    for backend in permissions.backends_that_cannot_list() if asks_for_a_permission else ():
        message = f"Permissions that {type(backend).__name__} grants do not count for tasks."
        hint = "Give it a with_perm method, or silence this if it grants none that a task names."
        messages.append(checks.Warning(message, hint, id="orchestra.W010"))
    return messages
