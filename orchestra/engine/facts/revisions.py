"""A revision: a signed record of what a task's page shows, against which an answer is compared.

It has a keyed digest of each item that is shown. Beside the digest it may have the item in words,
so that a page can show the old value beside the new. An item that only one side has counts as
unchanged, since a deploy may add or remove a fact.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.conf import settings
from django.core import signing
from django.utils.crypto import salted_hmac
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.values.facts import Fact, masked_fact
from orchestra.engine.facts.showing import Showing, options_of
from orchestra.engine.forms import starting_values, task_forms
from orchestra.engine.forms.building import AnyForm
from orchestra.exceptions import Changed, InvalidInput
from orchestra.models import Task
from orchestra.store.database import alias
from orchestra.words import answer_in_words, as_the_site, label_in_words

FIELD = "_revision"  # The name under which a page posts it.
SALT = "orchestra.revision"
MAX_WORDS = 300
MAX_LENGTH = 1_000_000


class Item(NamedTuple):
    """One thing that a page shows."""

    label: str
    value: Any
    words: str | None  # None if not everyone who may act on the task may read it.
    is_a_suggestion: bool = False  # The site's code made it up for a field that can be edited.


class Change(NamedTuple):
    """One thing that has changed, in words. `old` and `value` are None where that is not known."""

    label: str
    old: str | None
    value: str | None
    key: str
    is_a_suggestion: bool


def digest(secret: str, *parts: Any) -> str:
    """Return a short keyed digest of some values, which gives away nothing about them."""
    text = json.dumps(parts, default=starting_values.spelling, sort_keys=True)
    return signing.b64_encode(
        salted_hmac(SALT, text, secret, algorithm="sha256").digest()[:9]
    ).decode()


def secrets() -> list[Any]:
    return [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]


def of_task(task: Task, user: Any = None, *, without: Collection[str] = ()) -> str:
    """Return the revision of a task's page for a user, without the items with these keys.

    Raises `Blocked` if a fact or the form cannot be read.
    """
    items = _items(Showing([task], with_names=True), task)
    # With no user, these errors mean that the site's form needs one.
    with suppress(AttributeError, TypeError) if user is None else nullcontext():
        items |= _form_items(task, user)
    kept = {key: item for key, item in items.items() if key not in without}
    return _signed(task, kept, is_for_a_user=user is not None)


def of_stored_task(task: Task) -> str:
    """Return `task.revision`, from rows that are read now."""
    return of_task(Task.objects.using(alias()).select_related("instance", "token").get(pk=task.pk))


def of_rows(tasks: Sequence[Task]) -> dict[Task, str]:
    """Return the revisions for a list, which shows no forms. A task that fails is left out."""
    showing = Showing(tasks)
    found = {}
    for task in tasks:
        try:
            items = _items(showing, task)
        except Blocked:
            continue
        digests_only = {key: item._replace(words=None) for key, item in items.items()}
        found[task] = _signed(task, digests_only, is_for_a_user=False)
    return found


def _signed(task: Task, items: Mapping[str, Item], *, is_for_a_user: bool) -> str:
    recorded = {
        key: [digest(settings.SECRET_KEY, task.pk, key, item.value), item.words]
        for key, item in items.items()
    }
    content = {"task": task.pk.hex, "user": is_for_a_user, "items": recorded}
    return signing.Signer(salt=SALT).sign_object(content, compress=True)


@dataclass(frozen=True)
class Revision:
    """A revision whose signature has been checked."""

    task_id: Any
    secret: str
    is_for_a_user: bool  # The form was built for a user, and so must be again.
    items: dict[str, list[Any]]

    @classmethod
    def read(cls, given: object, task_id: Any) -> "Revision":
        """Check a revision that was sent for a task.

        One whose signature is wrong may date from another key, so it counts as out of date.
        """
        if not isinstance(given, str) or len(given) > MAX_LENGTH:
            raise InvalidInput("revision is the text that task.revision gave.")
        for secret in secrets():
            signer = signing.Signer(key=secret, salt=SALT, fallback_keys=[])
            try:
                content = signer.unsign_object(given)
            except signing.BadSignature:
                continue
            if content["task"] != task_id.hex:
                raise InvalidInput("That revision is of another task.")
            return cls(task_id, secret, content["user"], content["items"])
        raise Changed("That revision is not valid, so the task may have changed. Read it again.")

    def differs(self, key: str, value: Any) -> bool | None:
        """Say whether an item had another value, or return None if the revision lacks the item."""
        if key not in self.items:
            return None
        return bool(self.items[key][0] != digest(self.secret, self.task_id, key, value))

    def changes(self, showing: Showing, task: Task, user: Any) -> list[Change]:
        """List what is no longer as the page showed it."""
        items = _items(showing, task)
        if any(key.startswith(starting_values.PREFIX) for key in self.items):
            items |= _form_items(task, user if self.is_for_a_user else None)
        return self._changes_among(items)

    def changes_of_facts(self, task: Task) -> list[Change]:
        """List the facts that have changed, which can be told of a task that has closed too."""
        try:
            items = dict(_fact_items(Showing([task], with_names=True), task))
        except Fault:
            return []
        return self._changes_among(items)

    def _changes_among(self, items: Mapping[str, Item]) -> list[Change]:
        return [
            Change(item.label, self.items[key][1], item.words, key, item.is_a_suggestion)
            for key, item in items.items()
            if self.differs(key, item.value)
        ]

    def check(self, showing: Showing, task: Task, user: Any) -> None:
        """Raise `Changed` if anything is no longer as the page showed it."""
        if changes := self.changes(showing, task, user):
            labels = ", ".join(change.label for change in worth_showing(changes))
            message = f"The task {task.node!r} has changed since it was shown: {labels}."
            raise Changed(message, changes)


def worth_showing(changes: Sequence[Change]) -> list[Change]:
    """Leave out the changes that only repeat others, as a subject's text does its amount."""
    details = [change for change in changes if change.key not in ("subject", "description")]
    return list({change.label: change for change in reversed(details or changes)}.values())[::-1]


def _items(showing: Showing, task: Task) -> dict[str, Item]:
    """Return all that a task shows but for its form, by key."""
    try:
        items = dict(_fact_items(showing, task))
        description = showing.description(task)
        if description.read:
            with as_the_site():  # A translation may have other placeholders.
                read = showing.description(task).read
            items["description"] = Item(_("Description"), read, _cut(description.text))
    except Fault as fault:
        raise Blocked(fault.message) from None
    if text := showing.subject(task):
        items["subject"] = Item(_("Title"), text, _cut(text))
    return items


def _fact_items(showing: Showing, task: Task) -> Iterator[tuple[str, Item]]:
    """Yield the key and the item of each fact that participants are shown."""
    for id, facts in showing.facts(task).items():
        is_own = id == task.instance_id
        options = options_of(task.instance if is_own else showing.root(task))
        assert options
        # A task that is offered to anyone can be opened by users who take no part in the request.
        is_open_to_all = task._offer().anyone
        for fact in facts:
            if fact["name"] not in options.private:
                is_hidden = is_open_to_all or fact.get("private", False)
                words = None if is_hidden else _words(fact)
                key = f"{'fact' if is_own else 'root'}:{fact['name']}"
                yield key, Item(label_in_words(fact["label"]), fact["value"], words)


def _words(fact: Fact) -> str:
    return _cut(answer_in_words(masked_fact(fact)))


def _form_items(task: Task, user: Any) -> dict[str, Item]:
    """Return the values with which a task's form starts, were there no draft, by key."""

    def build() -> AnyForm | None:
        return task_forms.make(task, None, None, None, user, lock=False, draft={})

    return {
        key: Item(
            start.label,
            start.spelling,
            start.words and _cut(start.words),
            is_a_suggestion=start.is_made_up and start.is_editable,
        )
        for key, start in starting_values.of(build).items()
    }


def _cut(words: str) -> str:
    return Truncator(words).chars(MAX_WORDS)
