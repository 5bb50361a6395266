"""Answering a task. All is checked under the lock: who answers, and what they were shown."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils.datastructures import MultiValueDict

from orchestra.core.kernel.ballots import NoVote
from orchestra.core.kernel.delta import Author, Delta
from orchestra.core.kernel.facts import Answered
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes.wait import check_outcome
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.kernel.triggers.tasks import CompleteTask
from orchestra.core.values import Variables
from orchestra.engine.acting import act
from orchestra.engine.arguments import SYSTEM, By, Id, author
from orchestra.engine.facts import revisions
from orchestra.engine.facts.revisions import Revision
from orchestra.engine.facts.showing import Showing, options_of
from orchestra.engine.forms import task_forms
from orchestra.engine.forms.uploads import Uploads
from orchestra.engine.turn.targets import Target, locate
from orchestra.engine.verbs.tasks import authorized, ids_of, open_task
from orchestra.exceptions import Changed, Conflict, InvalidInput
from orchestra.models import Task
from orchestra.store import subjects
from orchestra.tracing import span, traced

Data = Mapping[str, Any] | list[Any] | None


@traced
def complete(
    task: Task | Id,
    outcome: str | None = None,
    *,
    data: Mapping[str, Any] | list[Any] | None = None,
    files: Mapping[str, Any] | None = None,
    revision: str | None = None,
    by: By,
    reason: str = "",
) -> None:
    """Finish a task with an outcome, and run the instance on until it waits again.

    Given the `task.revision` that the user was shown, raise `Changed` if it is out of date.
    """
    _complete(task, outcome, data, files, revision, by, reason, is_trusted=True)


def complete_untrusted(
    task: Task,
    outcome: str | None = None,
    *,
    data: Mapping[str, Any] | None = None,
    files: Mapping[str, Any] | None = None,
    revision: str | None = None,
    by: By,
    reason: str = "",
) -> None:
    """Complete a task with data that came over HTTP.

    The data is refused unless the task has a form or an `into=`, as it could set any variable.
    """
    with span("orchestra.complete", {}):
        _complete(task, outcome, data, files, revision, by, reason, is_trusted=False)


def _complete(
    task: Task | Id,
    outcome: str | None,
    data: Data,
    files: Mapping[str, Any] | None,
    revision: str | None,
    by: By,
    reason: str,
    *,
    is_trusted: bool,
) -> None:
    target = locate(Task, task, for_a_turn=True)
    who = author(by, reason)
    if outcome == "":  # It is the one choice of a task that has no outcomes.
        outcome = None
    # A site's own view passes on what our form has posted, and need know nothing of revisions.
    if isinstance(data, Mapping) and revisions.FIELD in data:
        revision = revision or data[revisions.FIELD] or None
        data = _without_the_revision(data)
    shown = None if revision is None else Revision.read(revision, target.id)
    with Uploads(target.id, files) as uploads:
        answer = Completion(target, outcome, data, uploads, shown, by, who, is_trusted)
        try:
            # A rollback does not undo a file in storage, so an answer with files gets no trial run.
            act(
                target,
                answer.prepare,
                prepare_is_repeatable=not uploads.given,
                final_row=lambda delta: _as_completed(answer.task, delta),
            )
        # The kernel knows no Django, so its refusal of a voter is translated here.
        except NoVote as refusal:
            raise PermissionDenied(str(refusal)) from None


def _without_the_revision(data: Any) -> Any:
    rest = data.copy() if isinstance(data, MultiValueDict) else dict(data)
    del rest[revisions.FIELD]
    return rest


@dataclass
class Completion:
    """One call of `complete`. Unless it `is_trusted`, its data needs a form or an `into=`."""

    target: Target
    outcome: str | None
    data: Data
    uploads: Uploads
    revision: Revision | None
    by: By
    who: Author
    is_trusted: bool

    def prepare(self) -> CompleteTask:
        """Check the actor, the revision, the outcome and the form, and save what the form edits."""
        task = self.task = self._open_task()
        user = None if self.by is SYSTEM else self.by
        actor = authorized(task, self.by, self.who)
        self._lock_a_childs_subject()
        try:
            showing = Showing([task], with_names=True)
            if self.revision:
                self.revision.check(showing, task, user)
            outcome = check_outcome(f"{task.workflow}: {task.node!r}", self.outcome, task.outcomes)
            before = showing.facts(task)
            seen = showing.record(task, before)
            data, story = self._submit(outcome, user)
            after = before
            if task_forms.edits_the_subject(task):
                showing = Showing([self._open_task()], with_names=True)
                after = showing.facts_with(task, self._edits(data))
                seen = showing.record(task, after)
            elif before and (edits := self._edits(data)):
                after = showing.facts_with(task, edits)
                seen = showing.record(task, after)
        except Fault as fault:
            raise Blocked(fault.message) from None
        return CompleteTask(
            **ids_of(self.target),
            by=actor,
            outcome=outcome,
            data=data,
            for_the_story=story,
            seen=seen,
            facts=Answered(before, after),
        )

    def _open_task(self) -> Task:
        """Load the task, or raise `Conflict`: as `Changed` if a change may have withdrawn it."""
        try:
            return open_task(self.target, self.by)
        except Conflict as closed:
            tasks = Task.objects.using(self.target.using).filter(pk=self.target.id)
            task = self.revision and tasks.filter(status=Task.Status.CANCELLED).first()
            # The caller may have no right to the task any more, and so is told no values.
            if self.revision and task and self.revision.changes_of_facts(task):
                raise Changed(f"{closed} The request has changed.") from None
            raise

    def _lock_a_childs_subject(self) -> None:
        """Lock a child's subject if it is compared. The family's lock covers only the root's."""
        instance = self.task.instance
        if instance.parent_id and (options_of(instance) or task_forms.edits_the_subject(self.task)):
            subjects.lock_or_read(self.target.using, instance.subject_type_id, instance.subject_id)

    def _submit(self, outcome: str | None, user: Any) -> tuple[Variables, Variables]:
        """Validate and save the form. Return the task's data, and what the history keeps of it."""
        task = self.task
        if self.data and not self.is_trusted and not task_forms.takes_data(task):
            raise InvalidInput(
                f"The task {task.node!r} has neither a form nor into=, and so takes no data."
            )
        transaction.on_commit(self.uploads.keep, using=self.target.using)
        data, answers = task_forms.submit(task, self.data, outcome, user, self.uploads)
        self.uploads.record(self.target.using, self.target.family.root_id)
        story: Variables = {} if answers is None else {"answers": answers}
        if answers is not None and isinstance(self.data, MultiValueDict):
            # With the fingerprint, the inbox tells a double click from a different second answer.
            story["form"] = task_forms.fingerprint(self.data, self.uploads.given)
        if task_forms.corrects(task):
            # Participants see the start form's answers, and so may see corrections to those
            # answers.
            story["shared"] = True
        elif task._node.is_shared:
            story["was_shared"] = True  # Consulted if the task is later removed from the code.
        return data, story

    def _edits(self, data: Variables) -> Variables:
        """Return the variables that the answer is about to set, which may be among the facts."""
        return data if task_forms.sets_variables(self.task) else {}


def _as_completed(task: Task, delta: Delta) -> dict[str, Any] | None:
    """Return the columns of a task that a turn has completed, given the task as it was before."""
    change = delta.tasks.get(task.pk)
    if change is None or change.status != Task.Status.COMPLETED:
        return None
    columns = {field.attname: getattr(task, field.attname) for field in Task._meta.concrete_fields}
    columns |= deepcopy(change.fields) | {"status": change.status}
    # The kernel may hold a user's key as text.
    to_key = Task._meta.get_field("completed_by").to_python
    keys = [name for name in ("assignee_id", "completed_by_id") if columns[name] is not None]
    return columns | {name: to_key(columns[name]) for name in keys}
