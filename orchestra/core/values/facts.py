"""Facts as they are stored: what mattered about a request at one moment."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, NotRequired, TypedDict

from orchestra.core.values import Variables
from orchestra.core.values.masking import MASK, is_secret, masked


class Fact(TypedDict):
    name: str
    label: str
    value: Any  # Of a storable type. A related object is its key, and a file is its SHA-256.
    text: NotRequired[str]  # What people read instead: a choice's label, or an object's name.
    is_a_choice: NotRequired[bool]  # So the text is the site's own, and may be translated.
    is_a_file: NotRequired[bool]
    secret: NotRequired[bool]  # It is shown as a mask, whatever its name.
    private: NotRequired[bool]  # It is never shown to participants.
    is_shadowed: NotRequired[bool]  # It is a root's, and the child has a fact of the same name.


class SeenRecord(TypedDict):
    """What a task's page said when the task was answered."""

    subject: str
    label: str
    description: str
    facts: list[Fact]
    outcome_label: NotRequired[str]  # Of the outcome that was chosen, if it had a label.


class Difference(NamedTuple):
    old: Fact
    new: Fact


def values_of(facts: Iterable[Fact]) -> Variables:
    return {fact["name"]: fact["value"] for fact in facts}


def readable_values(facts: Iterable[Fact]) -> Variables:
    """Return the values that participants may read, with secrets masked."""
    return values_of(masked_fact(fact) for fact in facts if not fact.get("private"))


def values_for_a_text(facts: Iterable[Fact], text: str) -> Variables:
    """Like `readable_values`, with an object's name or a choice's label where a text prints one.

    A fact that some expression in the text computes with keeps its value.
    """
    shown = [masked_fact(fact) for fact in facts if not fact.get("private")]
    values = values_of(shown)
    for fact in shown:
        path = rf"facts\.{re.escape(fact['name'])}\b"
        if "text" in fact and not re.search(path, re.sub(rf"\$\{{\s*{path}\s*\}}", "", text)):
            values[fact["name"]] = fact["text"]
    return values


def merged(*lists: Iterable[Fact]) -> list[Fact]:
    """Join lists of facts. Of two with one name, the later is kept."""
    return list({fact["name"]: fact for facts in lists for fact in facts}.values())


def side_by_side(*lists: list[Fact]) -> list[Fact]:
    """Join a root's facts and its child's, and keep both of two that have one name."""
    *outer, own = lists or ([],)
    names = {fact["name"] for fact in own}
    joined = [fact.copy() for facts in outer for fact in facts]
    for fact in joined:
        if fact["name"] in names:
            fact["is_shadowed"] = True
    return [*joined, *own]


def without_repeats(facts: list[Fact]) -> list[Fact]:
    """Leave out each shadowed fact that only says what the child's does."""
    own = [(fact["name"], fact["value"]) for fact in facts if not fact.get("is_shadowed")]
    return [f for f in facts if not f.get("is_shadowed") or (f["name"], f["value"]) not in own]


def _key(fact: Fact) -> tuple[str, bool]:
    return fact["name"], fact.get("is_shadowed", False)


def differences(baseline: Iterable[Fact], present: Iterable[Fact]) -> list[Difference]:
    """Pair the facts whose values differ. One that either side lacks counts as unchanged."""
    by_key = {_key(fact): fact for fact in baseline}
    pairs = [Difference(by_key[_key(new)], new) for new in present if _key(new) in by_key]
    changed = [pair for pair in pairs if pair.old["value"] != pair.new["value"]]
    told = without_repeats([pair.new for pair in changed])
    return [pair for pair in changed if pair.new in told]


def masked_fact(fact: Fact) -> Fact:
    """Return a copy of a fact with its secrets masked."""
    shown = fact.copy()
    if fact.get("secret") or is_secret(fact["name"]):
        shown.pop("text", None)
        shown["value"] = fact["value"] if fact["value"] in (None, "") else MASK
    else:
        shown["value"] = masked(fact["value"])
    return shown


def masked_record(record: SeenRecord) -> SeenRecord:
    """Return a task's record as the event of its completion holds it."""
    return {**record, "facts": [masked_fact(fact) for fact in record["facts"]]}


def as_edits(changed: Iterable[Difference]) -> list[dict[str, Any]]:
    """Return changed facts as the history holds an edit: masked, and each with its old value."""
    edits = []
    for pair in changed:
        old, new = map(masked_fact, pair)
        edit = {**new, "old": old["value"]}
        edits.append(edit | {"old_text": old["text"]} if "text" in old else edit)
    return edits
