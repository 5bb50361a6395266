"""What a list shows of each task. The number of queries does not grow with the list."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django import forms
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from orchestra import tenancy
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values.facts import Fact, readable_values, side_by_side, without_repeats
from orchestra.engine.facts import revisions
from orchestra.engine.facts.descriptions import GAP
from orchestra.engine.facts.showing import Showing, options_of
from orchestra.formats.forms import AnalystsForm
from orchestra.models import Event, Instance, Task
from orchestra.models.candidate import Candidate
from orchestra.models.task import TaskQuerySet
from orchestra.reading.inbox.paging import matches
from orchestra.reading.narration import answers, people, subjects
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects
from orchestra.words import name_of, spoken


@dataclass
class Row:
    task: Task
    label: str
    about: str  # The subject, or else the first line of the task's instructions.
    item: str
    description: str
    requester: str
    stands_in_for: str = ""
    decided_by: str = ""  # The stand-in who decided it for the reader.
    is_ticked: bool = False
    revision: str = ""  # Set by `add_revisions`.
    facts: Sequence[answers.Answer] = ()  # Set by `add_facts`: the facts as they are.
    seen: Sequence[answers.Answer] = ()  # Set by `decided_rows_for`: the facts as they were.

    @property
    def is_overdue(self) -> bool:
        return self.task.due_at is not None and self.task.due_at <= timezone.now()

    @property
    def result(self) -> str:
        return people.past_tense(self.task.outcome, self.task._outcome_label)

    @property
    def tone(self) -> str:
        """The CSS class that colours the task's outcome."""
        return people.tone_of(self.task.outcome)

    @property
    def is_claimed(self) -> bool:
        """Whether someone has taken a task that is offered to several people."""
        return self.task.assignee_id is not None and is_offered_to_several(self.task)

    @property
    def needs_no_form(self) -> bool:
        return needs_no_form(self.task)

    def matches(self, query: str) -> bool:
        shown = (self.label, self.about, self.item, self.requester, self.task.instance.label)
        return matches(query, *shown, self.description, *(fact.value for fact in self.seen))


def tasks_of(request: Any) -> TaskQuerySet:
    """List the tasks of the request's tenant."""
    return tenancy.confine(Task.objects.using(alias()).all(), request)


def with_details(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Load, with the tasks, all that `rows_for` reads."""
    tasks = tasks.select_related("token", "instance__started_by").prefetch_related("candidate_rows")
    return tasks.defer("instance__variables", "instance__memo")


def lost_to(user: Any, tasks: Sequence[Task]) -> set[Any]:
    """Return the ids of those `tasks` that are closed, or are no longer the user's.

    An open task is still the user's if the user may act on it or is offered it. The user must not
    see later values of variables through a lost task's description or form.
    """
    ids = {task.pk for task in tasks}
    live = Task.objects.using(alias()).open().filter(pk__in=ids)
    tenants = {task.instance.tenant for task in tasks}
    access = live._access(user, tenants.pop() if len(tenants) == 1 else None)
    kept = live.filter(access.may_act() | access.is_offered())
    return ids - set(kept.values_list("pk", flat=True))


def rows_for(tasks: Sequence[Task], lost: Collection[Any] = ()) -> list[Row]:
    """Return a `Row` for each task. `lost` is what `lost_to` returns for the reader."""
    subjects.load_titles([task.instance for task in tasks if task.pk not in lost])
    load_subjects([task.instance for task in tasks if task.pk in lost])
    return [
        _row(task, task.label, subjects.title_of(task.instance), description)
        for task, description in subjects.descriptions_of(tasks, lost).items()
    ]


def decided_for(user: Any, tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Keep the tasks that a stand-in has completed on this user's behalf."""
    # Naming both values of `live` lets the query use the index that begins with that column.
    held = Candidate.objects.filter(live__in=[True, False], kind="held", value=str(user.pk))
    completion = Event.objects.filter(
        instance=OuterRef("instance"),
        kind=Event.Kind.TASK_COMPLETED,
        node=OuterRef("node"),
        at=OuterRef("completed_at"),
        data__on_behalf_of_id=user.pk,
    )
    theirs = tasks.filter(Exists(completion), pk__in=held.values("task"))
    return theirs.exclude(completed_by=user.pk)


def decisions_among(user: Any, tasks: Sequence[Task]) -> set[Task]:
    """Return those of the tasks that the user, or a stand-in for the user, has completed."""
    completed = [task for task in tasks if task.completed_at]
    by_others = [task.pk for task in completed if task.completed_by_id != user.pk]
    candidates = Task.objects.using(alias()).filter(pk__in=by_others)
    for_the_user = set(decided_for(user, candidates).values_list("pk", flat=True))
    return {task for task in completed if task.pk not in by_others or task.pk in for_the_user}


def row_as_read_by(user: Any, task: Task, lost: Collection[Any] = ()) -> Row:
    """Return one task's row: as it was decided if the decision is the user's, or else as it is."""
    is_decided = decisions_among(user, [task])
    [row] = decided_rows_for([task]) if is_decided else rows_for([task], lost)
    return row


def decided_rows_for(tasks: Sequence[Task]) -> list[Row]:
    """Return a `Row` for each of the reader's decisions, as its task read when it was made."""
    # A task that was answered before release 1.2 has only today's words.
    of_today = {row.task: row for row in rows_for([task for task in tasks if not task.seen_record])}
    return [of_today.get(task) or _as_decided(task) for task in tasks]


def _as_decided(task: Task) -> Row:
    seen = task.seen
    summary = subjects.summary_of(task.instance, readable_values(task.seen_record["facts"]))
    about = seen.subject or subjects.with_a_summary(task.instance, summary)
    row = _row(task, seen.label, about, seen.description, is_as_seen=True)
    row.seen = answers.of_facts(task.seen_record["facts"], task.instance)
    return row


def _row(task: Task, label: str, about: str, description: str, *, is_as_seen: bool = False) -> Row:
    instance = task.instance
    # With no subject to name, the description's first line says what the task is about.
    first_line = description.partition("\n")[0].removesuffix(".")
    # A closed task's placeholders may have no values, and a line with such a gap names nothing.
    has_a_gap = not is_as_seen and task.status not in LIVE_TASK and GAP in first_line
    has_a_title = instance.subject_id or about != spoken(instance.label)
    if first_line and not has_a_title and not has_a_gap:
        about = first_line
    requester = name_of(instance.started_by) if instance.started_by else ""
    return Row(task, spoken(label), about, subjects.item_of(task), description, requester)


def add_revisions(rows: Sequence[Row]) -> None:
    """Give rows the revision with which a list sends their decision, if their facts can be read."""
    found = revisions.of_rows([row.task for row in rows])
    for row in rows:
        row.revision = found.get(row.task, "")


def add_facts(rows: Sequence[Row]) -> None:
    """Give the rows of open tasks their public facts, so that nobody decides on a title alone.

    Call this after `add_revisions`, so that a revision is never newer than what is shown.
    """
    # A task that is offered to anyone is listed for users who take no part in its request.
    rows = [row for row in rows if not row.task._offer().anyone]
    showing = Showing([row.task for row in rows])
    for row in rows:
        with suppress(Fault):  # Completing the task will say why.
            if not (by_instance := showing.facts(row.task)):
                continue
            instances = showing.root(row.task), row.task.instance
            facts = without_repeats(side_by_side(*by_instance.values()))
            named = [fact for fact in facts if not _is_a_bare_key(fact, instances)]
            shown = answers.of_facts(named, *instances)
            row.facts = [fact for fact in shown if fact.value != row.about]


def _is_a_bare_key(fact: Fact, instances: Sequence[Instance]) -> bool:
    """Say whether a fact is a chosen object whose name would take a query for each row."""
    if fact.get("text") == "":
        return True
    return "text" not in fact and any(
        isinstance(options.form_fields.get(fact["name"]), forms.ModelChoiceField)
        for options in map(options_of, instances)
        if options
    )


def is_offered_to_several(task: Task) -> bool:
    offer = task._offer()
    return bool(offer.anyone or offer.groups or offer.permission or len(offer.users) > 1)


def needs_no_form(task: Task) -> bool:
    """Say whether a task can be decided from the list, without opening it.

    It must have no draft, and either no form or a form with no required or prefilled field.
    """
    # The token keeps each user's own draft, which outlasts a change of the task's holder.
    if task.draft or task.token._notes.drafts:
        return False
    form_class = task._node.form
    if form_class is None:
        return not (task._node.today and task.node in task._node.today.faulty_forms)
    # `base_fields` cannot tell what a model form, a formset or a form from a file will ask or
    # prefill, so such a task must be opened.
    if not issubclass(form_class, forms.Form) or issubclass(form_class, AnalystsForm):
        return False
    return not any(field.required or field.initial for field in form_class.base_fields.values())
