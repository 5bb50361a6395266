"""Deciding tasks from a page or the API, and saying what came of it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext as _

from orchestra import engine
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.engine.forms import task_forms
from orchestra.engine.verbs.completing import complete_untrusted
from orchestra.exceptions import Changed, Conflict, InvalidInput, NotFound
from orchestra.models import Instance, Task, Token
from orchestra.reading.inbox import rows
from orchestra.reading.narration import people, story, subjects
from orchestra.reading.narration.fates import fate_of
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects
from orchestra.words import labelled, quoted, spoken

MAX_AT_ONCE = 100


class Result(NamedTuple):
    id: UUID
    is_done: bool  # The user has decided it that way, now or before.
    about: str
    why_not: str = ""
    task: Task | None = None  # None if it is not the user's.
    needs_answers: bool = False  # Its form is not valid with this outcome, as without a reason.


class _Undecided(Exception):
    """A task was left as it is. The message is a sentence that says why."""


class _NeedsAnswers(_Undecided):
    pass


def confirmation(row: rows.Row) -> str:
    """Say what the user has just decided about what. The row is from before the decision."""
    task = row.task
    decided = people.own_decision(task.outcome, quoted(row.about), task._outcome_label)
    return labelled(row.label, decided) + "."


def is_repeat(task: Task, user: Any, outcome: str | None) -> bool:
    """Say whether the user has completed the task with this very outcome."""
    if task.completed_by_id is None or task.completed_by_id != user.pk:
        return False
    # A task with a single outcome takes that outcome when none is given.
    return task.outcome == (outcome or "") or (not outcome and len(task.outcomes) == 1)


def known_rows(request: Any, ids: Sequence[UUID]) -> dict[UUID, rows.Row]:
    """Return, by id, the rows of those of these tasks that are or were the user's."""
    if len(ids) > MAX_AT_ONCE:
        raise InvalidInput(_("Choose no more than %d tasks at once.") % MAX_AT_ONCE)
    known = rows.tasks_of(request).filter(pk__in=ids)._known_to(request.user)
    tasks = list(rows.with_details(known))
    return {row.task.pk: row for row in rows.rows_for(tasks, rows.lost_to(request.user, tasks))}


def decide_each(
    request: Any,
    ids: Sequence[UUID],
    outcome: str | None,
    revisions: Mapping[UUID, str],
    data: Mapping[str, Any] | None = None,
) -> list[Result]:
    """Complete tasks that can be decided from a list, each in a transaction of its own.

    `revisions` has, by a task's id, what the user was shown of that task. `data` fills in the form
    of every one of them, as with a reason.
    """
    by_id = known_rows(request, ids)
    results = []
    for id in dict.fromkeys(ids):
        if (row := by_id.get(id)) is None:
            results.append(Result(id, False, _("A task"), _("It is not one of yours.")))
            continue
        try:
            _decide(row.task, request.user, outcome, revisions.get(id), data)
        except _Undecided as why:
            needs_answers = isinstance(why, _NeedsAnswers)
            results.append(Result(id, False, row.about, str(why), row.task, needs_answers))
        else:
            results.append(Result(id, True, row.about, task=row.task))
    return results


def _decide(
    task: Task, user: Any, outcome: str | None, revision: str | None, data: Mapping[str, Any] | None
) -> None:
    """Complete one task, or raise `_Undecided`."""
    # A closed task skips these checks, so that `complete` refuses it. The last handler below then
    # tells a repeat, as after a double click, from a real refusal.
    if task.status in LIVE_TASK:
        if (outcome or "") not in dict(task.choices):
            raise _Undecided(_("It has no “%s”.") % (spoken(outcome) or _("Done")))
        if not rows.needs_no_form(task) or _starts_with_answers(task, user):
            raise _Undecided(_("Open it to fill in its form."))
        if own_seat(task, user):
            raise _Undecided(_("You have a vote of your own on it, and one person has one vote."))
    try:
        complete_untrusted(task, outcome, data=data, revision=revision, by=user)
    except InvalidInput as error:
        raise _Undecided(str(error)) from None
    except ValidationError as error:
        why = _("Open it to fill in its form: %s") % " ".join(error.messages)
        raise _NeedsAnswers(why) from None
    except NotFound:
        raise _Undecided(_("It is not one of yours.")) from None
    except (Conflict, PermissionDenied) as error:
        task.refresh_from_db()
        if not is_repeat(task, user, outcome):
            raise _Undecided(_why_left(task, user, error)) from None
        if isinstance(data, MultiValueDict) and has_other_answers(task, data, {}):
            raise _Undecided(_("Your earlier answers stand. These were not saved.")) from None


def _why_left(task: Task, user: Any, error: Exception) -> str:
    if not isinstance(error, Changed):
        return why_refused(task, user, error)
    if task.status not in LIVE_TASK:
        return _("It has changed, and was withdrawn.")
    return _("It has changed since this list was shown. Open it to see how it is now.")


def next_in_the_request(root: Instance, user: Any, since: datetime | None = None) -> Task | None:
    """Return the first task of a request that waits for this user and for nobody else.

    Unless the user made the request, only a task that has opened `since` then counts.
    """
    tasks = Task.objects.using(alias()).filter(instance__root=root.pk)
    if since and root.started_by_id != user.pk:
        tasks = tasks.filter(created_at__gte=since)
    open_to_them = tasks._actionable_by(user, root.tenant).prefetch_related("candidate_rows")
    for task in open_to_them.order_by("pk")[:MAX_AT_ONCE]:
        if task.assignee_id == user.pk or (
            task.assignee_id is None and not rows.is_offered_to_several(task)
        ):
            return task
    return None


def _starts_with_answers(task: Task, user: Any) -> bool:
    """Say whether a task's form has initial values, which a blank submission would erase."""
    try:
        form = engine.task_form(task, user=user)
    except Conflict:
        return False  # Completing it will say why.
    return any(field.value() not in (None, "", False, []) for field in form or ())


def own_seat(task: Task, user: Any) -> Token | None:
    """Return the token of the user's own vote in the approval to which `task` belongs, or None.

    There is one only if `task` asks another approver, as when the user is that approver's stand-in,
    and the user's own vote is still to be cast.
    """
    if not task._is_approval or task.token.locals["approver"] == user.pk:
        return None
    # An approval is a for-each over its approvers, so each vote is a token under one parent.
    seats = Token.objects.using(task._state.db).live().filter(parent_id=task.token.parent_id)
    return next((seat for seat in seats if seat.locals.get("approver") == user.pk), None)


def has_other_answers(task: Task, data: Any, files: Any) -> bool:
    """Say whether a task was completed with other form answers than `data` and `files`."""
    completion = story.events_about(task, "task_completed").first()
    # "form" is a fingerprint of what was posted. A completion with no posted form has none.
    sent = completion and completion.data.get("form")
    return sent not in (None, task_forms.fingerprint(data, files))


def why_refused(task: Task, user: Any, error: Exception) -> str:
    """Return a sentence on why a verb refused a task. Refresh the task before calling this."""
    tasks = Task.objects.using(task._state.db).filter(pk=task.pk)
    if not tasks._actionable_by(user, task.instance.tenant).exists():
        return fate_of(task, user)
    if isinstance(error, PermissionDenied):
        return str(error)
    # The task is still the user's, so the cause is a conflict, such as a missing subject.
    load_subjects([task.instance])
    if subjects.is_deleted(task.instance):
        return _("What this was about has been deleted.")
    return _("This task cannot be done just now.")
