"""Running a toolbox's step with the settings that an author gave it."""

from collections.abc import Callable, Mapping, Sequence
from inspect import iscoroutinefunction
from typing import Any

from asgiref.sync import sync_to_async
from django.utils.datastructures import MultiValueDict

from orchestra.definition.context import Context
from orchestra.definition.toolbox import Tool
from orchestra.exceptions import Fatal
from orchestra.words import as_the_site, labelled

Posted = Mapping[str, Sequence[str]]  # What a form's inputs sent, by their names.


def settings_form(tool: Tool, tenant: str, posted: Posted | None, **options: Any) -> Any:
    """Make a tool's form. Its `__init__` can read `self.tenant`, to confine its choices."""
    form = tool.settings.__new__(tool.settings)
    form.tenant = tenant
    data = None if posted is None else MultiValueDict({n: list(v) for n, v in posted.items()})
    form.__init__(data=data, **options)
    return form


def first_settings(tool: Tool, tenant: str) -> dict[str, list[str]]:
    """Return what a tool's form would post if nobody touched it."""
    posted = {}
    with as_the_site():
        for field in settings_form(tool, tenant, None) if tool.settings else ():
            value = field.value()
            if value is not None and value is not False:
                given = value if isinstance(value, list | tuple) else [value]
                posted[field.name] = [str(one) for one in given]
    return posted


def errors_in(tool: Tool, tenant: str, posted: Posted) -> list[str]:
    """List what a tool's form finds wrong with some settings."""
    if tool.settings is None:
        return []
    with as_the_site():
        form = settings_form(tool, tenant, posted)
        form.full_clean()
    return _errors_of(form)


def function_for(tool: Tool, posted: Posted) -> Callable[[Context[Any]], Any]:
    """Return the function of a step that uses a tool.

    The settings are cleaned for each run, so a row that they name is read afresh.
    """

    def arguments(ctx: Context[Any]) -> dict[str, Any]:
        if tool.settings is None:
            return {}
        # A date or a number must be read alike, whoever's request runs the step.
        with as_the_site():
            form = settings_form(tool, ctx.instance.tenant, posted)
            if not form.is_valid():
                raise Fatal(f"The step's settings are not valid: {' '.join(_errors_of(form))}")
        return dict(form.cleaned_data)

    def run(ctx: Context[Any]) -> Any:
        return tool.function(ctx, **arguments(ctx))

    async def arun(ctx: Context[Any]) -> Any:
        result = tool.function(ctx, **await sync_to_async(arguments)(ctx))
        return await result if iscoroutinefunction(tool.function) else result  # A stub is not.

    return arun if iscoroutinefunction(tool.function) else run


def _errors_of(form: Any) -> list[str]:
    return [
        labelled(form[name].label, message) if name in form.fields else message
        for name, messages in form.errors.items()
        for message in messages
    ]
