"""Taking one person's name out of what is stored. This is the only change that history allows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db.models import F, Model, Q, QuerySet, TextField
from django.db.models.functions import Cast

from orchestra.core.kernel.notes import TokenNotes
from orchestra.core.kernel.vocabulary import LIVE_INSTANCE, LIVE_TASK
from orchestra.core.values import codec, storable_text
from orchestra.models import (
    Design,
    Event,
    Incident,
    Instance,
    Message,
    Pause,
    Release,
    Task,
    Token,
    eligibility,
)
from orchestra.models.batch import Batch, BatchItem
from orchestra.models.delegation import Delegation
from orchestra.models.design import DesignEvent, EarlierDraft, Trial
from orchestra.models.notice import PendingNotice
from orchestra.store import locks
from orchestra.store.database import CHUNK, transact
from orchestra.store.identity import Identity
from orchestra.store.seals import entries, keys, releases, removals
from orchestra.store.seals.chain import Chain
from orchestra.store.seals.entries import Entry
from orchestra.store.seals.releases import DesignEntry
from orchestra.store.sql.table import Columns
from orchestra.store.transitions import StatusTransitions


class Erasure:
    """The steps of `engine.forget` for one person. Each step can safely be repeated."""

    def __init__(self, using: str, person: Identity) -> None:
        self._using = using
        self._person = person
        self._transitions = StatusTransitions(using)
        self._persons_families: set[UUID] = set()

    def collect_from_history(self) -> None:
        """Collect the person's former names, and the families in which they took part."""
        person = self._person
        events = self._rows(Event).filter(self._person_is_actor()).order_by()
        for acts in (events, self._rows(DesignEvent).filter(self._person_is_actor()).order_by()):
            person.names |= set(acts.values_list("actor_name", flat=True).distinct()) - {""}
        self._persons_families = set(events.values_list("instance__root", flat=True).distinct())
        if person.key is not None:
            tasks = self._rows(Task).filter(assignee=person.key).order_by()
            self._persons_families |= set(tasks.values_list("instance__root", flat=True))

    def _person_is_actor(self) -> Q:
        """Match the events whose actor is the person, by key or else by name."""
        by_name = Q(actor=None, actor_name__in=self._person.names)
        return by_name if self._person.key is None else by_name | Q(actor=self._person.key)

    def _is_persons_key(self, key: Any) -> bool:
        """Say whether a stored user key is the person's.

        For a deleted user, who is known only by name, any key that no user has counts as theirs.
        """
        if self._person.key is not None:
            return str(key) == str(self._person.key)
        return not self._rows(get_user_model()).filter(pk=eligibility.key_from(str(key))).exists()

    def drop_drafts(self) -> int:
        """Delete the person's drafts, and ownerless drafts of closed tasks, and count them."""
        tokens = self._rows(Token).filter(memo__has_key="drafts")
        roots = {
            token.root
            for token in _paged(tokens.annotate(root=F("instance__root")).only("memo"))
            if any(map(self._is_persons_key, token._notes.drafts))
        }
        # A task does not record who wrote its draft, and a closed task needs none.
        ownerless = Q(assignee=None) & ~Q(status__in=LIVE_TASK)
        held = Q(pk__in=[]) if self._person.key is None else Q(assignee=self._person.key)
        tasks = self._rows(Task).filter(ownerless | held).exclude(draft={})
        roots |= set(tasks.values_list("instance__root", flat=True))
        return sum(
            transact(self._using, partial(self._drop_drafts_of, root, tasks)) for root in roots
        )

    def _drop_drafts_of(self, root_id: UUID, tasks: QuerySet[Task]) -> int:
        """Delete the person's drafts in one family, under its lock, and count the tasks changed.

        `tasks` may have a draft by the person. The sequence number of each live instance is
        incremented, so that a turn which read the tokens without the lock fails its guard and does
        not write the drafts back.
        """
        locks.lock_family(self._using, locks.Family(root_id), locks.LockWait.FULL)
        drafts_of_others = {}
        for token in self._rows(Token).filter(instance__root=root_id, memo__has_key="drafts"):
            notes = TokenNotes(token.memo)
            kept = {k: draft for k, draft in notes.drafts.items() if not self._is_persons_key(k)}
            if kept != notes.drafts:
                notes.drafts = kept
                drafts_of_others[token.pk] = list(kept.values())
                self._transitions.rewrite(Token, token.pk, {"memo": notes.memo})
        changed = set(drafts_of_others)
        unclaimed = self._rows(Task).filter(token__in=changed, assignee=None).exclude(draft={})
        for task in (tasks | unclaimed).filter(instance__root=root_id):
            if task.draft not in drafts_of_others.get(task.token_id, ()):
                self._transitions.rewrite(Task, task.pk, {"draft": {}})
                changed.add(task.token_id)
        family = self._rows(Instance).live().filter(root=root_id)
        for id, sequence in family.values_list("pk", "sequence"):
            self._transitions.rewrite(Instance, id, {"sequence": sequence + 1})
        return len(changed)

    def rewrite_what_events_say(self) -> set[int]:
        """Replace the person's names in events' data, and return the ids of the changed events.

        What the task of an answer has seen is changed together with the answer's event.
        """
        mentions = self._mentions("text")
        if self._person.key is not None:
            # The person may have had a name at the time that is recorded nowhere else.
            mentions |= Q(text__contains='"assignee_id"') | Q(text__contains='"on_behalf_of_id"')
        events = self._rows(Event).annotate(text=Cast("data", TextField())).filter(mentions)
        # A secret fact is masked in the event, so its task alone may name the person.
        tasks = self._rows(Task).annotate(text=Cast("seen_record", TextField()))
        answers = self._rows(Event).filter(
            kind=Event.Kind.TASK_COMPLETED,
            instance__in=tasks.filter(self._mentions("text")).values("instance"),
        )
        erase = self._erased_entry
        return self._rewrite_events(events, erase) | self._rewrite_events(answers, erase)

    def rewrite_who_acted(self) -> set[int]:
        """Make the pseudonym the actor of the person's events, and return those events' ids."""
        events = self._rows(Event).filter(self._person_is_actor())
        return self._rewrite_events(events, self._erased_actor)

    def _erased_actor(self, entry: Entry) -> Entry:
        return replace(entry, actor_id=None, actor_name=self._person.pseudonym)

    def _rewrite_events(self, events: QuerySet[Event], erase: Callable[[Entry], Entry]) -> set[int]:
        """Apply `erase` to each event in its own transaction, and return the changed ids."""
        changed = set()
        for ids in _pages_of_keys(events):
            for entry in entries.load(self._rows(Event).filter(pk__in=ids)):
                if erase(entry) != entry:
                    transact(self._using, partial(self._rewrite_event, entry.id, erase))
                    changed.add(entry.id)
        return changed

    def _rewrite_event(self, id: int, erase: Callable[[Entry], Entry]) -> None:
        """Change one event and its task, and seal the change.

        The rows are read once under the chain's lock. What is checked against the old seal is
        therefore the very thing from which the new rows and the new seal are made.
        """
        locks.begin(self._using)
        chain = Chain(self._using) if keys.are_set() else None
        for before in entries.load(self._rows(Event).filter(pk=id)):  # It may have been purged.
            if (after := erase(before)) == before:
                continue
            if chain:
                removals.seal_forgetting(chain, before, after)
            changes = {}
            if after.data != before.data:
                changes["data"] = codec.decode(after.data)
            if (after.actor_id, after.actor_name) != (before.actor_id, before.actor_name):
                changes |= {"actor_id": after.actor_id, "actor_name": after.actor_name}
            if changes:
                self._transitions.rewrite(Event, id, changes)
            if after.task and after.task != before.task:
                seen = codec.decode(after.task.seen_record)
                self._transitions.rewrite(Task, after.task.id, {"seen_record": seen})

    def rewrite_what_publishers_said(self) -> set[int]:
        """Replace the person's address in designs' reasons and notes. Return the events' ids."""
        return self._rewrite_design_events(
            self._mentions("reason", "release__note"), self._erased_design_texts
        )

    def rewrite_who_published(self) -> set[int]:
        """Do as `rewrite_who_acted` does, in the history of designs."""
        return self._rewrite_design_events(self._person_is_actor(), self._erased_publisher)

    def _erased_design_texts(self, entry: DesignEntry) -> DesignEntry:
        erase = self._person.without_addresses
        release = replace(entry.release, note=erase(entry.release.note)) if entry.release else None
        return replace(entry, reason=erase(entry.reason), release=release)

    def _erased_publisher(self, entry: DesignEntry) -> DesignEntry:
        release = replace(entry.release, published_by_id=None) if entry.release else None
        return replace(entry, actor_id=None, actor_name=self._person.pseudonym, release=release)

    def _rewrite_design_events(
        self, which: Q, erase: Callable[[DesignEntry], DesignEntry]
    ) -> set[int]:
        pages = _pages_of_keys(self._rows(DesignEvent).filter(which))
        return {
            id
            for ids in pages
            for id in ids
            if transact(self._using, partial(self._rewrite_design_event, id, erase))
        }

    def _rewrite_design_event(self, id: int, erase: Callable[[DesignEntry], DesignEntry]) -> bool:
        """Change one event of a design and its release, seal that, and say if anything changed."""
        locks.begin(self._using)
        chain = Chain(self._using) if keys.are_set() else None
        [before] = releases.load(self._rows(DesignEvent).filter(pk=id))
        if (after := erase(before)) == before:
            return False
        if chain:
            removals.seal_forgetting_in_a_design(chain, before, after)
        # Only what differs is written, or this could undo another `forget` or a user's deletion.
        self._write_differences(DesignEvent, id, before, after, "actor_id", "actor_name", "reason")
        if after.release:
            old, new = before.release, after.release
            self._write_differences(Release, after.release_id, old, new, "note", "published_by_id")
        return True

    def _write_differences(
        self, model: type[Model], id: Any, old: object, new: object, *columns: str
    ) -> None:
        values = {column: getattr(new, column) for column in columns}
        if changes := {name: v for name, v in values.items() if v != getattr(old, name)}:
            self._transitions.rewrite(model, id, changes)

    def _erased_entry(self, entry: Entry) -> Entry:
        """Return an entry with the person's names out of its event's data and its task's record."""
        took_part = entry.root_id in self._persons_families
        data = _recoded(entry.data, partial(self._erased_data, entry, took_part))
        if task := entry.task:
            names = self._person.words if took_part else set()
            seen = _recoded(task.seen_record, partial(self._erased_answers, names=names))
            task = replace(task, seen_record=seen)
        return replace(entry, data=data, task=task)

    def _erased_data(self, event: Entry, took_part: bool, stored: Columns) -> Any:
        """Return a copy of an event's data without the person's names."""
        person = self._person
        data = dict(stored)
        for role in ("assignee", "on_behalf_of"):
            if event.kind == Event.Kind.TASK_CLAIMED and role == "assignee":
                if person.matches(event.actor_id, event.actor_name):
                    data[role] = person.pseudonym
            elif role in data and self._is_named(data, role):
                data |= {role: person.pseudonym, f"{role}_id": None}
        if "message" in data:
            data["message"] = person.without_names(data["message"], took_part=took_part)
        names = person.words if took_part else set()
        for key, value in data.items():
            if key in ("answers", "changes", "seen"):
                data[key] = self._erased_answers(value, names)
            else:
                data[key] = self._erased_values(value, names if key == "variables" else set(), key)
        return data

    def _erased_answers(self, value: Any, names: set[str]) -> Any:
        """Do as `_erased_values` does to answers or facts, but keep the names of their fields."""
        if isinstance(value, list):
            return [self._erased_answers(item, names) for item in value]
        if not isinstance(value, dict):
            return self._erased_values(value, names)
        erased = {}
        for key, item in value.items():
            if key in ("facts", "parts", "old_parts"):
                erased[key] = self._erased_answers(item, names)
            else:
                erased[key] = item if key == "name" else self._erased_values(item, names, key)
        return erased

    def _is_named(self, data: Columns, role: str) -> bool:
        """Say whether an event's data names the person in a role, such as "assignee".

        Unlike a foreign key, a key in the data is still there after its user is deleted.
        """
        key = data.get(f"{role}_id")
        has_their_name = data[role] in self._person.names
        if key is None:
            return has_their_name
        return (has_their_name or self._person.key is not None) and self._is_persons_key(key)

    def _erased_values(self, value: Any, names: set[str], key: str = "") -> Any:
        """Copy JSON data, replacing the person's e-mail address and any value in `names`."""
        if key in ("files", "label"):  # The name of a file is the only way to it.
            return value
        if isinstance(value, dict):
            return {key: self._erased_values(item, names, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._erased_values(item, names) for item in value]
        if not isinstance(value, str):
            return value
        return self._person.pseudonym if value in names else self._person.without_addresses(value)

    def rewrite_the_rest(self) -> None:
        """Replace the person's names in the columns of `_TEXTS`, and as the sender of messages."""
        person = self._person
        for model, names in _TEXTS.items():
            rows = self._rows(model).filter(self._mentions(*names))
            if model is Incident:
                rows = rows.annotate(root=F("instance__root"))
            self._rewrite(rows.only(*names), partial(self._erased_texts, names))
        sent = Q(sender_name__in=person.names)
        if person.key is not None:
            sent |= Q(sent_by=person.key)
        self._rewrite(self._rows(Message).filter(sent), self._erased_sender)
        self._rewrite(self._rows(PendingNotice).filter(kind="notify"), self._erased_notice)

    def _erased_notice(self, notice: PendingNotice) -> Columns:
        """Return the changes that take the person's names out of what a notice is to say."""
        variables = self._erased_values(notice.data["variables"], self._person.words)
        return {"data": notice.data | {"variables": variables}}

    def _erased_texts(self, names: tuple[str, ...], row: Any) -> Columns:
        """Return a row's text columns `names`, with the person's names replaced."""
        changes = {}
        for name in names:
            if not (text := getattr(row, name)):
                continue
            if name.endswith("reason"):  # People wrote it, and a login may be just a word there.
                text = self._person.without_addresses(text)
            else:
                took_part = getattr(row, "root", None) in self._persons_families
                text = self._person.without_names(
                    text, took_part=took_part or name == "discarded_by"
                )
            changes[name] = storable_text(text, row._meta.get_field(name).max_length or len(text))
        return changes

    def _erased_sender(self, message: Message) -> Columns:
        """Return the changes that make the pseudonym a message's sender, if the person sent it."""
        if not self._person.matches(message.sent_by_id, message.sender_name):
            return {}
        return {"sent_by_id": None, "sender_name": self._person.pseudonym}

    def unlink(self) -> None:
        """Clear the foreign keys to the person, through which pages would still show their name.

        Those of live instances stay, since a workflow may route by who started it or did a task.
        """
        if (key := self._person.key) is None:
            return
        for model, name, is_over in _LINKS:
            rows = self._rows(model).filter(is_over, **{name: key}).only(name)
            self._rewrite(rows, lambda row, name=name: {f"{name}_id": None})  # type: ignore[misc]
        absences = self._rows(Delegation).filter(user=key)
        self._rewrite(absences, lambda row: {"reason": "", "revoke_reason": ""})

    def still_mentioned_in(self, model: type[Model]) -> list[UUID]:
        """List the ids of the instances, messages or designs whose data still names the person."""
        found: set[UUID] = set()
        for part, id, columns in _SITES_DATA[model]:
            texts = {f"text_of_{name}": Cast(name, TextField()) for name in columns}
            rows = self._rows(part).annotate(**texts).filter(self._mentions(*texts)).order_by()
            for key, *values in rows.values_list(id, *texts):
                if any(self._person.is_in(value or "") for value in values):
                    found.add(key)
        return sorted(found)

    def _mentions(self, *columns: str) -> Q:
        """Match the rows in which any of these columns contains a name of the person."""
        match = Q(pk__in=[])
        for column in columns:
            for spelling in self._person.spellings:
                match |= Q(**{f"{column}__icontains": spelling})
        return match

    def _rewrite(self, rows: QuerySet[Any], changes_for: Callable[[Any], Columns]) -> set[Any]:
        """Apply `changes_for` to each row in its own transaction, and return the changed ids."""
        changed = set()
        for row in _paged(rows):
            changes = changes_for(row)
            if changes := {name: v for name, v in changes.items() if v != getattr(row, name)}:
                write = partial(self._transitions.rewrite, rows.model, row.pk, changes)
                transact(self._using, write)
                changed.add(row.pk)
        return changed

    def _rows(self, model: type[Model]) -> Any:
        return model._default_manager.using(self._using)


def _paged(rows: QuerySet[Any]) -> Iterator[Any]:
    """Yield rows a page at a time. Only keys are sorted: MySQL cannot sort large rows."""
    for chunk in _pages_of_keys(rows):
        yield from rows.filter(pk__in=chunk).order_by()


def _pages_of_keys(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    rest = ids = rows.order_by("pk").values_list("pk", flat=True)
    while chunk := list(rest[:CHUNK]):
        yield chunk
        rest = ids.filter(pk__gt=chunk[-1])


def _recoded(stored: Any, change: Callable[[Any], Any]) -> Any:
    """Apply a change to the values in stored JSON. If nothing changes, return that same JSON."""
    values = codec.decode(stored)
    changed = change(values)
    return stored if changed == values else codec.for_storage(changed)


_TEXTS: dict[type[Model], tuple[str, ...]] = {
    Incident: ("message", "traceback", "reason"),
    Message: ("error", "discarded_by", "reason", "discard_reason"),
    Batch: ("reason",),
    BatchItem: ("cause",),
    Delegation: ("reason", "revoke_reason"),
    Pause: ("reason",),
    PendingNotice: ("error",),
}


def _has_ended_for_good(root: str) -> Q:
    """Match rows whose root instance has ended and cannot be redriven, as a failed one can."""
    return ~Q(**{f"{root}__status__in": [*LIVE_INSTANCE, Instance.Status.FAILED]})


_ENDED = _has_ended_for_good("instance__root")
_LINKS: tuple[tuple[type[Model], str, Q], ...] = (
    (Instance, "started_by", _has_ended_for_good("root")),
    (Task, "assignee", _ENDED),
    (Task, "completed_by", _ENDED),
    (Incident, "resolved_by", Q()),
    (Batch, "created_by", Q(finished_at__isnull=False)),
    (Pause, "created_by", Q()),
    (Design, "changed_by", Q()),
)
_SITES_DATA: dict[type[Model], list[tuple[type[Model], str, tuple[str, ...]]]] = {
    Instance: [
        (Instance, "pk", ("variables", "memo", "unique_key", "idempotency_key")),
        (Token, "instance", ("locals", "memo")),
        (Task, "instance", ("data", "seen_record")),
        (Event, "instance", ("data",)),
    ],
    Message: [(Message, "pk", ("key", "variables"))],
    Design: [
        (Design, "pk", ("draft",)),
        (EarlierDraft, "design", ("draft",)),
        (Release, "design", ("blueprint", "note")),
        (DesignEvent, "design", ("reason", "failed_trials")),
        (Trial, "design", ("name", "script")),
    ],
}
