"""What a person submitted, as values that can be stored."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from typing import Any, Self, cast
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.files import File
from django.core.files.storage import Storage, default_storage
from django.core.files.uploadedfile import UploadedFile
from django.db.models import Model, QuerySet
from django.db.models.fields.files import FieldFile
from django.forms import BaseForm, BaseModelForm, CharField
from django.utils.crypto import get_random_string
from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext

from orchestra.engine.arguments import storable_key
from orchestra.exceptions import InvalidInput
from orchestra.store import django_internals, files
from orchestra.store import uploads as stored_uploads
from orchestra.store.files import Reference


class Uploads:
    """The files of one submission. Storage has no rollback, so a failure deletes them again.

    If the caller's own transaction rolls back later, a sweep finds them by their markers.
    """

    def __init__(self, id: UUID, given: Mapping[str, Any] | None) -> None:
        """`id` names the folder for the files. For a task's files it is the task's id."""
        self._folder = f"{files.FOLDER}/{id}"
        self._saved: list[Reference] = []
        self._markers: list[str] = []
        self.given = as_lists(given or {})
        if not all(isinstance(file, File) for group in self.given.values() for file in group):
            raise InvalidInput("files is a dict of Django files, such as SimpleUploadedFile.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        if kind:
            self._discard()

    def fresh(self) -> MultiValueDict[str, Any]:
        """Return the files for one try at a turn, and delete any that an earlier try stored.

        The returned files are wrappers, so that saving neither moves nor exhausts the originals.
        """
        self._discard()
        return MultiValueDict({name: [*map(_rewound, group)] for name, group in self.given.items()})

    def keep(self) -> None:
        """Make the stored files permanent. This is called once the transaction has committed."""
        self._saved.clear()
        self._delete_markers()

    def save(self, file: File[Any]) -> str:
        """Store a file in this submission's folder, and return its name in the storage."""
        name = default_storage.generate_filename(f"{self._folder}/{file.name}")
        # Some storages would overwrite a namesake. In a folder of its own, the file keeps its name.
        if {"name": name} in self._saved or default_storage.exists(name):
            own_folder = f"{self._folder}/{secrets.token_hex(4)}"
            name = default_storage.generate_filename(f"{own_folder}/{file.name}")
        name = default_storage.save(name, file)
        self._track({"name": name})
        return name

    def record(self, using: str, root_id: UUID) -> None:
        """Note, in the submission's transaction, which family the files belong to."""
        names = [file["name"] for file in self._saved if "field" not in file]
        stored_uploads.record(using, root_id, names)

    @contextmanager
    def noting_files(self, *forms: BaseModelForm[Any]) -> Iterator[None]:
        """Note the files that the block stores when it saves these forms' objects."""
        new = [
            (form.instance, name, file)
            for form in forms
            for name, file in self.files_of(form).items()
            if not django_internals.is_in_storage(file)
        ]
        # A failed submission deletes its files, so none of them may have replaced an existing file.
        for _, _, file in new:
            file.storage = cast(Storage, _NeverOverwriting(file.storage))
        try:
            yield
        finally:
            for instance, name, file in new:
                file.storage = file.field.storage
                if (saved := getattr(instance, name)) and django_internals.is_in_storage(saved):
                    self._track({"name": saved.name, "field": f"{instance._meta.label}.{name}"})

    def files_of(self, form: BaseModelForm[Any]) -> dict[str, FieldFile]:
        """Return the uploaded files that a model form has assigned to its object, by field name."""
        uploaded = [name for name in form.fields if form.add_prefix(name) in self.given]
        assigned = {name: getattr(form.instance, name, None) for name in uploaded}
        return {name: file for name, file in assigned.items() if isinstance(file, FieldFile)}

    def _track(self, file: Reference) -> None:
        """Remember and mark a stored file, so that it is deleted if its transaction fails."""
        self._saved.append(file)
        self._markers.append(files.mark_pending(file))

    def _discard(self) -> None:
        """Delete the files that this submission has stored, and their markers."""
        while self._saved:
            files.remove(self._saved.pop())
        self._delete_markers()

    def _delete_markers(self) -> None:
        while self._markers:
            files.unmark(self._markers.pop())


class _NeverOverwriting:
    """Wraps a model field's storage, and adds a random suffix to a name that it might overwrite.

    Checking that the name is free would not do, as two uploads can check at the same moment.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    def save(self, name: str, content: Any, max_length: int | None = None) -> str:
        if django_internals.may_overwrite(self._storage):
            path = PurePosixPath(name)
            ending = f"_{get_random_string(7)}{path.suffix}"
            excess = len(str(path.with_name(path.stem + ending))) - max_length if max_length else 0
            name = str(path.with_name(path.stem[: -excess if excess > 0 else None] + ending))
        return self._storage.save(name, content, max_length=max_length)


def _rewound(file: File[Any]) -> UploadedFile:
    """Seek to a file's start, and wrap the file as a new upload with a name that can be stored."""
    file.seek(0)
    content_type = getattr(file, "content_type", None)
    return UploadedFile(file.file, _storable_name(str(file.name)), content_type, file.size)


def _storable_name(name: str) -> str:
    """Shorten a file's name to fit a file system, and replace a name that storage would empty."""
    path = PurePosixPath(name)
    stem = path.stem.encode()[:200].decode(errors="ignore")
    return (stem if any(map(str.isalnum, name)) else "file") + path.suffix[:12]


def refuse_typed_files(form: BaseForm) -> None:
    """Refuse free text for a file field of a model, as it could name any file in the storage.

    A form that has a `clean_` method for the field has checked the name itself.
    """
    if not isinstance(form, BaseModelForm):
        return
    for name in form.changed_data:
        is_free_text = type(form.fields[name]) is CharField and not hasattr(form, f"clean_{name}")
        if is_free_text and (text := form.cleaned_data.get(name)):
            file = getattr(form.instance, name, None)
            if isinstance(file, FieldFile) and file.name == text:
                message = gettext("Upload a file. Its name alone is not enough.")
                raise ValidationError({form.add_prefix(name): message})


def as_lists(given: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return a dict or a `MultiValueDict` as a plain dict with a list for each key."""
    if isinstance(given, MultiValueDict):
        return dict(given.lists())
    return {name: value if isinstance(value, list) else [value] for name, value in given.items()}


def storable(value: Any, uploads: Uploads) -> Any:
    """Convert cleaned data for variables: an object to its key, and a file to its stored name."""
    if isinstance(value, dict):
        return {name: storable(item, uploads) for name, item in value.items()}
    if isinstance(value, list | tuple | set | QuerySet):
        return [storable(item, uploads) for item in value]
    if isinstance(value, FieldFile):
        return value.name or None
    if isinstance(value, File):
        return uploads.save(value)
    if isinstance(value, Model):
        return value.pk if isinstance(value.pk, date | Decimal | None) else storable_key(value.pk)
    if isinstance(value, Enum):
        return value.value
    return value.isoformat() if isinstance(value, time) else value
