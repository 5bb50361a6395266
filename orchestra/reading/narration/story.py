"""The one story of a request that all its participants see.

A story is the request's history in plain sentences, one entry for each event worth telling. An
answer is one field of a submitted form. A task's answers are seen only by the user who gave them,
unless the task is shared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from orchestra.core.graph import specs
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.vocabulary import EventKind
from orchestra.core.values.facts import as_edits, differences
from orchestra.core.values.masking import MASK, is_secret, masked, masked_answers
from orchestra.engine.facts.showing import facts_of, options_of
from orchestra.models import Event, Instance, Task, presentation
from orchestra.reading.narration import answers, people
from orchestra.reading.narration.answers import Answer, Attachment
from orchestra.reading.narration.past_versions import PastVersions
from orchestra.store import participants, versions
from orchestra.store.database import alias
from orchestra.store.files import Reference
from orchestra.words import clock_time, in_words, labelled, listed, quoted, spoken

EVENTS_A_PAGE = 300
MAX_QUOTED = 10


@dataclass
class Entry:
    id: int
    at: datetime
    kind: str  # The event's kind.
    text: str
    tone: str = ""
    comment: str = ""
    answers: Sequence[Answer] = ()
    files: Sequence[Attachment] = ()
    seen: Sequence[Answer] = ()  # The facts, as they were when a task was answered.
    is_a_decision: bool = False  # A task was answered with an outcome.
    # Whom the tasks of this entry went to, so that `_task_opened` can add the next item's people.
    asked: list[str] = field(default_factory=list, repr=False)
    items_done: int = field(default=0, repr=False)  # Of a step's for-each.


@dataclass(frozen=True)
class Story:
    request: Instance
    entries: list[Entry]  # Oldest first.
    earlier: int | None  # The `before` that gives the previous page, if there is one.
    is_the_newest: bool

    def later_edits(self) -> list[Answer]:
        """List the edits since the latest answer that no entry tells of. Their time is unknown."""
        told = [answer for entry in self.entries for answer in entry.answers]
        edits = _edits_since_the_last_answer(self.request) if self.is_the_newest else []
        return [edit for edit in edits if edit not in told]


def _edits_since_the_last_answer(request: Instance) -> list[Answer]:
    """Compare the public facts of a request's subject with those that its last answer was about."""
    if not request.subject_id or (options := options_of(request)) is None:
        return []
    family = Task.objects.using(alias()).filter(instance__root=request.pk)
    answered = family.filter(completed_at__isnull=False).order_by("completed_at", "pk")
    if (task := answered.last()) is None or not task.seen_record:
        return []
    # A child's task records the root's facts before its own, which may have the same names.
    by_name = {fact["name"]: fact for fact in reversed(task.seen_record["facts"])}
    # A variable is left out, since it may differ from branch to branch.
    seen = [
        fact | {"is_shadowed": False} for name, fact in by_name.items() if options.path_of(name)
    ]
    try:
        present = facts_of(request) if seen else []
    except Fault:
        return []
    edits = as_edits(differences(seen, present)) if request.subject else []
    return [answers.worded(edit) for edit in answers.public(edits, request)]


def events_of(request: Instance) -> QuerySet[Event]:
    """Return the events of a request's family, and of the failed instances that it resumed."""
    events = Event.objects.using(alias()).filter(instance__root__in=participants.runs_of(request))
    return events.select_related("instance", "actor").defer("instance__variables", "instance__memo")


def story_of(request: Instance, viewer: Any, before: int | None = None) -> Story:
    """Return the newest page of a request's story, or the page before the event id `before`."""
    events = events_of(request).filter(kind__in=_NARRATED_KINDS).order_by("-pk")
    if before:
        events = events.filter(pk__lt=before)
    newest = list(events[: EVENTS_A_PAGE + 1])
    page = newest[:EVENTS_A_PAGE][::-1]
    earlier = page[0].pk if len(newest) > EVENTS_A_PAGE else None
    return Story(request, _Narrator(request, viewer, page).entries(), earlier, not before)


def last_word(request: Instance) -> Entry | None:
    """Return the request's latest comment or task completion as an entry, to be quoted.

    Return None if that entry has neither a comment nor answers that all participants may see.
    """
    entries = _latest_entries(request, ["commented", "task_completed"], 1)
    return entries[0] if entries and (entries[0].comment or entries[0].answers) else None


def latest_words(request: Instance) -> list[Entry]:
    """Return what someone should read before deciding, oldest first.

    That is the last word, and every edit of the request since a task was last given an outcome.
    """
    kinds = ["commented", "task_completed", "facts_changed"]
    quoted: list[Entry] = []
    for position, entry in enumerate(reversed(_latest_entries(request, kinds, MAX_QUOTED))):
        is_an_edit = entry.kind != "commented" and not entry.is_a_decision
        if (entry.comment or entry.answers) and (is_an_edit or position == 0):
            quoted.insert(0, entry)
        if entry.is_a_decision:
            break
    return quoted


def _latest_entries(request: Instance, kinds: list[str], count: int) -> list[Entry]:
    by_a_links_form = Q(kind="signalled", data__has_key="answers")
    events = events_of(request).filter(Q(kind__in=kinds) | by_a_links_form).order_by("-pk")
    # With None as the viewer, an entry has only what every participant may see.
    return _Narrator(request, None, list(events[:count])[::-1]).entries()


def is_shown(event: Event, viewer: Any) -> bool:
    """Say whether a participant sees an event's answers and files."""
    if event.kind != "task_completed":
        return event.kind in ("started", "commented", "signalled")
    if viewer is not None and event.actor_id == viewer.pk:
        return True
    # "shared" marks an approver's vote or a correction of the request. "was_shared" marks a task
    # that had `shared=True` when it was answered.
    marks = event.data.get("shared"), event.data.get("was_shared")
    return _is_shared(event.instance.workflow, event.instance.version_id, event.node, *marks)


def _is_shared(
    workflow: str, version: str, node: str, always: bool | None, when_answered: bool | None
) -> bool:
    """Say whether all participants may see the answers to a node's tasks.

    `always` is true for an approver's vote or a correction of the request, which all may see. For
    any other task, `shared=` in today's code decides. Once the node has left the code, the task
    must have been shared `when_answered`, and not have been made private afterwards.
    """
    if always:
        return True
    task = presentation.shown_node(workflow, version, node)
    if task.is_in_the_code:
        return task.is_shared
    return bool(when_answered) and not task.was_made_private


def private_tasks(request: Instance, viewer: Any) -> QuerySet[Task]:
    """Return the tasks of a request whose answers the viewer may not see."""
    completions = events_of(request).filter(kind="task_completed").exclude(actor=viewer.pk)
    places = ("instance__workflow", "instance__version", "node")
    rows = completions.order_by().values_list(*places, "data__shared", "data__was_shared")
    at_a_private_node = Q(pk__in=[])
    for workflow, version, node, *marks in rows.distinct():
        if not _is_shared(workflow, version, node, *marks):
            at_a_private_node |= Q(workflow=workflow, node=node)
    tasks = Task.objects.using(alias()).filter(instance__root__in=participants.runs_of(request))
    return tasks.filter(at_a_private_node).exclude(completed_by=viewer.pk)


def what_led_to(request: Instance, event: Event | None) -> Entry | None:
    """Return the entry that best says why an event came about, or with None why the present has.

    It has only what every participant may see, and nothing from after the event.
    """
    kinds = ["commented", "task_completed", "signalled", "timer_fired"]
    kinds += ["round_restarted", "facts_changed"]
    events = events_of(request).filter(kind__in=set(kinds) & set(_NARRATED_KINDS))
    if event:
        events = events.filter(pk__lte=event.pk)
    # Most timers, such as a reminder's, have no entry.
    entries = _Narrator(request, None, list(events.order_by("-pk")[:20])[::-1]).entries()
    return entries[-1] if entries else None


def events_about(task: Task, kind: str) -> QuerySet[Event]:
    """Find a task's events of one kind, without loading those of an instance's other tasks."""
    events = Event.objects.using(alias()).filter(instance=task.instance_id, kind=kind)
    return events.filter(data__task=task.pk)


def files_of(event: Event) -> list[Reference]:
    """List the references to an event's files, in the order of their numbers."""
    holders = [event.data, *event.data.get("answers", ())]
    return [file for holder in holders for file in holder.get("files", ())]


def private_files(request: Instance, event: Event) -> list[Reference]:
    """List those of an event's files that were given for a private fact."""
    given = event.data.get("answers", ())
    shown = answers.public(given, request, event.instance)
    return [file for answer in given if answer not in shown for file in answer.get("files", ())]


class _Narrator:
    """Turns events into entries, with a method `_<kind>` for each kind that a story tells of."""

    def __init__(self, request: Instance, viewer: Any, events: list[Event]) -> None:
        self._request = request
        self._viewer = viewer
        self._events = events
        self._entries: list[Entry] = []
        self._graph = cache(partial(versions.load_if_readable, alias()))
        self._past = PastVersions()
        ids = {event.data["task"] for event in events if "task" in event.data}
        tasks = Task.objects.using(alias()).filter(pk__in=ids).defer("draft")
        self._tasks = {task.pk: task for task in tasks.prefetch_related("candidate_rows")}
        others = [e.data.get(key) for e in events for key in ("assignee_id", "on_behalf_of_id")]
        self._names = people.names_on(self._tasks.values()) | people.names_by_key(others)
        self._first_assignments = _assignments_at_opening(events)

    def entries(self) -> list[Entry]:
        for event in self._events:
            getattr(self, f"_{event.kind}")(event)
        return self._entries

    def _started(self, event: Event) -> None:
        """Add an entry for the request's start or redrive. A child's start gets none."""
        if "redrives" in event.data and event.instance.parent_id is None:
            self._add(event, _("Taken up again after a problem"))
        elif event.instance.parent_id is None:
            who = self._who(event)
            text = _("%s made this request") % who if event.actor_name else _("Started")
            self._add(event, text, answers=list(self._answers(event)))

    def _commented(self, event: Event) -> None:
        files = [_attachment(event, file) for file in event.data["files"]]
        text = _("%s commented") % self._who(event)
        self._add(event, text, comment=event.data["text"], files=files)

    def _task_opened(self, event: Event) -> None:
        """Add an entry that says whom a task went to, or extend the entry of the previous item."""
        task = self._tasks.get(event.data["task"])
        # An approval excludes each approver who has voted, and the story must still name them.
        asked = people.offered_to(task, self._names, at_first="item" in event.data) if task else []
        # A task may open with someone whom it does not name, as when two approvers have swapped.
        if assignment := self._first_assignments.get(event.data["task"]):
            asked = [self._assignee(assignment)]
        last = self._entries[-1] if self._entries else None
        # "item" is an index from 0, so the first item always begins a new entry.
        if last and last.kind == event.kind and last.at == event.at and event.data.get("item"):
            entry = last  # The items of a for-each that opened together are one line.
        else:
            entry = self._add(event, "")
        entry.asked += asked
        parts = {"what": self._label(event), "who": listed(entry.asked, _("and"))}
        sentence = _("%(what)s went to %(who)s") if entry.asked else _("%(what)s opened")
        entry.text = sentence % parts

    def _task_claimed(self, event: Event) -> None:
        self._say(event, _("%(who)s claimed %(what)s"))

    def _task_assigned(self, event: Event) -> None:
        to = self._assignee(event)
        if event.data.get("escalated"):
            self._say(event, _("%(what)s was overdue, and went to %(to)s"), "stopped", to=to)
        elif event.actor_name:
            self._say(event, _("%(who)s handed %(what)s to %(to)s"), to=to)
        elif event != self._first_assignments.get(event.data["task"]):  # Its opening has said so.
            self._say(event, _("%(what)s went to %(to)s"), to=to)

    def _task_unclaimed(self, event: Event) -> None:
        if event.actor_name:
            self._say(event, _("%(who)s gave %(what)s back"))
        else:
            self._say(event, _("%(what)s is open to all its candidates again"))

    def _task_completed(self, event: Event) -> None:
        outcome = event.data.get("outcome")
        seen = event.data.get("seen")
        # A task that was answered before release 1.2 has only today's label.
        label = spoken(seen["label"] if seen else self._shown(event, event.node).label)
        if outcome:
            chosen = people.label_in(event)
            # Translators: The task that was just named, as in "Review: Ada approved it".
            what = pgettext("what was decided", "it")
            text = labelled(label, people.decision(self._who(event), outcome, what, chosen))
        else:
            text = people.decision(self._who(event), outcome, quoted(label))
        entry = self._add(event, text, tone=people.tone_of(outcome), is_a_decision=bool(outcome))
        entry.answers = list(self._answers(event)) if is_shown(event, self._viewer) else []
        if seen and outcome:
            entry.seen = answers.of_facts(seen["facts"], self._request, event.instance)
            # All participants see the request's own subject, and perhaps not a child's.
            if seen["subject"] and not entry.seen and event.instance.parent_id is None:
                entry.seen = [Answer(_("Title"), seen["subject"])]

    def _facts_changed(self, event: Event) -> None:
        """Add an entry with the old and new values, unless another watcher has just said so."""
        changes = [answers.worded(change) for change in self._public(event, event.data["changes"])]
        last = self._entries[-1] if self._entries else None
        if not (last and (last.kind, last.at, last.answers) == (event.kind, event.at, changes)):
            self._add(event, _("The request was changed"), tone="stopped", answers=changes)

    def _round_restarted(self, event: Event) -> None:
        changes = map(answers.worded, self._public(event, event.data["changes"]))
        if labels := listed((quoted(change.label) for change in changes), _("and")):
            self._say(
                event, _("%(what)s began again, because %(labels)s had changed"), labels=labels
            )
        else:
            self._say(event, _("%(what)s began again, because the request had changed"))

    def _approver_added(self, event: Event) -> None:
        to = self._assignee(event)
        self._say(event, _("%(who)s asked %(to)s to take part in %(what)s too"), to=to)

    def _assignee(self, event: Event) -> str:
        return self._names.get(str(event.data.get("assignee_id")), event.data["assignee"])

    def _public(self, event: Event, stored: list[Any]) -> list[Any]:
        return answers.public(stored, self._request, event.instance)

    def _rescheduled(self, event: Event) -> None:
        if "task" in event.data:
            self._say(event, _("%(what)s is now due %(when)s"), when=clock_time(event.data["at"]))

    def _timer_fired(self, event: Event) -> None:
        """Add an entry only for a timeout that interrupted something."""
        node = self._node(event, event.node)
        if not (isinstance(node, specs.TimeoutSpec) and node.interrupt):
            return
        if node.inside:
            text = _("Time ran out")
        elif isinstance(self._node(event, node.host), specs.TaskSpec | specs.WaitSpec):
            text = _("Nobody answered %s in time") % self._label(event, node.host)
        else:
            text = _("%s ran out of time") % self._label(event, node.host)
        self._add(event, text, tone="stopped")

    def _node_withdrawn(self, event: Event) -> None:
        """Say that a task was not needed, unless the previous entry has given the cause."""
        last = self._entries[-1] if self._entries else None
        causes = ("timer_fired", "cancel_requested", "facts_changed")
        is_explained = last and last.at == event.at and last.kind in causes
        is_task = isinstance(self._node(event, event.node), specs.TaskSpec)
        # A for-each's items are left out, or an early decision would add a line for each item.
        if is_task and not is_explained and "item" not in event.data:
            self._say(event, _("%(what)s was no longer needed"))

    def _signalled(self, event: Event) -> None:
        outcome = event.data.get("outcome")
        result = people.past_tense(outcome or "", people.label_in(event))
        parts = {"what": self._label(event), "outcome": result}
        entry = self._add(event, _("%(what)s: %(outcome)s") % parts, tone=people.tone_of(outcome))
        entry.answers = list(self._answers(event))
        entry.is_a_decision = bool(outcome)

    def _step_completed(self, event: Event) -> None:
        """Add an entry for a step that has a label, unless only repeating timers lead to the step.

        An entry that would repeat the previous one is left out too. A for-each's items are counted,
        since the others may be running still, or may never finish.
        """
        graph = self._graph(event.instance.version_id)
        if not event.instance._node(event.node).has_label:
            return
        if graph and event.node in graph.nodes:  # It may be from before a migration.
            before = [graph.nodes[id] for id in graph.predecessors(event.node)]
            # Such a step, as a reminder, would add a line each time that its timer fires.
            if before and all(getattr(node, "every", None) for node in before):
                return
        if "item" in event.data:
            self._count_the_item(event)
            return
        text = _("%s was done") % self._label(event)
        if not self._entries or self._entries[-1].text != text:
            self._add(event, text)

    def _count_the_item(self, event: Event) -> None:
        """Add a finished item to the previous entry if that counts this step's, or to a new one."""
        what, last = self._label(event), self._entries[-1] if self._entries else None
        is_counting = last and last.items_done and last.text == _items_done(what, last.items_done)
        entry = last if last and is_counting else self._add(event, "")
        entry.items_done += 1
        entry.text = _items_done(what, entry.items_done)

    def _message_received(self, event: Event) -> None:
        if self._shown(event, event.node).has_label:
            self._say(event, _("%(what)s: the message arrived"))

    def _cancel_requested(self, event: Event) -> None:
        """Add an entry if the request itself, and not a child, was withdrawn or cancelled."""
        if event.instance_id != self._request.pk:
            return
        if event.actor_id is not None and event.actor_id == self._request.started_by_id:
            text = _("%s withdrew the request") % self._who(event)
            self._add(event, text, tone="stopped", comment=event.data.get("reason", ""))
        else:  # An operator's reason was written for other operators.
            self._add(event, _("The request was cancelled"), tone="stopped")

    def _suspended(self, event: Event) -> None:
        self._add(event, _("Put on hold"))

    def _resumed(self, event: Event) -> None:
        self._add(event, _("Resumed"))

    def _finished(self, event: Event) -> None:
        """Add an entry for how the request itself ended. Any other instance's end gets none."""
        request = self._request
        if event.instance_id != request.pk:
            return
        if request.status == "completed" and request.end_node:
            end = spoken(request._node(request.end_node).label)
            self._add(event, _("Finished: %s") % end, tone="over")
        elif request.status != "cancelled" or not any(
            entry.kind == "cancel_requested" for entry in self._entries
        ):
            tone = "over" if request.status == "completed" else "stopped"
            self._add(event, request.get_status_display(), tone=tone)

    def _say(self, event: Event, sentence: str, tone: str = "", **parts: str) -> None:
        """Add an entry, with the event's actor for `%(who)s` and its node's label for `%(what)s`.

        `parts` fills any other placeholders in the sentence.
        """
        parts |= {"who": self._who(event), "what": self._label(event)}
        self._add(event, sentence % parts, tone=tone)

    def _add(self, event: Event, text: str, **parts: Any) -> Entry:
        entry = Entry(event.pk, event.at, event.kind, text, **parts)
        self._entries.append(entry)
        return entry

    def _who(self, event: Event) -> str:
        """Name an event's actor, and the absent user too if the actor was a stand-in."""
        name = people.actor_of(event) or _("The system")
        if "on_behalf_of" not in event.data:
            return name
        other = self._names.get(str(event.data["on_behalf_of_id"]), event.data["on_behalf_of"])
        return _("%(user)s, standing in for %(other)s,") % {"user": name, "other": other}

    def _label(self, event: Event, node: str = "") -> str:
        """Return, in quotation marks, the label of `node`, or by default of the event's node."""
        task = None if node else self._tasks.get(event.data.get("task"))
        # The items of a for-each open in one line, which no single item's name would fit.
        if task and task._title and not (event.kind == "task_opened" and "item" in event.data):
            return quoted(spoken(task._title))
        return quoted(spoken(self._shown(event, node or event.node).label))

    def _shown(self, event: Event, id: str) -> presentation.ShownNode:
        """Return the object that gives the label of node `id`, for an entry about `event`.

        The instance may have been migrated since the event, so `PastVersions` chooses the version
        in which the id is looked up.
        """
        instance = event.instance
        return presentation.shown_node(instance.workflow, self._past.of(instance, event), id)

    def _node(self, event: Event, id: str) -> specs.NodeSpec | None:
        """Return the spec of node `id`, from the version that `PastVersions` chooses for `event`.

        Return None if that version lacks the node or cannot be read.
        """
        graph = self._graph(self._past.of(event.instance, event))
        return graph.nodes.get(id) if graph else None

    def _answers(self, event: Event) -> Iterator[Answer]:
        """Yield an `Answer` for each field that was submitted with a start or a task's completion.

        If a form was used, the event holds the answers ready to show. Otherwise they are made from
        the task's `data`, with secrets masked. The caller checks that the viewer may see them.
        """
        into = getattr(self._node(event, event.node), "into", None) or ""
        if "answers" in event.data:
            # Release 1.1 stored a secret's answers in clear, so they are masked here too.
            for answer in masked_answers(self._public(event, event.data["answers"]), into):
                files = [_attachment(event, file) for file in answer.get("files", ())]
                yield answers.worded(answer, files)
        elif task := self._tasks.get(event.data.get("task")):
            # The task has no form, or was completed under the first release. `into` names the
            # variable that received all its data, so a secret name there masks every value.
            shown = dict.fromkeys(task.data, MASK) if is_secret(into) else masked(task.data)
            named = [{"name": name, "value": value} for name, value in shown.items()]
            for answer in self._public(event, named):
                if words := in_words(answer["value"]):
                    yield Answer(spoken(answer["name"]), words)


_NARRATED_KINDS = [kind.value for kind in EventKind if hasattr(_Narrator, f"_{kind.value}")]


def _items_done(what: str, count: int) -> str:
    text = ngettext("%(what)s: %(count)d item done", "%(what)s: %(count)d items done", count)
    return text % {"what": what, "count": count}


def _assignments_at_opening(events: list[Event]) -> dict[Any, Event]:
    """Map the id of each task that opened with an assignee to the event of that assignment."""
    openings = {
        (event.data["task"], event.at, event.sequence)
        for event in events
        if event.kind == "task_opened"
    }
    return {
        event.data["task"]: event
        for event in events
        if event.kind == "task_assigned" and not (event.actor_name or "escalated" in event.data)
        if (event.data["task"], event.at, event.sequence - 1) in openings
    }


def _attachment(event: Event, file: Reference) -> Attachment:
    """Return the name of one of an event's files, with the numbers for its download link."""
    return Attachment(PurePosixPath(file["name"]).name, event.pk, files_of(event).index(file))
