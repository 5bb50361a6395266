"""`Toolbox`: all that a workflow which is designed in the admin may use of the site."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from django.utils.translation import gettext_lazy as _

from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.values.calendars import Calendar
from orchestra.core.values.mistakes import show
from orchestra.definition.context import Context
from orchestra.definition.facts import FactOptions
from orchestra.definition.options import Duration, Limit, Retry
from orchestra.definition.wiring import Label
from orchestra.exceptions import DefinitionError

StepFunction = TypeVar("StepFunction", bound=Callable[..., Any])
PeopleFunction = TypeVar("PeopleFunction", bound=Callable[[Context[Any]], Any])
BUILT_IN = "basic"


class ToolOptions(TypedDict, total=False):
    background: bool
    retry: Retry | None
    queue: str
    timeout: Duration | None
    on_failure: Literal["incident", "fail"]
    abandon: bool
    limit: Limit | None
    compensate: Callable[[Context[Any]], object] | None


@dataclass
class Tool:
    """A step, or a way to find people, that a design can use. A release finds it by `name`."""

    name: str
    label: Label
    function: Callable[..., Any]
    settings: Any  # A form class, or None.
    options: ToolOptions


class Toolbox:
    """What the people who design a workflow may use. It registers itself under its name."""

    def __init__(
        self,
        name: str,
        *,
        label: Label = None,
        subject: type | None = None,
        start_form: type | None = None,
        facts: Sequence[str] | None = None,
        private_facts: Sequence[str] | None = None,
        groups: Collection[str] | Callable[[str], Iterable[str]] | None = None,
        calendar: Calendar | None = None,
        calls: Collection[Any] = (),
    ) -> None:
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME):
            raise DefinitionError(
                f"{show(name)} cannot name a toolbox. Give 1 to {MAX_NAME} printable characters."
            )
        if name in toolboxes or (name == BUILT_IN and type(self) is not _BuiltIn):
            raise DefinitionError(f"A toolbox named {name!r} exists. Choose another name.")
        for option, given in (("groups", groups), ("calls", calls)):
            if isinstance(given, str):
                raise DefinitionError(f"{name}: {option} is a list. Write [{given!r}].")
        self.name = name
        self.label: Label = _as_words(name) if label is None else label
        self._facts = FactOptions(facts, private_facts, subject, start_form)
        self._groups = groups
        self._calendar = calendar or Calendar()
        self._calls = [str(getattr(workflow, "name", workflow)) for workflow in calls]
        self._steps: dict[str, Tool] = {}
        self._people: dict[str, Tool] = {}
        if name != BUILT_IN:
            toolboxes[name] = self

    def __repr__(self) -> str:
        return f"<Toolbox {self.name!r}>"

    @overload
    def step(
        self,
        fn: StepFunction,
        *,
        label: Label = None,
        settings: type | None = None,
        **options: Unpack[ToolOptions],
    ) -> StepFunction: ...
    @overload
    def step(
        self, *, label: Label = None, settings: type | None = None, **options: Unpack[ToolOptions]
    ) -> Callable[[StepFunction], StepFunction]: ...
    def step(
        self,
        fn: Any = None,
        *,
        label: Label = None,
        settings: type | None = None,
        **options: Unpack[ToolOptions],
    ) -> Any:
        """Offer a function as a step. The cleaned data of the form `settings` are its arguments."""
        if fn is None:
            return lambda function: self.step(function, label=label, settings=settings, **options)
        if unknown := sorted(options.keys() - ToolOptions.__annotations__.keys()):
            raise DefinitionError(f"{self.name}: a toolbox's step has no option {unknown[0]!r}.")
        self._add(self._steps, fn, label, settings, options)
        return fn

    @overload
    def people(self, fn: PeopleFunction, *, label: Label = None) -> PeopleFunction: ...
    @overload
    def people(self, *, label: Label = None) -> Callable[[PeopleFunction], PeopleFunction]: ...
    def people(self, fn: Any = None, *, label: Label = None) -> Any:
        """Offer a way to find people: a function of `ctx` that gives a user, several, or None."""
        if fn is None:
            return lambda function: self.people(function, label=label)
        self._add(self._people, fn, label, None, {})
        return fn

    def _add(
        self, tools: dict[str, Tool], fn: Any, label: Label, settings: Any, options: ToolOptions
    ) -> None:
        name = getattr(fn, "__name__", "")
        if not (callable(fn) and name.isidentifier()):
            raise DefinitionError(f"{self.name}: {show(fn)} is no function with a name. Use def.")
        if name in tools:
            raise DefinitionError(f"{self.name}: two functions are named {name!r}. Rename one.")
        tools[name] = Tool(name, _as_words(name) if label is None else label, fn, settings, options)


def _as_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


class _BuiltIn(Toolbox):
    """It has no steps and no subject, so that a site with no code can design an approval."""


toolboxes: dict[str, Toolbox] = {}  # Those that the site's code declares.
built_in = _BuiltIn(BUILT_IN, label=_("Forms and approvals"))


def toolbox_named(name: str) -> Toolbox | None:
    return built_in if name == BUILT_IN else toolboxes.get(name)
