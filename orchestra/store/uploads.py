"""The record of the files that the engine has stored, and deleting them after a purge."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any
from uuid import UUID

from django.db.models import TextField
from django.db.models.functions import Cast

from orchestra import conf, log
from orchestra.core.values import Variables
from orchestra.models import Instance, Task
from orchestra.models.upload import Upload
from orchestra.store import files
from orchestra.store.database import CHUNK, chunks, transact, write_alone
from orchestra.store.transitions import StatusTransitions

# Stands for the family of a file that a purge without `PURGE_FILES` has left behind.
LEFT_IN_STORAGE = UUID(int=0)

# The name of an uploaded file. Its folder is the id of a task, a start form or a comment, with a
# subfolder if two files have one name. The pattern allows no path that leads out of the folder.
_NAME = re.compile(
    rf"{files.FOLDER}/(?P<id>[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})"
    r"(/[0-9a-f]{8})?/(?!\.+$)[^/\\]+"
)


def record(using: str, root_id: UUID, names: Iterable[str]) -> None:
    StatusTransitions(using).insert(Upload, [{"root_id": root_id, "name": name} for name in names])


def task_that_took(using: str | None, name: str) -> Task | None:
    """Find the task to which a file was uploaded, by the folder that the file lies in."""
    if (match := _NAME.fullmatch(name)) is None:
        return None
    tasks = Task.objects.using(using).select_related("instance").filter(pk=match["id"])
    return tasks.defer("draft", "instance__variables", "instance__memo").first()


def belongs_to(request: Instance, name: str, task: Task | None) -> bool:
    """Say whether a file was uploaded to a request, or to one of its predecessors.

    `task` is the result of `task_that_took`. For files from the first release, which has no
    `Upload` rows, the task's data is the only record.
    """
    if not name.startswith(f"{files.FOLDER}/"):
        return False
    using = request._state.db
    records = Upload.objects.using(using).filter(name=name).values_list("name", flat=True)
    for roots in chain([[request.pk]], chunks(_predecessors(using, request.pk))):
        if task and task.instance.root_id in roots:
            return bool(variables_naming(task.data, name))
        if name in records.filter(root_id__in=roots):  # MariaDB alone would ignore case.
            return True
    return False


def variables_naming(data: Variables, name: str) -> set[str]:
    """List the variables whose value is a file's name, or has it somewhere within."""
    return {variable for variable, value in data.items() if name in _texts_in(value)}


def release(using: str, roots: list[UUID]) -> None:
    """Detach the files of families that are being purged, in the transaction that marks them.

    A successor has its predecessors' variables, and so may need their files. The successor gets its
    own `Upload` rows for those files, and a file is deleted only when no family has a row for it.
    """
    _record_those_of_the_first_release(using, roots)
    successors = Instance.objects.using(using).filter(predecessor__in=roots)
    for successor in successors.exclude(pk__in=roots).values_list("pk", flat=True):
        names = Upload.objects.using(using).values_list("name", flat=True)
        earlier = chunks(_predecessors(using, successor))
        inherited = {name for chunk in earlier for name in names.filter(root_id__in=chunk)}
        record(using, successor, inherited)
    drop_records(using, roots)


def drop_records(using: str, roots: list[UUID]) -> None:
    """Detach these families' files. With `PURGE_FILES`, `delete_released` then deletes them."""
    _reassign(using, roots, to=None if conf.get("PURGE_FILES") else LEFT_IN_STORAGE)


def _reassign(using: str, roots: list[UUID], to: UUID | None) -> None:
    """Move the records of these families' files to the owner `to`. None means no owner."""
    ids = Upload.objects.using(using).filter(root_id__in=roots).values_list("pk", flat=True)
    StatusTransitions(using).move(Upload, list(ids), (), {"root_id": to})


def _predecessors(using: str | None, root: Any) -> Iterator[UUID]:
    earlier = Instance.objects.using(using).values_list("predecessor", flat=True)
    while root := earlier.filter(pk=root).first():
        yield root


def _record_those_of_the_first_release(using: str, roots: list[UUID]) -> None:
    """Insert the missing `Upload` rows for files that the first release stored.

    They are found in completed tasks' data, as names within the task's own folder.
    """
    tasks = Task.objects.using(using).filter(instance__root__in=roots, status=Task.Status.COMPLETED)
    tasks = tasks.alias(text=Cast("data", TextField())).filter(text__contains=f"{files.FOLDER}/")
    if not (found := list(tasks.values_list("pk", "instance__root", "data"))):
        return
    known = set(
        Upload.objects.using(using).filter(root_id__in=roots).values_list("name", flat=True)
    )
    for id, root, data in found:
        names = filter(None, map(_NAME.fullmatch, set(_texts_in(data)) - known))
        record(using, root, [name[0] for name in names if name["id"] == str(id)])


def _texts_in(value: Any) -> Iterator[str]:
    """Yield every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def delete_released(using: str) -> tuple[int, int]:
    """Delete the files that no family has. Return how many were deleted, and how many failed."""
    count = failures = last = 0
    uploads = Upload.objects.using(using)
    # `PURGE_FILES` has been turned on since earlier purges, so their files are deleted too.
    if conf.get("PURGE_FILES") and uploads.filter(root_id=LEFT_IN_STORAGE).exists():
        write_alone(using, partial(_reassign, using, [LEFT_IN_STORAGE], to=None))
    files.delete_uncommitted(using)
    released = uploads.filter(root_id=None).order_by("pk")
    while chunk := dict(released.filter(pk__gt=last).values_list("pk", "name")[:CHUNK]):
        # A successor may have a row of its own for the same file, which must then stay.
        held = uploads.filter(name__in=chunk.values()).exclude(root_id=None)
        failed = set()
        for name in set(chunk.values()) - set(held.values_list("name", flat=True)):
            try:
                files.remove({"name": name})
                count += 1
            except Exception:
                log.failure("sweep_failed", f"retention could not delete the file {name}")
                failed.add(name)
        done = released.filter(pk__in=[id for id, name in chunk.items() if name not in failed])
        transact(using, partial(StatusTransitions(using).erase, done))
        failures += len(failed)
        last = max(chunk)
    return count, failures
