"""Wording things for one user, whoever's request or turn is being served."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.utils import timezone, translation

from orchestra import conf, log, words


@contextmanager
def speaking_to(user: Any) -> Iterator[None]:
    """Within the block, use a user's language and time zone, and name that zone in times."""
    language, zone = _locale_of(user)
    with translation.override(language), timezone.override(zone), words.naming_zones():
        yield


def _locale_of(user: Any) -> tuple[str, tzinfo]:
    """Return what `USER_LOCALE` gives for a user, with the site's own for whatever it lacks."""
    language = zone = None
    try:
        if locale_of := conf.function("USER_LOCALE"):
            language, given = locale_of(user) or (None, None)
            zone = given if isinstance(given, tzinfo) or not given else ZoneInfo(given)
    except Exception:  # A notice in the site's language is better than none.
        log.failure("locale_failed", f"USER_LOCALE for the user with the key {user.pk}")
    return language or settings.LANGUAGE_CODE, zone or timezone.get_default_timezone()
