"""What history says of the decisions that an instance's steps have evaluated."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from orchestra.definition.catalogue import catalogue
from orchestra.models import Event, Instance
from orchestra.words import labelled

if TYPE_CHECKING:
    from orchestra.formats.dmn.tables import Input, Rule, Table

MAX_RULES = 30  # Of a larger table, only the rules that matched are shown.


@dataclass(frozen=True)
class ShownTable:
    name: str
    at: datetime
    summary: str
    table: Table | None  # None if the table has changed since it decided.
    rows: list[tuple[int, Rule, bool]]  # Each with its number, and whether it matched.
    inputs: list[tuple[Input, str]]  # Each with its value, if some cell could not test it.


def summary_of(data: dict[str, Any]) -> str:
    """Say which DMN rules matched, and why any value was null, from a step's event data."""
    tables = data.get("tables", ())
    sentences = [labelled(table["name"], _matched(table["rules"])) for table in tables]
    sentences += [f"{capfirst(remark).rstrip('.')}." for remark in data.get("remarks", ())]
    return " ".join(sentences)


def _matched(rules: list[int]) -> str:
    if not rules:
        return _("no rule matched.")
    numbers = ", ".join(map(str, rules))
    return ngettext("rule %s matched.", "rules %s matched.", len(rules)) % numbers


def tables_of(instance: Instance, events: list[Event]) -> list[ShownTable]:
    """Return each decision table as it was last used in `events`, which are newest first."""
    shown: dict[tuple[str, str], ShownTable] = {}
    for event in events:
        for used in event.data.get("tables", ()):
            if (event.node, used["id"]) not in shown:
                table = _table_if_unchanged(instance, event.node, used)
                rules = list(enumerate(table.rules, 1)) if table else []
                rows = [
                    (number, rule, number in used["rules"])
                    for number, rule in rules
                    if number in used["rules"] or len(rules) <= MAX_RULES
                ]
                heading = (used["name"], event.at, _matched(used["rules"]))
                shown[event.node, used["id"]] = ShownTable(
                    *heading, table, rows, _inputs(table, used)
                )
    return list(shown.values())


def _inputs(table: Table | None, used: dict[str, Any]) -> list[tuple[Input, str]]:
    """Pair each of a table's input columns with a value to show beside it, or with "".

    `used` is the event's record of the table. That record has an input's value only if some cell of
    the column could not be tested against the value.
    """
    untested = {entry["input"]: entry["was"] for entry in used.get("untested", ())}
    columns = table.inputs if table else ()
    return [(column, untested.get(index, "")) for index, column in enumerate(columns)]


def _table_if_unchanged(instance: Instance, node: str, used: dict[str, Any]) -> Table | None:
    """Return the table that an event used, or None if today's code has changed it."""
    # File formats are loaded at their first use.
    from orchestra.formats import dmn  # noqa: PLC0415
    from orchestra.formats.deciding import Decider  # noqa: PLC0415

    definition = catalogue.for_instance(instance)
    function = definition and definition.bindings.get((node, "run"))
    parts = function.decision.with_requirements() if isinstance(function, Decider) else []
    for part in parts:
        if isinstance(part, dmn.Decision) and part.id == used["id"]:
            return part.table if part.fingerprint == used["fingerprint"] else None
    return None
