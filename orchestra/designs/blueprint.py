"""What a design's draft or release says. Releases store it, so no name here may ever change.

A node's exits are the flows that leave it, and each leads to a node. Their names are "next",
"on:<outcome>", "way:<n>" and "otherwise" for a choice, "branch:<n>" for parallel branches, and
"timeout", "error" and "change". A node that is in a parallel branch names that branch.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from django.utils.translation import gettext as _
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from orchestra.core.expressions.parser import MAX_LENGTH
from orchestra.core.graph.draft import MAX_STAGE
from orchestra.core.values import UNSTORABLE_TEXT
from orchestra.exceptions import InvalidInput
from orchestra.models.fields import digest

START = "start"
MAX_NODES = 500
MAX_EXITS = 20
MAX_ROWS = 8
MAX_PEOPLE = 100
MAX_LABEL = 200
MAX_TEXT = 5_000
MAX_VALUE = 100
MAX_AMOUNT = 1_000
MAX_FILES = 100
ID = r"^[a-z][a-z0-9_]{0,39}$"
# What an author can set on the nodes of an uploaded file. The file says all the rest.
SET_BESIDE_A_FILE = {"label", "stage", "instructions", "text", "people", "excluded", "form", "due"}
SET_BESIDE_A_FILE |= {"reminder", "is_private", "withdrawable", "tool", "settings"}
SET_BESIDE_A_FILE |= {"is_offered", "starters", "cron", "zone"}
# Those of them that BPMN cannot say, and that an export keeps in the attribute `orchestra:design`.
KEPT_IN_AN_EXPORT = {
    "stage",
    "is_private",
    "withdrawable",
    "is_offered",
    "starters",
    "cron",
    "zone",
}


def _storable(text: str) -> str:
    if UNSTORABLE_TEXT.search(text):
        raise ValueError("it has NUL or a lone surrogate, which cannot be stored")
    return text


Line = Annotated[str, Field(max_length=MAX_LABEL), AfterValidator(_storable)]
Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_storable)]
Value = Annotated[str, Field(max_length=MAX_VALUE), AfterValidator(_storable)]
Expression = Annotated[str, Field(max_length=MAX_LENGTH), AfterValidator(_storable)]
Lines = Annotated[tuple[Line, ...], Field(max_length=MAX_PEOPLE)]
Id = Annotated[str, Field(pattern=ID)]
# A field, as an expression reads it: "amount", "facts.amount" or "item.cost". It may be blank.
Path = Annotated[str, Field(pattern=r"^([^\W\d]\w{0,99}(\.[^\W\d]\w{0,99})?)?$")]
Paths = Annotated[tuple[Path, ...], Field(max_length=MAX_PEOPLE)]
Form = dict[str, Any]  # A Camunda Form.

ValueType = Literal[
    "text", "number", "date", "boolean", "choice", "person", "group", "file", "list", "other"
]
Comparison = Literal[
    "is",
    "is_not",
    "contains",
    "above",
    "at_least",
    "below",
    "at_most",
    "past",
    "future",
    "filled",
    "empty",
]
Unit = Literal["working_days", "working_hours", "days", "hours", "minutes"]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Make a part from what a user gave, or raise `InvalidInput`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    def changed(self, **changes: Any) -> Self:
        """Return a copy with other values, or raise `InvalidInput`."""
        values = {name: getattr(self, name) for name in type(self).model_fields}
        return self.checked(**values | changes)


class People(Part):
    users: Lines = ()  # By primary key.
    groups: Lines = ()
    requester: bool = False
    fields: Paths = ()  # Each holds a person.
    functions: Lines = ()  # The toolbox's.
    answerers: Annotated[tuple[Id, ...], Field(max_length=MAX_PEOPLE)] = ()  # Of these nodes.

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in People.model_fields)


class Row(Part):
    field: Path
    type: ValueType  # The field's, when the row was made. It says how to read `value`.
    comparison: Comparison
    value: Value = ""  # A number or a date as in ISO 8601, "true", "false", or any text.


class Condition(Part):
    """Rows of which all or any must hold, or in their place a typed expression."""

    join: Literal["all", "any"] = "all"
    rows: Annotated[tuple[Row, ...], Field(max_length=MAX_ROWS)] = ()
    expression: Expression = ""


class Time(Part):
    amount: Annotated[int, Field(ge=1, le=MAX_AMOUNT)]
    unit: Unit = "working_days"


class Exit(Part):
    name: Annotated[str, Field(pattern=r"^[a-z]+(:\w{1,60})?$")]
    to: Id
    label: Line = ""
    condition: Condition = Condition()

    @property
    def sort(self) -> str:
        """The part of the name before any colon, such as "on" or "timeout"."""
        return self.name.partition(":")[0]

    @property
    def outcome(self) -> str:
        return self.name.partition(":")[2]


class Node(Part):
    # The sorts of exit that this kind of node may have, with those of which it needs one first.
    main_exits: ClassVar[tuple[str, ...]] = ("next",)
    side_exits: ClassVar[tuple[str, ...]] = ()

    kind: str
    id: Id
    label: Line = ""
    stage: Annotated[Line, Field(max_length=MAX_STAGE)] = ""
    branch: Annotated[str, Field(max_length=100)] = ""  # As in "<parallel's id>/branch:1".
    exits: Annotated[tuple[Exit, ...], Field(max_length=MAX_EXITS)] = ()

    def people_settings(self) -> dict[str, People]:
        """Return, by name, those of this node's settings that list people."""
        return {name: value for name, value in vars(self).items() if isinstance(value, People)}

    def exit(self, name: str) -> Exit | None:
        return next((exit for exit in self.exits if exit.name == name), None)

    def exits_of(self, sort: str) -> list[Exit]:
        return [exit for exit in self.exits if exit.sort == sort]


class Start(Node):
    """The beginning. A flow that leads here begins the request's path again."""

    kind: Literal["start"]
    is_offered: bool = True  # People can start it from the inbox.
    form: Form | None = None  # Unless the toolbox has a start form.
    starters: Lines = ()  # Groups. With none, everyone may start it.
    message: Line = ""
    cron: Value = ""
    zone: Value = ""


class Waiting(Node):
    """A node at which a request can stay, and so can time out, be withdrawn or be edited."""

    side_exits: ClassVar[tuple[str, ...]] = ("timeout", "change")

    timeout: Time | None = None
    withdrawable: bool = False


class ForPeople(Waiting):
    instructions: Text = ""
    people: People = People()
    excluded: People = People()
    form: Form | None = None
    due: Time | None = None
    reminder: Time | None = None


class Task(ForPeople):
    main_exits: ClassVar[tuple[str, ...]] = ("next", "on")

    kind: Literal["task"]
    corrects: bool = False  # Its form is the one that started the request.
    is_private: bool = False  # The other participants do not see its answers.
    each: Path = ""  # A list, for each item of which it is repeated.


class Approval(ForPeople):
    main_exits: ClassVar[tuple[str, ...]] = ("on",)

    kind: Literal["approval"]
    need: Literal["one", "majority", "all"] = "one"


class Choice(Node):
    main_exits: ClassVar[tuple[str, ...]] = ("otherwise", "way")

    kind: Literal["choice"]


class Merge(Node):
    kind: Literal["merge"]


class Parallel(Node):
    main_exits: ClassVar[tuple[str, ...]] = ("branch",)

    kind: Literal["parallel"]


class Join(Node):
    kind: Literal["join"]
    of: Id  # The parallel node whose branches it waits for.


class Timer(Waiting):
    side_exits: ClassVar[tuple[str, ...]] = ("change",)

    kind: Literal["timer"]
    duration: Time = Time(amount=1)
    until: Path = ""  # A date, which overrides the duration.


class Receive(Waiting):
    kind: Literal["receive"]
    message: Line = ""
    key: Path = ""  # The field that the message's key must equal, or "subject" for the subject's.
    keeps: Paths = ()  # The variables that are taken from the message.


class Table(Node):
    kind: Literal["table"]
    dmn: Annotated[str, AfterValidator(_storable)] = ""


class Assign(Node):
    kind: Literal["assign"]
    variable: Line = ""  # Its name in words. Names with the same key are the same variable.
    type: Literal["text", "number", "date", "boolean"] = "text"
    value: Value = ""
    expression: Expression = ""  # It overrides the value.


class Notice(Node):
    kind: Literal["notice"]
    people: People = People()
    text: Text = ""


class Step(Node):
    side_exits: ClassVar[tuple[str, ...]] = ("error",)

    kind: Literal["step"]
    tool: Line
    # What the tool's form of settings posted, by the name of each input.
    settings: dict[Line, Annotated[tuple[Text, ...], Field(max_length=MAX_PEOPLE)]] = {}
    each: Path = ""


class Call(Waiting):
    side_exits: ClassVar[tuple[str, ...]] = ("timeout", "change", "error")

    kind: Literal["call"]
    workflow: Line = ""
    each: Path = ""


class End(Node):
    main_exits: ClassVar[tuple[str, ...]] = ()

    kind: Literal["end"]


class Drawn(Node):
    """An element of an uploaded file that has no settings but its name and stage."""

    kind: Literal["drawn"]
    tag: Line = ""  # As in "exclusiveGateway".


AnyNode = Annotated[
    Start
    | Task
    | Approval
    | Choice
    | Merge
    | Parallel
    | Join
    | Timer
    | Receive
    | Table
    | Assign
    | Notice
    | Step
    | Call
    | End
    | Drawn,
    Field(discriminator="kind"),
]


Source = Annotated[str, AfterValidator(_storable)]  # The text of a file.


class Upload(Part):
    """An analyst's files. They give the graph, and the blueprint's nodes only outline it."""

    diagram: Source  # BPMN.
    process: Line = ""
    decisions: Annotated[dict[Line, Source], Field(max_length=MAX_FILES)] = {}  # By file name.
    forms: Annotated[dict[Line, Source], Field(max_length=MAX_FILES)] = {}
    details: dict[Id, Line] = {}  # For each node, a digest of what the files say of it.
    outline: Line = ""  # What `outline_of` gives for the nodes.


def outline_of(nodes: Iterable[Node]) -> str:
    """Return a digest of all that an author cannot set on the nodes of an uploaded file."""
    parts = (
        node.model_dump_json(exclude=SET_BESIDE_A_FILE, exclude_defaults=True) for node in nodes
    )
    return digest("".join(parts))


class Blueprint(Part):
    label: Annotated[Line, Field(min_length=1)]
    nodes: tuple[AnyNode, ...]
    upload: Upload | None = None

    @cached_property
    def by_id(self) -> dict[str, Node]:
        return {node.id: node for node in self.nodes}

    @property
    def start(self) -> Start:
        node = self.by_id[START]
        assert isinstance(node, Start)
        return node

    def node(self, id: str) -> Node:
        """Return the node that a user named, or raise `InvalidInput`."""
        if id not in self.by_id:
            raise InvalidInput(_("That step is not in the draft."))
        return self.by_id[id]

    def as_text(self) -> str:
        """Return the JSON that is stored. Equal blueprints give the same text."""
        # Defaults are left out, so no default may ever change either.
        return self.model_dump_json(exclude_defaults=True)


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise InvalidInput(_("A design can have at most %d steps.") % MAX_NODES)


def read(text: str) -> Blueprint:
    return Blueprint.model_validate_json(text)


def explain(error: ValidationError) -> str:
    """Say what the first few values that pydantic refused are, and why."""
    details = error.errors(include_input=False)[:3]
    places = (".".join(str(part)[:40] for part in detail["loc"]) for detail in details)
    causes = (detail["msg"].removeprefix("Value error, ")[:200] for detail in details)
    return " ".join(f"{place}: {cause}." for place, cause in zip(places, causes, strict=True))
