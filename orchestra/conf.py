"""The `ORCHESTRA` setting and its defaults."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.urls import set_script_prefix
from django.utils.module_loading import import_string

MAIL = "EMAIL"  # The name of the notifier that the setting `EMAIL` adds.


@dataclass(frozen=True)
class Option:
    default: Any
    expects: str
    accepts: Callable[[Any], bool]


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= 86_400


def _seconds(default: float) -> Option:
    return Option(default, "a number of seconds above 0 and up to 86400", _is_seconds)


def _is_pattern(value: object) -> bool:
    """Say whether a value suits `MASK`: None, a compiled pattern, or a non-empty valid regex."""
    if not isinstance(value, str):
        return isinstance(value, re.Pattern | None)
    try:
        return bool(re.compile(value).pattern)
    except re.error:
        return False


OPTIONS = {
    "LEASE": _seconds(60),
    "POLL": _seconds(1),
    "LOCK_WAIT": _seconds(5),
    "SHUTDOWN_GRACE": _seconds(25),
    "RETENTION": Option(None, "a dict of ages by status", lambda v: isinstance(v, dict | None)),
    "PURGE_FILES": Option(False, "True or False", lambda v: isinstance(v, bool)),
    "MASK": Option(None, "a regular expression for the names of secrets", _is_pattern),
    # It has a check of its own, since the usual one would print the secrets.
    "AUDIT_KEYS": Option((), "a list of secrets, newest first", lambda v: True),
    "TENANT_RESOLVER": Option(
        None,
        "a function of the request, or its dotted path",
        lambda v: callable(v) or isinstance(v, str | None),
    ),
    "TENANT_USERS": Option(
        None,
        "a function of a tenant, or its dotted path",
        lambda v: callable(v) or isinstance(v, str | None),
    ),
    "STEP_WRAPPERS": Option(
        (),
        "a list of the dotted paths of context managers",
        lambda v: isinstance(v, list | tuple) and all(isinstance(path, str) for path in v),
    ),
    "EMAIL": Option(False, "True or False", lambda v: isinstance(v, bool)),
    "NOTIFIERS": Option(
        (),
        "a list of the dotted paths of functions",
        lambda v: isinstance(v, list | tuple) and all(isinstance(path, str) for path in v),
    ),
    "USER_LOCALE": Option(
        None,
        "a function of a user, or its dotted path",
        lambda v: callable(v) or isinstance(v, str | None),
    ),
    "OPERATORS": Option(None, "the name of a group", lambda v: isinstance(v, str | None)),
    "SITE_URL": Option("", "a URL that starts with http", lambda v: str(v).startswith("http")),
    "WAKE": Option(
        None,
        "None, 'celery', 'redis' or 'postgres'",
        lambda v: v in (None, "celery", "redis", "postgres"),
    ),
    "REDIS_CACHE": Option(None, "an alias in CACHES", lambda v: v in (None, *settings.CACHES)),
}


def get(name: str) -> Any:
    return getattr(settings, "ORCHESTRA", {}).get(name, OPTIONS[name].default)


def duration(name: str) -> timedelta:
    return timedelta(seconds=get(name))


def function(name: str) -> Callable[..., Any] | None:
    """Return a setting that is a function, importing it if the setting is a dotted path."""
    given = get(name)
    found: Callable[..., Any] | None = import_string(given) if isinstance(given, str) else given
    return found


def notifiers() -> list[str]:
    """Name the site's notifiers: the paths in `NOTIFIERS`, and with `EMAIL` our own."""
    return list(dict.fromkeys([*get("NOTIFIERS"), *([MAIL] if get("EMAIL") else [])]))


def use_script_prefix() -> None:
    """Apply `FORCE_SCRIPT_NAME` to this thread's URLs. Django does not, in a worker's threads."""
    if settings.FORCE_SCRIPT_NAME:
        set_script_prefix(settings.FORCE_SCRIPT_NAME)
