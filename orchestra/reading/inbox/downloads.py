"""Serving a request's files.

Anyone who fills in a text field can put a file's name in a variable, and from there it can reach an
answer. So a name alone opens nothing: the file must have been uploaded to this request, in a place
that the user may see.
"""

from pathlib import PurePosixPath
from typing import Any

from django.http import FileResponse, Http404

from orchestra.models import Instance, Task
from orchestra.reading.narration import story
from orchestra.store import files, uploads
from orchestra.store.files import Reference


def may_read(request: Instance, user: Any, file: Reference, variables: set[str]) -> bool:
    """Say whether a participant may download a file of a request.

    `variables` names the variables under which the file is shown to the user. A file that was
    uploaded to a task may be read if that task set one of those variables to the file, or if the
    user may see the task's answers.
    """
    if "field" in file:  # It is the subject's own file, which no variable names.
        return True
    task = uploads.task_that_took(request._state.db, file["name"])
    if not uploads.belongs_to(request, file["name"], task):
        return False
    if task is None:  # It came with the start form or a comment, which all participants see.
        return True
    return bool(variables & uploads.variables_naming(task.data, file["name"])) or _sees(user, task)


def _sees(user: Any, task: Task) -> bool:
    """Say whether the task is completed, and the user may see its answers."""
    completion = story.events_about(task, "task_completed").first()
    return completion is not None and story.is_shown(completion, user)


def as_attachment(file: Reference) -> FileResponse:
    """Serve a file so that no browser runs it as a page of this site."""
    try:
        content = files.storage_of(file).open(file["name"])
    except (LookupError, FileNotFoundError):
        raise Http404 from None
    response = FileResponse(
        content,
        as_attachment=True,
        filename=PurePosixPath(file["name"]).name,
        content_type="application/octet-stream",
    )
    response["X-Content-Type-Options"] = "nosniff"
    response["Cache-Control"] = "private, no-store"
    return response
