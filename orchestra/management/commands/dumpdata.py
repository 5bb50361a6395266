"""Django's `dumpdata`, but it refuses a dump that would give tasks to the wrong people."""

from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.core.management.base import CommandError
from django.core.management.commands import dumpdata
from django.db import connections
from django.db.models import Model

from orchestra.models import Design, Instance
from orchestra.store.locks import subject_model


class Command(dumpdata.Command):
    def handle(self, *labels: str, **options: Any) -> None:
        if options["use_natural_primary_keys"]:
            chosen = _DumpedModels(labels, options["exclude"])
            if renumbered := _renumbered(options["database"], chosen):
                raise CommandError(
                    f"With --natural-primary, {', '.join(renumbered)} would get new keys when they"
                    " are loaded. Workflows name users and subjects by key, so tasks would go to"
                    " the wrong people. Leave out --natural-primary, or add --exclude orchestra."
                )
        super().handle(*labels, **options)


class _DumpedModels:
    """The models that the command's labels and `--exclude` select, for use with `in`."""

    def __init__(self, labels: tuple[str, ...], excluded: list[str]) -> None:
        self._labels = {label.lower() for label in labels}
        self._excluded = {label.lower() for label in excluded}

    def __contains__(self, model: type[Model]) -> bool:
        names = {model._meta.app_label.lower(), model._meta.label_lower}
        return not names & self._excluded and bool(not self._labels or names & self._labels)


def _renumbered(using: str, chosen: _DumpedModels) -> list[str]:
    """List the dumped user and subject models whose rows would get new keys when loaded.

    Those are the models with a natural key. The list is empty if the dump has no workflow data.
    """
    ours = apps.get_app_config("orchestra").get_models()
    if not any(model in chosen for model in ours):
        return []
    instances = Instance.objects.using(using)
    # The app's tables may not have been made in this database.
    tables = connections[using].introspection.table_names()
    if Instance._meta.db_table not in tables:
        return []
    kinds = list(instances.values_list("subject_type", flat=True).distinct())
    named = {get_user_model(), *(subject_model(using, kind) for kind in kinds)} if kinds else set()
    if Design._meta.db_table in tables and Design.objects.using(using).exists():
        named.add(get_user_model())
    return sorted(
        model._meta.label
        for model in named
        if model and model in chosen and hasattr(model, "natural_key")
    )
