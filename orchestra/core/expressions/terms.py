"""The nodes of a parsed expression. Each computes its value from a `Reading`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

from orchestra.core.expressions.budget import Budget, spend_on
from orchestra.core.expressions.errors import EvaluationError, UnknownName
from orchestra.core.expressions.operators import (
    describe,
    kind,
    quoted,
    secret_was_read,
)
from orchestra.core.values.masking import MASK, is_secret, masked
from orchestra.core.values.mistakes import Mistake, show

MAX_DEPTH = 100


@dataclass(slots=True)
class Reading:
    """One evaluation's inputs, and a record of the variables it read, for an incident to show."""

    variables: Mapping[str, Any]
    now: datetime
    zone: tzinfo = UTC
    read: dict[str, Any] = field(default_factory=dict)
    secret_paths: tuple[str, ...] = ()  # Paths whose key marks a secret, as in `a['token']`.
    remarks: list[str] = field(default_factory=list)  # Why FEEL has given null.

    def __str__(self) -> str:
        return ", ".join(f"{name} = {show(value)}" for name, value in self._shown().items())

    def evaluate(self, term: "Term", convert: Callable[[Any], Any] = lambda value: value) -> Any:
        """Evaluate a term within a budget, and return the value after `convert`.

        Once the term has read a secret, its error messages quote no value.
        """
        # A secret has been read if masking changes any of the values read so far.
        reset = secret_was_read.set(lambda: self._shown() != self.read)
        try:
            with Budget():
                return convert(term.value(self))
        finally:
            secret_was_read.reset(reset)

    def _shown(self) -> dict[str, Any]:
        """Return the values that were read, by path, with secrets masked."""
        return {
            path: MASK if path.startswith(self.secret_paths) else value
            for path, value in masked(self.read).items()
        }


class Term:
    """A node of a parsed expression. Calling `value` with a `Reading` evaluates it."""

    def __init__(
        self, value: Callable[[Reading], Any], *parts: "Term", path: str = "", operator: str = ""
    ) -> None:
        self.value = value
        self.parts = parts
        self.path = path  # For a variable or a member of one, its spelling, as in "order.total".
        self.operator = operator  # "and", "or", or the sign of a comparison. Otherwise empty.
        # A mistake that the check reports, but that a stored version may hold and must still load.
        self.wrong_call: Mistake | None = next((p.wrong_call for p in parts if p.wrong_call), None)
        self.argument_name = ""  # For `name = value`, which looks like an argument by name.
        self.size: int = 1 + sum(part.size for part in parts)
        self.depth: int = 1 + max((part.depth for part in parts), default=0)
        if self.depth > MAX_DEPTH:
            raise Mistake("it is nested too deeply", f"The limit is {MAX_DEPTH} operations deep.")


class Constant(Term):
    def __init__(self, constant: Any) -> None:
        super().__init__(lambda reading: constant)
        self.constant = constant


def applied(function: Callable[..., Any], *parts: Term) -> Term:
    """Return a term that calls `function` with the values of `parts`."""
    return Term(lambda reading: function(*[part.value(reading) for part in parts]), *parts)


def built(function: Callable[..., Any], *parts: Term) -> Term:
    """Return a term that builds a list, a dict or a text by calling `function` on `parts`.

    Unlike `applied`, it charges the budget for the arguments, since the result holds all of them.
    """

    def build(*values: Any) -> Any:
        spend_on(*values)
        return function(*values)

    return applied(build, *parts)


def variable(name: str) -> Term:
    """Return a term that reads a variable, and records the read."""

    def value(reading: Reading) -> Any:
        try:
            variable_value = reading.read[name] = reading.variables[name]
        except KeyError:
            hint = "; to read the subject, pass a function of ctx" if name == "subject" else ""
            raise UnknownName(f"there is no variable {name!r}{hint}") from None
        return variable_value

    return Term(value, path=name)


def member(owner: Term, key: Term, spelling: str) -> Term:
    """Return a term for `owner.key` or `owner[key]`. `spelling` is the text after the owner."""

    def value(reading: Reading) -> Any:
        return read_member(reading, owner.value(reading), key.value(reading), owner.path, spelling)

    return Term(value, owner, key, path=owner.path and owner.path + spelling)


def read_member(reading: Reading, container: Any, key: Any, owner_path: str, spelling: str) -> Any:
    """Return `container[key]`, and record that read in place of the read of the whole container.

    `owner_path` and `spelling` are how the expression writes the two, as in "order" and ".total".
    """
    is_written = spelling.startswith(".")
    item = _member(container, key, owner_path or "the value", key_is_written=is_written)
    if owner_path:
        path = owner_path + spelling
        if isinstance(key, str) and is_secret(key):
            # A path such as `a[…]` does not show its key, so masking by name would miss it.
            reading.secret_paths += (path,)
        reading.read.pop(owner_path, None)
        reading.read[path] = item
    return item


def defined(term: Term) -> Term:
    """Return a term that says whether `term` can be read without an unknown name."""

    def value(reading: Reading) -> bool:
        try:
            term.value(reading)
        except UnknownName:
            return False
        return True

    return Term(value, term)


def _member(container: Any, key: Any, path: str, *, key_is_written: bool) -> Any:
    """Look up a key in a dict, or an index in a list.

    An error quotes a key that is written in the expression. A computed key may be masked.
    """
    if isinstance(container, dict) and isinstance(key, str) and key in container:
        return container[key]
    if isinstance(container, list) and type(key) is int and -len(container) <= key < len(container):
        return container[key]
    if kind(key) not in ("text", "number"):
        raise EvaluationError(f"{describe(key)} cannot be an index")
    raise UnknownName(f"{path} has no {show(key) if key_is_written else quoted(key)}")
