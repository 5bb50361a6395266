"""Checks on the `ORCHESTRA` setting."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error
from django.utils.module_loading import import_string

from orchestra import conf
from orchestra.checks.seals import check_audit_keys
from orchestra.core.values.mistakes import Mistake, show, suggest
from orchestra.definition.catalogue import catalogue
from orchestra.store.database import alias
from orchestra.store.retention import read_policy
from orchestra.store.sql import vendors


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    given = getattr(settings, "ORCHESTRA", {})
    if not isinstance(given, dict):
        return [Error("ORCHESTRA is not a dict.", hint="Write {'LEASE': 60}.", id="orchestra.E001")]
    errors: list[CheckMessage] = []
    for key, value in given.items():
        if key not in conf.OPTIONS:
            hint = suggest(str(key).upper(), conf.OPTIONS)
            errors.append(Error(f"ORCHESTRA has no key {key!r}.", hint=hint, id="orchestra.E001"))
        elif not conf.OPTIONS[key].accepts(value):
            message = f"ORCHESTRA[{key!r}] is {show(value)}."
            hint = conf.OPTIONS[key].expects
            errors.append(Error(message, hint=f"Give {hint}.", id="orchestra.E002"))
    # These checks read the values, and so rely on each value having the right type.
    if not errors:
        errors.extend([*_check_extras(), *_check_values(), *_check_tenants(), *_check_notices()])
        errors.extend(check_audit_keys())
    if not settings.USE_TZ:
        message = "Timers need times that are aware of their zone."
        errors.append(Error(message, hint="Set USE_TZ = True.", id="orchestra.E003"))
    return errors


def _check_values() -> Iterator[CheckMessage]:
    """Check the settings whose validity depends on other settings, imports or the workflows."""
    if conf.get("EMAIL") and not conf.get("SITE_URL"):
        hint = "Set it to where the site is served, as in 'https://example.com'."
        yield Error("ORCHESTRA['EMAIL'] needs a SITE_URL.", hint, id="orchestra.E002")
    for path in conf.get("STEP_WRAPPERS"):
        try:
            import_string(path)
        except ImportError as error:
            yield Error(
                f"ORCHESTRA['STEP_WRAPPERS']: {error}", "Fix its path.", id="orchestra.E002"
            )
    try:
        # `filter` drops the key of the default ages, which is not a workflow's name.
        named = filter(None, read_policy(conf.get("RETENTION")))
        for name in (name for name in named if not catalogue.in_code(name)):
            message = f"ORCHESTRA['RETENTION'] names {name!r}, which is not defined in code."
            hint = f"{suggest(name, catalogue.names_in_code())} For a design, silence this check."
            yield checks.Warning(message, hint, id="orchestra.W006")
    except Mistake as mistake:
        yield Error(f"ORCHESTRA['RETENTION']: {mistake}.", mistake.hint, id="orchestra.E002")


def _check_tenants() -> Iterator[CheckMessage]:
    """Check that the tenant settings can be imported, and warn of a resolver with no users."""
    for name in ("TENANT_RESOLVER", "TENANT_USERS"):
        try:
            conf.function(name)
        except ImportError as error:
            yield Error(f"ORCHESTRA[{name!r}]: {error}", "Fix its path.", id="orchestra.E002")
    if conf.get("TENANT_RESOLVER") and not conf.get("TENANT_USERS"):
        message = "With no TENANT_USERS, a task can be offered only to users of another tenant."
        hint = "Set ORCHESTRA['TENANT_USERS'] to a function from a tenant to its users' queryset."
        yield checks.Warning(message, hint, id="orchestra.W007")


def _check_notices() -> Iterator[CheckMessage]:
    """Check that the notifiers and `USER_LOCALE` are functions, and that operators can be told."""
    paths = [("NOTIFIERS", path) for path in conf.get("NOTIFIERS")]
    if isinstance(locale := conf.get("USER_LOCALE"), str):
        paths.append(("USER_LOCALE", locale))
    for name, path in paths:
        try:
            problem = None if callable(import_string(path)) else f"{path!r} is not a function."
        except ImportError as error:
            problem = str(error)
        if problem:
            yield Error(f"ORCHESTRA[{name!r}]: {problem}", "Fix its path.", id="orchestra.E002")
    if conf.get("OPERATORS") and not conf.notifiers():
        hint = "Set EMAIL or NOTIFIERS too."
        yield Error("ORCHESTRA['OPERATORS'] needs a notifier.", hint, id="orchestra.E002")


def _check_extras() -> Iterator[CheckMessage]:
    """Check that the packages and the backends which `WAKE` and `REDIS_CACHE` need are there."""
    if conf.get("WAKE") == "celery" and not find_spec("celery"):
        yield Error("Celery is not installed.", "Install the 'celery' extra.", id="orchestra.E005")
    if conf.get("WAKE") == "postgres" and not (
        vendors.can_notify(alias()) and find_spec("psycopg")
    ):
        message = "WAKE='postgres' needs PostgreSQL, with psycopg 3."
        yield Error(message, "Choose 'redis', or leave it out to poll.", id="orchestra.E005")
    # With `WAKE="redis"` and no `REDIS_CACHE`, the default cache is the one that is used.
    if cache := conf.get("REDIS_CACHE") or (conf.get("WAKE") == "redis" and "default"):
        backend = settings.CACHES[cache]["BACKEND"]
        if backend.startswith("django.core.") or not find_spec("django_redis"):
            hint = "Install the 'redis' extra, and name a django-redis cache in REDIS_CACHE."
            yield Error(f"The cache {cache!r} is not django-redis.", hint, id="orchestra.E005")
