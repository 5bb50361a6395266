"""What the readers share: taking settings from a file, and accounting for all that it says."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeVar

from orchestra.core.values.mistakes import Mistake, show
from orchestra.formats.forms.components import Component, Group, Input, Key, Keyed, Repeated
from orchestra.formats.forms.conversions import to_number
from orchestra.formats.forms.formulas import BLANK, Template, literal
from orchestra.formats.forms.limits import MAX_CHOICES, MAX_COMPONENTS, MAX_DEPTH, MAX_TEXT

T = TypeVar("T")

# The settings that say which answers are valid. A form that lost one would accept any answer.
_RULES = {"validate", "required", "min", "max", "decimalDigits", "increment", "disallowPassedDates"}
_RULES |= {"minLength", "maxLength", "minlength", "maxlength", "pattern", "regexPattern"}


class Unreadable(Exception):
    """The form cannot be shown at all. The message is a sentence that says why."""


@dataclass
class FormReport:
    """What is learnt about a form as it is read."""

    id: str = ""
    warnings: list[str] = field(default_factory=list)
    can_change: bool = False  # What it shows may depend on its answers.
    is_designed: bool = False  # It is a design's, and so may use orchestra's `properties`.
    _components: int = 0

    def count_a_component(self, depth: int) -> None:
        self._components += 1
        if self._components > MAX_COMPONENTS:
            raise Unreadable(f"The form has more than the limit of {MAX_COMPONENTS} components.")
        if depth > MAX_DEPTH:
            raise Unreadable(f"The form is nested deeper than the limit of {MAX_DEPTH}.")


class Settings:
    """The settings of a form or a component, from which a reader takes each one that it knows.

    A method that reads a setting removes it, and `report_the_rest` warns of those that are left.
    """

    def __init__(self, given: Mapping[str, Any], owner: str, report: FormReport) -> None:
        self._left = {name: value for name, value in given.items() if value not in (None, "")}
        self._nested: dict[str, Settings] = {}
        self.owner = owner  # Starts a sentence, as in "The field 'amount'".
        self.report = report

    def warn(self, predicate: str) -> None:
        """Record a warning. `predicate` is the rest of a sentence that starts with `owner`."""
        self.report.warnings.append(f"{self.owner} {predicate}")

    def leave_out(self, kind: str, *, is_needed: bool) -> None:
        """Warn of a component of an unknown type, or raise `Unreadable` if the form needs it."""
        if is_needed:
            raise Unreadable(f"{self.owner} is needed, and is of the unknown type {show(kind)}.")
        self.warn(f"is of the unknown type {show(kind)}, and is left out.")

    def ignore(self, *names: str) -> None:
        """Drop settings that change only how a form looks, or that are for its editor."""
        for name in names:
            self._left.pop(name, None)

    def peek(self, name: str) -> Any:
        return self._left.get(name)

    def take(self, name: str) -> Any:
        return self._left.pop(name, None)

    def text(self, name: str) -> str:
        value = self.take(name)
        if isinstance(value, list | dict):
            self._wrong(name, value, "text")
            return ""
        text = "" if value is None else str(value)
        if len(text) > MAX_TEXT:
            raise Unreadable(f"{self.owner} has more than {MAX_TEXT:,} characters in {name}.")
        return text

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.take(name)
        word = str(value).strip().lower()
        if word in ("true", "false"):
            return word == "true"
        if value is not None:
            self._wrong(name, value, "true or false")
        return default

    def number(self, name: str) -> Decimal | None:
        value = self.take(name)
        number = to_number(value)
        if number is None and value is not None:
            self._wrong(name, value, "a number")
        return number

    def count(self, name: str) -> int | None:
        """Take a setting that is a whole number from 0, or return None."""
        number = self.number(name)
        if number is not None and (number < 0 or number != int(number)):
            self._wrong(name, str(number), "a count")
            return None
        return None if number is None else int(number)

    def items(self, name: str) -> list[Any]:
        value = self.take(name)
        if value is None:
            return []
        if not isinstance(value, list):
            raise Unreadable(f"{self.owner} has {name} that are not a list.")
        if len(value) > MAX_CHOICES:
            raise Unreadable(f"{self.owner} has more than the limit of {MAX_CHOICES:,} {name}.")
        return value

    def nested(self, name: str) -> "Settings":
        """Take a setting that is an object, as settings whose leftovers are reported with these."""
        value = self.take(name)
        if not isinstance(value, dict | None):
            self._wrong(name, value, "an object")
        given = value if isinstance(value, dict) else {}
        return self._nested.setdefault(name, Settings(given, self.owner, self.report))

    def parsed(
        self, name: str, parse: Callable[[str], T], otherwise: T, effect: str = "It is ignored."
    ) -> T:
        """Take a setting that is an expression, a template or a pattern, and parse it.

        If it is absent, return `otherwise`. If it does not parse, also warn, ending with `effect`.
        """
        source = self.text(name)
        try:
            return parse(source) if source else otherwise
        except Mistake as mistake:
            self._drop(name, f"has {name} {show(source)}, which cannot be read: {mistake}.", effect)
            return otherwise

    def template(self, name: str, parse: Callable[[str], Template]) -> Template:
        """Take a setting that is a template. If it does not parse, warn and keep it as text."""
        source = self.peek(name)
        as_written = literal(source) if source and isinstance(source, str) else BLANK
        return self.parsed(name, parse, as_written, "It is shown as written.")

    def key(self, text: str) -> Key:
        """Split a dotted key into its parts, or raise `Unreadable` if it can name no variable."""
        parts = tuple(text.strip().split("."))
        if not text.strip():
            raise Unreadable(f"{self.owner} has no key, so its value has nowhere to go.")
        if len(parts) > MAX_DEPTH or len(text) > 200:
            raise Unreadable(f"{self.owner} has a key past {MAX_DEPTH} parts or 200 characters.")
        # In a field's name, a part that is all digits is the number of a row.
        if not all(parts) or any(map(str.isdigit, parts[1:])) or not text.isprintable():
            raise Unreadable(f"{self.owner} has the key {show(text)}, which names no variable.")
        return parts

    def report_the_rest(self, within: str = "") -> None:
        """Warn of each setting that no reader has taken. `within` is a prefix for its name."""
        for name, value in self._left.items():
            # A setting that is off or empty asks for nothing.
            if value is not False and value not in ([], {}):
                self.warn(f"has the setting {show(within + name)}, which is ignored.")
        for name, settings in self._nested.items():
            settings.report_the_rest(f"{within}{name}.")

    def _wrong(self, name: str, value: Any, expected: str) -> None:
        self._drop(name, f"has {name} {show(value)}, which is not {expected}.", "It is ignored.")

    def _drop(self, name: str, predicate: str, effect: str) -> None:
        """Warn of a setting that cannot be read, or raise `Unreadable` if it is a rule."""
        if name in _RULES:
            raise Unreadable(f"{self.owner} {predicate}")
        self.warn(f"{predicate} {effect}")


def check_keys(components: tuple[Component, ...], report: FormReport) -> None:
    """Refuse keys that would overwrite each other.

    Two inputs may share a key, with a warning, since conditions may show only one at a time.
    """
    seen: dict[Key, Keyed] = {}
    for key, component in _keyed(components, ()):
        earlier = seen.setdefault(key, component)
        if earlier is component:
            continue
        name = ".".join(key)
        if not (isinstance(earlier, Input) and isinstance(component, Input)):
            raise Unreadable(f"The key {name!r} is used twice.")
        report.warnings.append(
            f"The field {name!r} is there twice. While both apply, only the first is shown."
        )
    for key, component in seen.items():
        for whole in (key[:length] for length in range(1, len(key))):
            if whole in seen:
                raise Unreadable(f"The key {'.'.join(key)!r} is inside {'.'.join(whole)!r}.")
        if isinstance(component, Repeated):
            check_keys(component.components, report)


def _keyed(components: tuple[Component, ...], outer: Key) -> Iterator[tuple[Key, Keyed]]:
    """Yield each keyed component with its full key, looking into groups but not into lists."""
    for component in components:
        if isinstance(component, Group) and not isinstance(component, Repeated):
            yield from _keyed(component.components, outer + component.key)
        elif isinstance(component, Keyed):
            yield outer + component.key, component
