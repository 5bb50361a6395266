"""Which admin theme the site has, and the base class that the theme's templates need."""

from typing import TYPE_CHECKING

from django.apps import apps
from django.contrib import admin
from django.utils.module_loading import import_string

THEMES = ("unfold", "jazzmin")


def theme() -> str:
    """Name the theme whose templates replace the admin's, or return "" for the stock admin."""
    for app in apps.get_app_configs():
        if app.name in THEMES:
            return app.name
        if app.name == "django.contrib.admin":  # The templates of a later app are never found.
            break
    return ""


if TYPE_CHECKING or theme() != "unfold":
    ThemedAdmin = admin.ModelAdmin
else:
    # With Django's class, unfold never shows the button that runs a bulk action.
    ThemedAdmin = import_string("unfold.admin.ModelAdmin")
