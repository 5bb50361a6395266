"""“Shown only if”: a condition's rows as the FEEL that hides a question.

A row means what it does in `conditions`. A column reads another of its row as `this.<key>`.
"""

import re

from orchestra.designs import conditions, values
from orchestra.designs.blueprint import Condition, Row

ROW = "this"

_SIGNS = {"is": "=", "is_not": "!=", "above": ">", "at_least": ">=", "below": "<", "at_most": "<="}


def hide_for(condition: Condition) -> str | None:
    """Return a component's `conditional.hide`, or None if it is always shown."""
    if not condition.rows:
        return None
    word = " and " if condition.join == "all" else " or "
    # FEEL gives null for what it cannot compare, and such a row does not hold.
    return "=not(" + word.join(f"(({_row(row)}) = true)" for row in condition.rows) + ")"


def string(text: str) -> str:
    """Write text as a string that FEEL and JSON read alike."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + re.sub(r"[\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", escaped) + '"'


def _row(row: Row) -> str:
    # The quotes keep a key from being read as a keyword, or as the beginning of a longer name.
    path = ".".join(f"`{part}`" for part in row.field.split("."))
    is_filled = _is_filled(path)
    if row.type == "list":  # A row in which nothing is filled in does not count.
        cells = f"flatten(for one in {path} return get entries(one).value)"
        is_filled = f"(some cell in {cells} satisfies {_is_filled('cell')}) = true"
    if row.comparison in ("filled", "empty"):
        return is_filled if row.comparison == "filled" else f"not({is_filled})"
    left = f"date({path})" if row.type == "date" else path
    if not conditions.takes_a_value(row.comparison):
        return f"{left} {'<' if row.comparison == 'past' else '>'} today()"
    if (value := values.parsed(row.type, row.value)) is None:
        return "false"
    right = string(value) if isinstance(value, str) else values.literal(row.type, row.value)
    if row.type == "date":
        right = f'date("{value}")'
    elif row.type == "text":
        left, right = f"lower case({left})", f"lower case({right})"
    elif row.type == "choice":  # An imported option's value may be a number.
        left = f"string({left})"
    if row.comparison == "contains":
        return f"contains({left}, {right})"
    return f"{is_filled} and {left} {_SIGNS[row.comparison]} {right}"


def _is_filled(path: str) -> str:
    return f'not(list contains([null, "", []], {path}))'
