"""The small functions with which a file runs until a handler takes their place."""

from collections.abc import Callable
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from orchestra.formats.bpmn.reader import Reader


def nothing(ctx: object) -> None:
    """What a plain or manual task does."""


def starter(ctx: Any) -> Any:
    return ctx.instance.started_by


def _initiator(name: str, ctx: Any) -> Any:
    user = ctx.instance.started_by
    return str(user.get_username()) if user else ctx.variables.get(name)


def _error_code(ctx: Any) -> Any:
    return ctx.error and ctx.error.code


def _error_message(ctx: Any) -> Any:
    return ctx._masked_error


def variables_set_by(reader: Reader, event: Element, scope: str | None) -> list[str]:
    """Add a node for the variables in which an event is to leave who started, or what failed."""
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
    values = {name: {"role": f"values:{name}"} for name in wanted}
    id = reader.add(event, scope, {"kind": "assign", "values": values}, "set")
    for name, function in wanted.items():
        reader.draft.supply(id, f"values:{name}", function)
    return [id]
