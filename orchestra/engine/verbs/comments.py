"""Adding to the thread of a request. A comment is an event of the family's root."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from django.core.exceptions import PermissionDenied
from django.core.files import File
from django.db import transaction

from orchestra.core.kernel.triggers.instances import AddToHistory
from orchestra.core.kernel.vocabulary import EventKind
from orchestra.engine import arguments
from orchestra.engine.acting import act
from orchestra.engine.arguments import SYSTEM, By, Id, Key
from orchestra.engine.forms.uploads import Uploads, as_lists
from orchestra.engine.turn.targets import locate_either
from orchestra.exceptions import InvalidInput
from orchestra.models import Event, Instance, Task
from orchestra.models.fields import digest, new_id
from orchestra.store import participants
from orchestra.tracing import traced

MAX_TEXT = 10_000
MAX_FILES = 10


class Repeated(Exception):
    """The comment's idempotency key has been used."""


@traced
def comment(
    instance_or_task: Instance | Task | Id,
    text: str,
    files: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    idempotency_key: Key = None,
    by: By,
    reason: str = "",
) -> None:
    """Add to a request's thread, and tell its other participants. Only they may comment."""
    who = arguments.author(by, reason)
    target = locate_either(Instance, Task, instance_or_task)
    root_id = target.family.root_id
    details: dict[str, Any] = {"text": arguments.text("text", text, MAX_TEXT).strip()}
    attached = _listed(files)
    if not details["text"] and not attached:
        raise InvalidInput("A comment needs text or a file.")
    # The ids differ only if the caller gave a task.
    if target.id != target.instance_id:
        details["task"] = target.id
    if key := arguments.key("idempotency_key", idempotency_key):
        details["once"] = stored_key(who.key, key)

    def prepare() -> AddToHistory:
        request = Instance.objects.using(target.using).defer("variables", "memo").get(pk=root_id)
        if by is not SYSTEM and not participants.includes(request, by):
            raise PermissionDenied(f"{by or 'Nobody'} takes no part in this request.")
        comments = Event.objects.using(target.using).filter(instance=root_id, kind="commented")
        if key and comments.filter(data__once=details["once"]).exists():
            # This ends the turn with nothing written. It is suppressed below, so a repeat succeeds.
            raise Repeated
        transaction.on_commit(uploads.keep, using=target.using)
        stored = [{"name": uploads.save(file)} for file in uploads.fresh().getlist("files")]
        uploads.record(target.using, root_id)
        return AddToHistory(
            instance_id=root_id,
            by=who,
            kind=EventKind.COMMENTED,
            details={**details, "files": stored},
        )

    uploads = Uploads(new_id(), {"files": attached})
    with suppress(Repeated), uploads:
        act(target, prepare, runs_code=False)


def stored_key(user_key: Any, idempotency_key: str) -> str:
    """Return what a comment's event keeps of its idempotency key."""
    return digest(str(user_key), idempotency_key)


def _listed(files: Any) -> list[Any]:
    """Return `files` as a list, whether it is one file, an iterable or a mapping."""
    if isinstance(files, Mapping):
        files = [file for group in as_lists(files).values() for file in group]
    if isinstance(files, File | str | bytes) or not isinstance(files, Iterable | None):
        files = [files]
    found = list(files or ())
    if len(found) > MAX_FILES:
        raise InvalidInput(f"A comment has more than the limit of {MAX_FILES} files.")
    return found
