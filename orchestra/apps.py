from contextlib import suppress
from importlib import import_module

from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

from orchestra import conf


class OrchestraConfig(AppConfig):
    name = "orchestra"
    verbose_name = _("Workflows")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from orchestra.checks import CHECKS
        from orchestra.store import versions

        for check in CHECKS:
            checks.register(check, "orchestra")
        post_migrate.connect(versions.forget, sender=self)
        autodiscover_modules("workflows")
        with suppress(AttributeError, ImportError):  # The system check explains either.
            if conf.get("WAKE") == "celery":
                import_module("orchestra.tasks")
