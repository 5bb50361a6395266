"""A workflow while it is being written.

Nothing is checked here, so that compiling can report all of a definition's mistakes at once.

A role says what a node's function is for, such as "run" or "compensate". A gap is a place in an
imported file at which a function can be bound.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from orchestra.core.expressions import wrong_calls_in
from orchestra.core.graph.document import flow_id
from orchestra.core.graph.fields import Function, Raw
from orchestra.core.graph.picture import Picture
from orchestra.core.graph.problems import Gap, Problem, Urgency
from orchestra.core.values.mistakes import show
from orchestra.exceptions import DefinitionError

MAX_STAGE = 64


@dataclass
class FromAFile:
    """Where Python may be bound to a workflow that was read from a file, by node and role."""

    is_for_another_engine: bool = False  # False for a file that orchestra exported.
    warnings: list[Problem] = field(default_factory=list)
    gaps: dict[tuple[str, str], Gap] = field(default_factory=dict)
    # The nodes that become a step when a handler is bound, each with the options to set then.
    replaceable: dict[str, Raw] = field(default_factory=dict)
    # The dict and the key at which a function would take the place of an expression.
    places: dict[tuple[str, str], tuple[Raw, str]] = field(default_factory=dict)
    # The bindings that came from the file, which a handler may replace.
    supplied: set[tuple[str, str]] = field(default_factory=set)
    # For a step, the other steps that share its handler, such as a listener's at each end event.
    twins: dict[str, list[str]] = field(default_factory=dict)
    # For external workers: each step's `camunda:properties`, and the process's version tag.
    extension_properties: dict[str, dict[str, str]] = field(default_factory=dict)
    version_tag: str | None = None

    def of_urgency(self, *urgencies: Urgency) -> list[Problem]:
        """Return the problem of each gap that has one of these urgencies."""
        return [gap.problem for gap in self.gaps.values() if gap.urgency in urgencies]


class Draft:
    """The unchecked nodes, flows and bound functions that the builder or a file's reader adds.

    `bindings` holds Python objects by node and role. `scopes` gives the scope of each node.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: list[Raw] = []
        self.flows: list[Raw] = []
        self.scopes: dict[str, str | None] = {}
        self.labels: dict[str, Any] = {}
        self.stages: dict[str, str] = {}
        self.descriptions: dict[str, Any] = {}
        self.outcome_labels: dict[str, dict[str, Any]] = {}  # By node, and then by outcome.
        self.shared: set[str] = set()  # The tasks whose answers all participants see.
        self.bindings: dict[tuple[str, str], Any] = {}
        self.numbered: set[str] = set()  # The ids that were made up from a position.
        self.positional: set[tuple[str, str]] = set()  # The bindings that depend on a position.
        self.problems: list[Problem] = []
        self.picture: Picture | None = None
        self.from_a_file = FromAFile()
        self.frozen = False
        self.revision = 0  # Rises with each change, so that a copy can tell when it is out of date.
        self._ordinals: Counter[tuple[str, ...]] = Counter()

    def add_node(self, kind: str, id: str, label: Any = None, **options: Any) -> None:
        self.begin_change()
        self.set_stage(id, options.pop("stage", None))
        given = {name: value for name, value in options.items() if value is not None}
        self.nodes.append({"kind": kind, "id": id, **given})
        self.scopes[str(id)] = options.get("scope")
        if label is not None:
            self.labels[str(id)] = label

    def set_stage(self, id: str, stage: object) -> None:
        """Note the stage that a subject is in once it has come to this node, if one is given."""
        if isinstance(stage, str) and 0 < len(stage) <= MAX_STAGE and stage.isprintable():
            self.stages[str(id)] = str(stage)
        elif stage is not None:
            hint = f"Give one line of plain text, of up to {MAX_STAGE} characters."
            self.complain(id, f"The stage of {id!r} is {show(stage)}.", hint)

    def add_flow(self, source: str, target: str, **condition: Any) -> None:
        """Add a flow. `condition` may give its `when`, `on` or `default`."""
        self.begin_change()
        ordinal = self.next_ordinal("flow", source, target)
        if "when" in condition:
            role = f"when:{flow_id(source, target, ordinal)}"
            # Empty text fails validation, where None would read as "always".
            condition["when"] = self.expression(source, role, condition["when"] or "")
        self.flows.append({"source": source, "target": target, "ordinal": ordinal, **condition})

    def next_ordinal(self, *key: str) -> int:
        """Count one more use of a key, and return the count, which starts at 1."""
        self._ordinals[key] += 1
        return self._ordinals[key]

    def expression(self, node: str, role: str, value: Any) -> Any:
        """Bind `value` if it is a function, and return what the document holds in its place."""
        if not callable(value):
            return value
        self.bind_function(node, role, value)
        # The id of a numbered boundary or of a flow can pass to another when the code is edited, so
        # an older version cannot find this function by the id alone.
        if node in self.numbered or role.startswith("when:"):
            self.positional.add((node, role))
        return Function(role=role)

    def bind_function(self, node: str, role: str, function: Callable[..., Any]) -> None:
        """Bind a function, and record a problem if it cannot be called with a context."""
        if not callable(function):
            self.complain(node, f"{node!r} is given {show(function)} to run.", "Pass a function.")
        elif inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            self.complain(node, f"{node!r} is given a generator function.", "Return a value.")
        elif not _takes_a_context(function, may_take_more=role == "run"):
            hint = "Give it one argument: the Context."
            self.complain(node, f"The function of {node!r} cannot be called with a context.", hint)
        self.bind(node, role, function)

    def bind(self, node: str, role: str, value: Any) -> None:
        """Store the Python object for a node and a role, without checking the object."""
        self.begin_change()
        self.bindings[str(node), role] = value

    def supply(self, node: str, role: str, value: Any) -> None:
        """Bind a default that comes from a file, which a site's handler may replace."""
        self.bind(node, role, value)
        self.from_a_file.supplied.add((node, role))

    def check_async_functions(self) -> None:
        """Record a problem for each async function that would not run as a job.

        Only a job can await. Any other function runs within a turn, which holds a lock.
        """
        inline = {node["id"] for node in self.nodes if not node.get("background")}
        for id in [node["id"] for node in self.nodes if node["kind"] == "function"]:
            inline.discard(id)
            bound = self.bindings.get((id, "run"))  # One that is read from a file may have none.
            if bound and not inspect.iscoroutinefunction(inspect.unwrap(bound)):
                self.complain(id, f"{id!r} is not async.", "Write `async def`.")
        for (node, role), function in self.bindings.items():
            is_job = role == "compensate" or (role == "run" and node not in inline)
            if inspect.iscoroutinefunction(function) and not is_job:
                hint = "Add background=True." if role == "run" else "Write a plain function."
                self.complain(node, f"{node!r} is given an async function to run inline.", hint)

    def check_texts(self) -> None:
        """Record a problem for each wrong call in a `${…}` of a description or a notice.

        A file's documentation may quote another engine's code, so its reader only warns.
        """
        for id, text in () if self.picture else self.descriptions.items():
            # A lazy translation cannot be read yet.
            for mistake in wrong_calls_in(text) if isinstance(text, str) else ():
                self.complain(id, f"The text of {id!r} has a bad call: {mistake}.", mistake.hint)

    def complain(self, node: str, message: str, hint: str) -> None:
        """Record a mistake at a node, for compiling to report with all the others."""
        self.problems.append(Problem(node, message, hint))

    def freeze(self) -> None:
        """Make every later change to the draft raise `DefinitionError`."""
        self.frozen = True
        # The registry copies the draft again whenever the revision has changed.
        self.revision += 1

    def begin_change(self) -> None:
        """Count a change that is about to be made, or refuse it if the draft is frozen."""
        if self.frozen:
            raise DefinitionError(
                f"{self.name}: the workflow has been used or checked, and cannot change now. "
                "Finish defining it in workflows.py."
            )
        self.revision += 1


def _takes_a_context(function: Callable[..., Any], *, may_take_more: bool) -> bool:
    try:
        signature = inspect.signature(function)
        (signature.bind_partial if may_take_more else signature.bind)(None)
    except TypeError:
        return False
    except ValueError:  # Some built-ins have no signature.
        pass
    return True
