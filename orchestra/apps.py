from contextlib import suppress
from importlib import import_module

import django
from django.apps import AppConfig
from django.core import checks
from django.core.signals import setting_changed
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, post_save
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

from orchestra import conf
from orchestra.core.values import masking


class OrchestraConfig(AppConfig):
    name = "orchestra"
    verbose_name = _("Workflows")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        """Register the checks and signal receivers, and import each app's `workflows` module."""
        from orchestra.checks import CHECKS
        from orchestra.definition.catalogue import catalogue
        from orchestra.designs import source
        from orchestra.engine.facts import revisions
        from orchestra.engine.verbs import changes
        from orchestra.models import Task
        from orchestra.reading import notices
        from orchestra.store import polls, versions, xml_dumps
        from orchestra.store.sql import vendors

        catalogue.designs = source.releases
        post_migrate.connect(source.releases.forget, sender=self)
        for check in CHECKS:
            checks.register(check, "orchestra")
        post_migrate.connect(versions.forget, sender=self)
        post_migrate.connect(polls.forget, sender=self)
        post_save.connect(changes.after_saving)
        Task._revision_of = staticmethod(revisions.of_stored_task)
        connection_created.connect(vendors.make_room_for_sorting)
        notices.subscribe()
        xml_dumps.register()
        _use_mask()
        setting_changed.connect(_use_mask)
        # Whatever `TASKS` says now, tasks that were enqueued earlier must still be run.
        if django.VERSION >= (6, 0):
            import_module("orchestra.backends.running").add_to_the_catalogue()
        autodiscover_modules("workflows")
        with suppress(AttributeError, ImportError):  # The system check explains either.
            if conf.get("WAKE") == "celery":
                import_module("orchestra.tasks")


def _use_mask(**signal: object) -> None:
    """Hand the `MASK` setting to the masking code, which cannot read Django's settings.

    A bad setting is ignored here, since the system check reports it.
    """
    masking.use_pattern(None)
    with suppress(AttributeError):
        if conf.OPTIONS["MASK"].accepts(pattern := conf.get("MASK")):
            masking.use_pattern(pattern)
