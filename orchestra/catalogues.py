"""Telling orchestra's own translations from the site's, which Django merges into one."""

import gettext
from functools import lru_cache
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.utils import translation

OURS = Path(__file__).parent / "locale"


def is_only_ours(text: str) -> bool:
    """Say whether orchestra's is the only catalogue of the active language to translate a text."""
    language = translation.get_language() or settings.LANGUAGE_CODE
    ours, *others = _catalogues(language, *settings.LOCALE_PATHS)
    return ours.gettext(text) != text and all(other.gettext(text) == text for other in others)


@lru_cache(maxsize=64)
def _catalogues(language: str, *locale_paths: str | Path) -> list[gettext.NullTranslations]:
    """Load orchestra's catalogue, and then those of the site, its apps and Django."""
    of_apps = [
        Path(app.path, "locale") for app in apps.get_app_configs() if app.name != "orchestra"
    ]
    folders = [OURS, *locale_paths, *of_apps, Path(django.__file__).parent / "conf" / "locale"]
    # Django falls back on the site's language for a text that the active language lacks.
    locales = [translation.to_locale(code) for code in (language, settings.LANGUAGE_CODE)]
    return [gettext.translation("django", folder, locales, fallback=True) for folder in folders]
