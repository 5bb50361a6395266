"""Files in storage, which has no transactions.

A file is stored before the transaction that refers to it commits. Until then a small marker in the
default storage names the file. A marker that is still there a day later shows that the transaction
may have rolled back, or its process died. The file is then deleted, unless a row refers to it.
"""

import json
import re
import secrets
from contextlib import suppress
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Any, NotRequired, TypedDict

from django.apps import apps
from django.core.files.base import ContentFile
from django.core.files.storage import Storage, default_storage
from django.db import router
from django.utils import timezone

from orchestra import log
from orchestra.models.upload import Upload

FOLDER = "orchestra"
MARKERS = f"{FOLDER}/pending"
LONGEST_TRANSACTION = timedelta(days=1)

_MARKER = re.compile(r"(?P<time>\d+)-\w+\.json")


class Reference(TypedDict):
    """A file in the default storage, or in that of a model's field."""

    name: str
    field: NotRequired[str]  # Such as "expenses.Expense.receipt".


def storage_of(file: Reference) -> Storage:
    """Return the storage that has a file. Raise `LookupError` if its model field has gone."""
    return _field_of(file).storage if "field" in file else default_storage


def _field_of(file: Reference) -> Any:
    """Return the model field that a reference names, as in "expenses.Expense.receipt"."""
    model, _, name = file["field"].rpartition(".")
    return {field.name: field for field in apps.get_model(model)._meta.fields}[name]


def remove(file: Reference) -> None:
    """Delete a file, with the folders that the engine made for it alone."""
    storage = storage_of(file)
    storage.delete(file["name"])
    if "field" not in file:
        for folder in PurePosixPath(file["name"]).parents:
            if FOLDER in map(str, folder.parents):
                _delete_if_empty(str(folder))


def _delete_if_empty(folder: str) -> None:
    # Only a file system has folders. Another process may be filling or deleting this one.
    with suppress(NotImplementedError, OSError):
        default_storage.path(folder)
        if not any(default_storage.listdir(folder)):
            default_storage.delete(folder)


def mark_pending(file: Reference) -> str:
    """Store a marker for a file whose transaction is still open, and return the marker's name."""
    name = f"{MARKERS}/{int(timezone.now().timestamp())}-{secrets.token_hex(16)}.json"
    content = json.dumps(file).encode()
    with suppress(FileNotFoundError):  # A sweep may delete the empty folder at this very moment.
        return default_storage.save(name, ContentFile(content))
    return default_storage.save(name, ContentFile(content))


def unmark(marker: str) -> None:
    default_storage.delete(marker)


def delete_uncommitted(using: str) -> None:
    """Delete the files whose transactions never committed. A failure is tried again next time."""
    try:
        _, names = default_storage.listdir(MARKERS)
    except (FileNotFoundError, NotImplementedError):  # No marker, or the storage cannot list.
        return
    except Exception:
        if Upload.objects.using(using).exists():  # Otherwise the site may have no use for storage.
            log.failure("sweep_failed", f"retention could not list {MARKERS} in the storage")
        return
    before = (timezone.now() - LONGEST_TRANSACTION).timestamp()
    for name in names:
        if (marker := _MARKER.fullmatch(name)) and int(marker["time"]) < before:
            try:
                _resolve_marker(using, f"{MARKERS}/{name}")
            except Exception:
                log.failure("sweep_failed", f"retention could not deal with {MARKERS}/{name}")
    _delete_if_empty(MARKERS)


def _resolve_marker(using: str, marker: str) -> None:
    """Delete an old marker, and also its file unless a row refers to the file."""
    # The marker may be gone or cut short, or name a field that has since been removed.
    with suppress(FileNotFoundError, json.JSONDecodeError, LookupError):
        with default_storage.open(marker) as content:
            file: Reference = json.load(content)
        if not _is_referred_to(using, file):
            remove(file)
    unmark(marker)


def _is_referred_to(using: str, file: Reference) -> bool:
    """Say whether a row names the file: an `Upload`, or a row of the file's own model."""
    if "field" not in file:
        return Upload.objects.using(using).filter(name=file["name"]).exists()
    field = _field_of(file)
    rows = field.model._base_manager.using(router.db_for_write(field.model))
    return bool(rows.filter(**{field.name: file["name"]}).exists())
