"""Checks on what a toolbox offers, so that a mistake shows before an author comes upon it."""

from collections.abc import Collection, Iterator
from inspect import iscoroutinefunction, signature

from django.core import checks
from django.core.checks import CheckMessage, Error
from django.forms import BaseForm

from orchestra.core.graph.draft import Draft
from orchestra.core.values.calendars import Calendar
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.builder import Builder
from orchestra.definition.catalogue import catalogue
from orchestra.definition.declaration import Declaration
from orchestra.definition.definitions import Definition
from orchestra.definition.requests import RequestOptions
from orchestra.definition.toolbox import Tool, Toolbox

E016 = "orchestra.E016"


def as_a_workflow(toolbox: Toolbox) -> Definition:
    """Return a workflow that has a toolbox's subject, form and facts, and uses each step once."""
    from orchestra.designs import steps  # noqa: PLC0415 - A site with no toolbox never loads it.

    draft = Draft(toolbox.name)
    builder: Builder[object] = Builder(draft, None)
    last = builder.begin
    for name, tool in toolbox._steps.items():
        step = builder.step(steps.function_for(tool, {}), id=f"{name}()", **tool.options)
        last = last.then(step)
    last.then(builder.end("end"))
    facts = toolbox._facts
    return Declaration(
        draft=draft,
        label=toolbox.label,
        subject=facts.subject,
        options={},
        lane=None,
        schedule=None,
        requests=RequestOptions(facts.start_form, None, []),
        facts=facts,
    ).definition


def check_offers(toolbox: Toolbox) -> Iterator[CheckMessage]:
    """Check what only a toolbox has: its groups, calendar, calls, people and steps' settings."""
    groups = toolbox._groups
    are_names = isinstance(groups, Collection) and all(isinstance(one, str) for one in groups)
    if not (groups is None or callable(groups) or are_names):
        hint = "Give a list of names, or a function of the tenant."
        yield Error(f"groups is {show(groups)}.", hint, toolbox, E016)
    if not isinstance(toolbox._calendar, Calendar):
        yield Error(f"calendar is {show(toolbox._calendar)}.", "Give a Calendar.", toolbox, E016)
    for name in toolbox._calls:
        if not catalogue.in_code(name):
            hint = f"It must be a design. {suggest(name, catalogue.names_in_code())}"
            message = f"calls has {name!r}, which is not defined in code."
            yield checks.Info(message, hint, toolbox, "orchestra.I002")
    for tool in toolbox._people.values():
        if iscoroutinefunction(tool.function) or _misfit(tool, ()):
            message = f"{tool.name!r} cannot be called to find people."
            yield Error(message, f"Write def {tool.name}(ctx), with no async.", toolbox, E016)
    for tool in toolbox._steps.values():
        yield from _check_settings(toolbox, tool)


def _check_settings(toolbox: Toolbox, tool: Tool) -> Iterator[CheckMessage]:
    form = tool.settings
    if form is not None and not (isinstance(form, type) and issubclass(form, BaseForm)):
        message = f"The settings of {tool.name!r}, {show(form)}, are not a form class."
        yield Error(message, "Pass a Form.", toolbox, E016)
    elif misfit := _misfit(tool, getattr(form, "base_fields", ())):
        message = f"The settings of {tool.name!r} do not fit its arguments: {misfit}."
        hint = "It is called with ctx, and with each field of settings= by its name."
        if form is None or not _may_change_its_fields(form):
            yield Error(message, hint, toolbox, E016)
        else:
            yield checks.Warning(message, hint, toolbox, "orchestra.W016")


def _misfit(tool: Tool, names: Collection[str]) -> str:
    """Say why a tool's function cannot take a context and these keywords, or return ""."""
    try:
        signature(tool.function).bind(None, **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return ""


def _may_change_its_fields(form: type) -> bool:
    """Say whether a form has code of the site's that could change the keys of its data."""
    own = (base for base in form.__mro__[:-1] if not base.__module__.startswith("django."))
    return any(vars(base).keys() & {"__init__", "clean"} for base in own)
