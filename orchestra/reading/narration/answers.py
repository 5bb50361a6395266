"""Stored answers and facts, in words for their reader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.values.facts import Fact, masked_fact
from orchestra.engine.facts.showing import options_of
from orchestra.models import Instance
from orchestra.words import answer_in_words, label_in_words


@dataclass(frozen=True)
class Attachment:
    """A file, found by its event and its place among that event's files."""

    name: str
    event: int
    number: int


@dataclass(frozen=True)
class Answer:
    label: str
    value: str
    old: str | None = None  # The value before, if the answer edited one.
    files: Sequence[Attachment] = ()


def worded(stored: Mapping[str, Any], files: Sequence[Attachment] = ()) -> Answer:
    """Return a stored answer, or a masked fact, in the active language and time zone."""
    old = answer_in_words(stored, old=True) if "old" in stored else None
    value = answer_in_words(stored)
    if old and old == value and stored.get("is_a_file"):
        value = _("%s, with other content") % value
    return Answer(label_in_words(stored["label"]), value, old, files)


def public(stored: Iterable[Any], *instances: Instance) -> list[Any]:
    """Leave out the answers or facts that were private then, or are so in these workflows now."""
    private = {name for one in instances if (facts := options_of(one)) for name in facts.private}
    return [one for one in stored if not one.get("private") and one.get("name") not in private]


def of_facts(facts: Iterable[Fact], *instances: Instance) -> list[Answer]:
    """Return the facts that participants may read, but for any that is blank."""
    answers = [worded(masked_fact(fact)) for fact in public(facts, *instances)]
    return [answer for answer in answers if answer.value]
