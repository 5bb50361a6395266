"""What keeps a trial from leaving a trace: in a database, in a storage or in a cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import UUID

from django.core.files import File
from django.core.files.storage import InMemoryStorage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import DEFAULT_DB_ALIAS, connections, router, transaction
from django.forms import BaseModelForm
from django.utils.translation import gettext as _

from orchestra import log
from orchestra.core.graph.document import version_of_release
from orchestra.definition.definitions import Definition
from orchestra.designs.building import assemble
from orchestra.designs.setting import Setting
from orchestra.designs.source import releases
from orchestra.engine.forms.uploads import Uploads
from orchestra.engine.trials.script import Posted
from orchestra.exceptions import InvalidInput
from orchestra.models import presentation
from orchestra.models.fields import new_id
from orchestra.models.version import nodes_of
from orchestra.store import django_internals, files, locks, trials
from orchestra.store.database import alias, transient_error

# Every file in a trial has this content. It is an image, which an image field accepts too.
_CONTENT = b"P1 1 1 0\n"


class Sandbox(ExitStack):
    """Within this block no model signal is sent, and at its end everything is rolled back.

    The rollback also drops the commit hooks.
    """

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.using = alias()
        self._databases = {self.using}
        # A commit hook that names no database waits for the default one, if the site has one.
        if connections[DEFAULT_DB_ALIAS].settings_dict["ENGINE"] != "django.db.backends.dummy":
            self._databases.add(DEFAULT_DB_ALIAS)
        if model := setting.toolbox._facts.model:
            self._databases.add(router.db_for_write(model))

    def open(self) -> None:
        self.callback(presentation.forget)
        self.callback(nodes_of.cache_clear)
        self.enter_context(log.hiding())
        self.enter_context(django_internals.muting_model_signals())
        self.enter_context(self.savepoint())
        for using in self._databases:
            self.callback(transaction.set_rollback, True, using)
        locks.begin(self.using)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Do what `atomic` does, in each database that a trial may write."""
        with ExitStack() as blocks:
            for using in sorted(self._databases):
                blocks.enter_context(transaction.atomic(using=using))
            yield

    def define(self, setting: Setting) -> Definition:
        """Make a blueprint a release that only this trial knows of."""
        assembly = assemble(setting.name, setting.blueprint, setting.toolbox)
        definition = assembly.definition(setting.tenant, version_of_release(new_id()))
        trials.add_version(self.using, definition)
        self.enter_context(releases.lending(definition))
        return definition


class PretendUploads(Uploads):
    """The files of an answer in a trial, which have only their names and reach no storage."""

    def __init__(self, names: Posted) -> None:
        given = {
            field: [SimpleUploadedFile(name, _CONTENT) for name in own]
            for field, own in names.items()
        }
        super().__init__(new_id(), given)

    def save(self, file: File[Any]) -> str:
        return f"{files.FOLDER}/trial/{file.name}"

    def record(self, using: str, root_id: UUID) -> None:
        pass

    @contextmanager
    def noting_files(self, *forms: BaseModelForm[Any]) -> Iterator[None]:
        """Have the block, which saves these forms' objects, store their files in memory."""
        for form in forms:
            for file in self.files_of(form).values():
                file.storage = InMemoryStorage()
        try:
            yield
        except Exception as error:
            if transient_error(error):
                raise
            # The site may rely on a signal's receiver, which a trial does not run.
            message = _("The site could not save this form in a trial (%s). Pick a real one.")
            raise InvalidInput(message % type(error).__name__) from error
