"""Editing a condition in a panel: rows of field, comparison and value."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from orchestra.admin.designer.panels import AT_ONCE, Input, Panel, Section, select, text
from orchestra.core.expressions.parser import MAX_LENGTH
from orchestra.designs import conditions
from orchestra.designs.blueprint import MAX_ROWS, MAX_VALUE, Condition, Row
from orchestra.designs.values import MAX_DIGITS, Field
from orchestra.formats.forms import numbers


class ConditionInputs:
    """Adds the inputs of one condition to a section. `cleaned` gives the condition as posted.

    The inputs of a row suit the field that the row has in the draft. So choosing another field
    saves the form, and the page comes back with the right ones.
    """

    def __init__(
        self,
        panel: Panel,
        section: Section,
        prefix: str,
        condition: Condition,
        fields: Mapping[str, Field],
        *,
        takes_an_expression: bool = True,
    ) -> None:
        self._panel = panel
        self._prefix = prefix
        self._condition = condition
        self._fields = fields
        self._rows: list[Callable[[], Row | None]] = []
        self._join = self._expression = None
        if len(condition.rows) > 1:
            joins = [("all", _("All of these are true")), ("any", _("Any of these is true"))]
            self._join = self._input(
                "join", select(_("How they are joined"), joins), condition.join
            )
            section.row(self._join)
        for number, row in enumerate(condition.rows, 1):
            self._add_row(section, number, row)
        is_typed = bool(condition.expression)
        if len(condition.rows) < MAX_ROWS and panel.editing.may_edit and not is_typed:
            prompt = _("Add a condition…") if condition.rows else _("Choose what to test…")
            choices = [("", prompt), *self._choices()]
            new = self._input("new", select(prompt, choices, saves=True, required=False), "")
            self._rows.append(lambda: self._first_row(new.value))
            section.row(new)
        if takes_an_expression and (is_typed or not condition.rows):
            example = _("Such as: days > 5 and kind == 'unpaid'")
            typed = text(_("Or type an expression"), MAX_LENGTH, placeholder=example)
            self._expression = panel.input(f"{prefix}_expression", typed, condition.expression)
            section.row(self._expression)

    def cleaned(self) -> Condition:
        rows = tuple(filter(None, (row() for row in self._rows)))
        expression = self._expression.value if self._expression else self._condition.expression
        join = self._join.value if self._join else self._condition.join
        return Condition.checked(join=join, rows=rows, expression=expression)

    def _add_row(self, section: Section, number: int, row: Row) -> None:
        field = self._fields.get(row.field) or Field(row.field, row.field, row.type)
        choices = dict(self._choices()) | {row.field: field.label, "": _("(Remove this condition)")}
        chosen = select(_("Field of condition %d") % number, choices, saves=True, required=False)
        path = self._input(f"{number}_field", chosen, row.field)
        words = conditions.comparisons(row.type)
        words.setdefault(row.comparison, "…")
        how = select(_("Comparison of condition %d") % number, words, saves=True)
        comparison = self._input(f"{number}_comparison", how, row.comparison)
        value = None
        if conditions.takes_a_value(row.comparison):
            label = _("Value of condition %d") % number
            given = value_field(label, row.type, row.value, field.choices or self._results(row))
            value = self._input(f"{number}_value", given, row.value)
        section.row(path)
        section.row(comparison, value)

        def cleaned() -> Row | None:
            if path.value != row.field or field.type != row.type:
                return self._first_row(path.value)
            typed = as_stored(value.value) if value else row.value
            return row.changed(comparison=comparison.value, value=typed)

        self._rows.append(cleaned)

    def _results(self, row: Row) -> tuple[tuple[str, str], ...]:
        """Offer a table's results to pick from, since a mistyped one would never fit."""
        if row.comparison == "contains":
            return ()
        return tuple((text, text) for text in self._panel.setting.fields.results_for(row.field))

    def _first_row(self, path: str) -> Row | None:
        """Make the row with which a condition on a field begins, or with no field none."""
        if (field := self._fields.get(path)) is None:
            return None
        is_listed = bool(field.choices)
        comparison = "is" if is_listed else next(iter(conditions.comparisons(field.type)))
        value = "true" if field.type == "boolean" else ""
        return Row.checked(field=path, type=field.type, comparison=comparison, value=value)

    def _choices(self) -> list[tuple[str, str]]:
        return [(path, field.label) for path, field in self._fields.items()]

    def _input(self, name: str, form_field: forms.Field, initial: Any) -> Input:
        return self._panel.input(f"{self._prefix}_{name}", form_field, initial, hides_label=True)


def value_field(
    label: str, type: str, stored: str, choices: tuple[tuple[str, str], ...] = ()
) -> forms.Field:
    """Make the input for a value of a type. It may be left empty, which is a draft's problem."""
    if type == "boolean":
        choices = (("true", _("Yes")), ("false", _("No")))
    if choices or type == "choice":
        listed = {"": "…", **dict(choices)}
        listed.setdefault(stored, stored)
        return forms.ChoiceField(
            label=label, choices=listed, required=False, widget=forms.Select(AT_ONCE)
        )
    if type == "number":
        return numbers.DecimalField(label=label, max_digits=MAX_DIGITS - 1, required=False)
    if type == "date":
        widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
        return forms.DateField(label=label, required=False, widget=widget)
    return text(label, MAX_VALUE)


def as_stored(cleaned: Any) -> str:
    """Turn what `value_field` has cleaned into the text that `values.parsed` reads."""
    if isinstance(cleaned, Decimal):
        return f"{cleaned:f}"
    return "" if cleaned is None else str(cleaned)
