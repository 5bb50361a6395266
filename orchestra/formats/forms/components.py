"""What a form is made of, whichever kind of file it came from."""

from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from orchestra.formats.forms.formulas import BLANK, NOTHING, Formula, Template
from orchestra.formats.forms.patterns import Pattern

Key = tuple[str, ...]  # The parts of a dotted key.


class Kind(Enum):
    TEXT = auto()
    LONG_TEXT = auto()
    PASSWORD = auto()
    NUMBER = auto()
    CHECKBOX = auto()
    DATE = auto()
    TIME = auto()
    DATETIME = auto()
    SELECT = auto()
    RADIO = auto()
    CHECKLIST = auto()
    FILE = auto()
    PERSON = auto()


class Zone(Enum):
    """How a time that is stored as text shows its time zone."""

    NONE = "no_timezone"
    OFFSET = "utc_offset"
    UTC = "utc_normalized"


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What an input's value must satisfy. A `Formula` may depend on the form's other values."""

    required: bool = False
    min_value: Formula = NOTHING
    max_value: Formula = NOTHING
    below: Formula = NOTHING  # An exclusive maximum.
    min_length: Formula = NOTHING
    max_length: Formula = NOTHING
    pattern: Pattern | None = None
    pattern_message: str = ""
    is_email: bool = False
    is_phone: bool = False
    decimal_places: int | None = None
    step: Decimal | None = None
    not_in_the_past: bool = False
    file_types: Template = BLANK
    hold_if_read_only: bool = False  # A value that breaks them then blocks the whole form.


@dataclass(frozen=True, kw_only=True, eq=False)
class Component:
    label: Template = BLANK
    hide: Formula = NOTHING


@dataclass(frozen=True, kw_only=True, eq=False)
class Keyed(Component):
    """A component whose value is stored in the variable, or the member of one, that `key` names."""

    key: Key = ()
    read_only: Formula = NOTHING  # It cannot be changed, and its value is stored as it is.
    disabled: Formula = NOTHING  # It cannot be changed, and is not stored.
    is_cleared_when_hidden: bool = False  # Otherwise its variable keeps its value.


@dataclass(frozen=True, kw_only=True, eq=False)
class Input(Keyed):
    kind: Kind
    name: str = ""  # What it is called in a submission, if that is not its key.
    description: Template = BLANK
    placeholder: str = ""
    prefix: Template = BLANK
    suffix: Template = BLANK
    default: Formula = NOTHING
    blank: Any = None  # What is stored if it is left empty.
    rules: Rules = Rules()
    options: Formula = NOTHING
    many_files: Formula = NOTHING
    as_text: bool = False  # Whether a number, a date or a time is stored as text.
    zone: Zone = Zone.NONE
    date_format: str = ""  # For `strptime`. ISO 8601 is always understood.


@dataclass(frozen=True, kw_only=True, eq=False)
class Computed(Keyed):
    """A value that is stored and not shown."""

    formula: Formula


@dataclass(frozen=True, kw_only=True, eq=False)
class Group(Keyed):
    components: tuple[Component, ...]
    outlined: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Repeated(Group):
    """A list of dicts, with the same components for each."""

    initial_rows: int = 1
    can_resize: bool = False
    needs_a_row: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Text(Component):
    content: Template
    syntax: str = "plain"  # Or "markdown", "html" or "heading".


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(Component):
    rows: Formula
    columns: Formula


@dataclass(frozen=True, kw_only=True, eq=False)
class Embedded(Component):
    """An image, a page or documents. They are named, and never fetched."""

    kind: str
    source: Formula


@dataclass(frozen=True, kw_only=True, eq=False)
class Gap(Component):
    """Empty space, or a horizontal line."""

    has_line: bool = False
