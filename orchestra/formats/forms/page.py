"""The parts of a form's page, for its template.

A part is a dict that describes one component. A `Placed` is a component at one position in the
form, such as a row of a list.
"""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from orchestra.formats.forms import prose
from orchestra.formats.forms.components import (
    Embedded,
    Gap,
    Group,
    Input,
    Kind,
    Repeated,
    Table,
    Text,
)
from orchestra.formats.forms.conversions import MISSING, as_list, as_text, value_at
from orchestra.formats.forms.formulas import Scope
from orchestra.formats.forms.limits import MAX_ROWS
from orchestra.formats.forms.people import FIND, PersonField
from orchestra.formats.forms.settling import Placed
from orchestra.formats.forms.submissions import html_name

Part = dict[str, Any]


def parts_of(form: forms.BaseForm, tree: list[Placed]) -> list[Part]:
    """Return the template's data for each component that is shown.

    Each part has an `id` among its siblings, by which the page's script finds it after an update.
    """
    return [
        part | {"id": number}
        for number, placed in enumerate(tree)
        if not placed.place.is_hidden and (part := _part(form, placed))
    ]


def _part(form: forms.BaseForm, placed: Placed) -> Part | None:
    component, scope = placed.component, placed.place.scope.for_show()
    label = component.label(scope)
    match component:
        case Input():
            return _input(form[placed.name], component, label, placed)
        case Repeated():
            return {"kind": "list", "label": label, **_list(form, component, placed)}
        case Group():
            parts = parts_of(form, placed.children)
            return {"kind": "group", "label": label, "parts": parts, "outlined": component.outlined}
        case Text():
            return {"kind": "text", "blocks": prose.blocks_of(component, scope)}
        case Table():
            return {"kind": "table", "label": label, **_table(component, scope)}
        case Embedded():
            names = list(_names_of(component.source(scope)))
            return {"kind": "embedded", "label": label, "what": component.kind, "names": names}
        case Gap():
            return {"kind": "gap", "has_line": component.has_line}
    return None


def _input(field: forms.BoundField, component: Input, label: str, placed: Placed) -> Part:
    """Return the template's data for an input, with a digest of its appearance as `look`."""
    scope = placed.place.scope.for_show()
    part = {
        "kind": "input",
        "label": label or component.key[-1],
        # A select stands in for a box that holds a secret.
        "is_checkbox": isinstance(field.field, forms.BooleanField)
        and not hasattr(field.field.widget, "masking"),
        "prefix": component.prefix(scope),
        "suffix": component.suffix(scope),
        "files": list(_names_of(field.initial)) if component.kind is Kind.FILE else [],
    }
    # While this stays the same, the script leaves the input alone, with what is typed in it.
    choices = list(getattr(field.field, "choices", ()))
    if isinstance(person := field.field, PersonField):
        choices = person.offer(field.value())
        if person.roster.everyone is None:
            part |= {"kind": "person", "search_name": FIND + field.name}
            part["found_nobody"] = bool(person.search) and not choices
    # A secret stays out of the digest, against which guesses could be tested.
    form: Any = field.form
    fixed_value = [field.initial] if field.field.disabled and not form.is_secret(field.name) else []
    look = [part, field.field.help_text, choices, field.field.widget.attrs, fixed_value]
    return part | {"field": field, "look": sha256(ascii(look).encode()).hexdigest()[:16]}


def _list(form: forms.BaseForm, component: Repeated, placed: Placed) -> Part:
    """Return the template's data for a repeated group: its rows, and whether they may change."""
    can_resize = component.can_resize and placed.place.is_open
    return {
        "name": placed.name,
        "html_name": html_name(placed.name),
        "numbers": ",".join(map(str, placed.rows)),
        "rows": [(str(number), parts_of(form, row)) for number, row in placed.rows.items()],
        "can_remove": can_resize,
        "can_add": can_resize and len(placed.rows) < MAX_ROWS,
    }


def _table(component: Table, scope: Scope) -> Part:
    rows = as_list(component.rows(scope))
    columns = [column for column in as_list(component.columns(scope)) if isinstance(column, dict)]
    keys = [as_text(column.get("key")) for column in columns]
    return {
        "headings": [as_text(column.get("label") or column.get("key")) for column in columns],
        "rows": [_cells(row, keys, scope) for row in rows[:MAX_ROWS]],
        "left_out": max(0, len(rows) - MAX_ROWS),
    }


def _cells(row: Any, keys: list[str], scope: Scope) -> list[str]:
    scope.budget.check()
    scope.budget.spend_on(keys)  # An empty cell takes room on the page too.
    return [scope.budget.spend_on(_cell(row, key)) for key in keys]


def _cell(row: Any, key: str) -> str:
    """Return the text of a table's cell. `key` is a member's name, or else a dotted path."""
    value = value_at(row, (key,))
    if value is MISSING:
        value = value_at(row, tuple(key.split(".")))
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    return "" if value is MISSING else as_text(value)


def _names_of(source: Any) -> Iterator[str]:
    """Yield a name to show for each URL, uploaded file or Camunda document reference."""
    for reference in as_list(source)[:MAX_ROWS]:
        if isinstance(reference, dict):
            name = value_at(reference, ("metadata", "fileName"))
            yield as_text(reference.get("documentId") if name is MISSING else name)
        elif (text := as_text(reference)).startswith("orchestra/"):
            yield PurePosixPath(text).name
        # A data URL is a file's whole content, and has no name to show.
        elif text and not text.startswith("data:"):
            yield text
