"""Functions that the reader binds by itself. A site's handler can replace any of them."""

from collections.abc import Callable
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from orchestra.formats.bpmn.reader import Reader


def nothing(ctx: object) -> None:
    """Do nothing, as a plain or manual task does."""


def starter(ctx: Any) -> Any:
    # Gives the assignee of a task that the file assigns to `$INITIATOR`.
    return ctx.instance.started_by


def _initiator(name: str, ctx: Any) -> Any:
    """Return the login of the user who started the instance, or else keep the variable's value."""
    user = ctx.instance.started_by
    return str(user.get_username()) if user else ctx.variables.get(name)


def _error_code(ctx: Any) -> Any:
    return ctx.error and ctx.error.code


def _error_message(ctx: Any) -> Any:
    # Gives the caught error's message with secrets masked, since anyone may see the variable.
    return ctx._masked_error or None


def add_event_variables(reader: Reader, event: Element, scope: str | None) -> list[str]:
    """Add a node that sets the variables which an event names for the initiator or the error.

    Return a list with the node's id, or an empty list if the event names no such variable.
    """
    wanted: dict[str, Callable[[Any], Any]] = {}
    if event.tag == "startEvent" and (name := event.get("camunda:initiator")):
        wanted[name] = partial(_initiator, name)
    is_a_catcher = event.tag in ("startEvent", "boundaryEvent")
    for error in (part for part in event if is_a_catcher and part.tag == "errorEventDefinition"):
        if name := error.get("camunda:errorCodeVariable") or error.get("camunda:errorVariableName"):
            wanted[name] = _error_code
        if name := error.get("camunda:errorMessageVariable"):
            wanted[name] = _error_message
    if not wanted:
        return []
    # Each value refers to a function by its role, under which the function is supplied below.
    values = {name: {"role": f"values:{name}"} for name in wanted}
    id = reader.add(event, scope, {"kind": "assign", "values": values}, "set")
    for name, function in wanted.items():
        reader.draft.supply(id, f"values:{name}", function)
    return [id]
