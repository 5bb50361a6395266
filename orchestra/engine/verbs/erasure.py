"""Forgetting a person."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.utils.crypto import salted_hmac

from orchestra.core.values import storable_text
from orchestra.core.values.mistakes import show
from orchestra.exceptions import InvalidInput
from orchestra.models import Design, Instance, Message
from orchestra.store.database import alias
from orchestra.store.erasure import Erasure
from orchestra.store.identity import Identity
from orchestra.tracing import traced

NOT_COVERED = (
    "variables, keys, and the data of tasks and messages",
    "what designs and their trials say",
    "names within comments, reasons, answers and what people saw, other than e-mail addresses",
    "uploaded files, which a purge with PURGE_FILES deletes",
    "the user's own row, subjects, logs, and mail that was sent",
)


@dataclass(frozen=True)
class Forgotten:
    pseudonym: str
    events: int  # How many lines of history were changed.
    drafts: int
    mentioned_in: list[UUID]  # The instances whose data, keys or comments seem to name them.
    messages: list[UUID]  # The messages that do.
    designs: list[UUID]  # The designs whose drafts, releases or trials do.
    not_covered: tuple[str, ...] = NOT_COVERED

    def __str__(self) -> str:
        done = f"They are now {self.pseudonym!r} in {self.events} event(s)."
        return (
            f"{done if self.events else 'No event has that name.'} {self.drafts} draft(s) are gone."
            f" {len(self.mentioned_in)} instance(s), {len(self.messages)} message(s) and"
            f" {len(self.designs)} design(s) may still name them."
            f" Not covered: {'; '.join(self.not_covered)}."
        )


@traced
def forget(user: Any) -> Forgotten:
    """Replace a user's name in the history with a pseudonym, and delete their drafts.

    Call it before deleting the user. For one who is gone already, give the name that history shows,
    or a list with their address too. If it is interrupted, call it again.
    """
    person = _identify(user)
    erasure = Erasure(alias(), person)
    erasure.collect_from_history()
    drafts = erasure.drop_drafts()
    erasure.rewrite_the_rest()
    events = erasure.rewrite_what_events_say()
    of_designs = erasure.rewrite_what_publishers_said()
    instances = erasure.still_mentioned_in(Instance)
    messages = erasure.still_mentioned_in(Message)
    designs = erasure.still_mentioned_in(Design)
    erasure.unlink()
    # These go last, because a repeated call finds the person's history by these events.
    events |= erasure.rewrite_who_acted()
    of_designs |= erasure.rewrite_who_published()
    count = len(events) + len(of_designs)
    return Forgotten(person.pseudonym, count, drafts, instances, messages, designs)


def _identify(user: Any) -> Identity:
    """Collect the key and names of a user, or of a deleted user's names, and make a pseudonym."""
    model = get_user_model()
    if isinstance(user, model):
        address = getattr(user, model.get_email_field_name(), None)
        full_name = getattr(user, "get_full_name", str)()
        key = user.pk
        names = [user, user.get_username(), address, full_name]
    else:
        key = None
        names = list(user) if isinstance(user, list | tuple) else [user]
        if not names or not all(isinstance(name, str) and name.strip() for name in names):
            raise InvalidInput(f"Expected a user, or a deleted one's name, but got {show(user)}.")
    # It is keyed, so that nobody can test a guess at who it was.
    seed = str(names[0] if key is None else key)
    code = salted_hmac("orchestra.forget", seed, algorithm="sha256").hexdigest()[:8]
    spellings = {storable_text(str(name), 200).strip() for name in names if name}
    return Identity(key, f"Former user {code}", spellings - {""})
