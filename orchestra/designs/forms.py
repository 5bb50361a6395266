"""The forms that an author builds. They are Camunda Forms, as JSON data."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from django.utils.text import Truncator

from orchestra.core.values.masking import is_secret
from orchestra.designs import keys, questions, values
from orchestra.designs.blueprint import Blueprint, Form
from orchestra.designs.roster import Roster
from orchestra.designs.values import Field
from orchestra.formats.forms.conversions import MISSING, as_text, value_at
from orchestra.formats.forms.files import FormFile, read_json
from orchestra.words import in_words

EMPTY: Form = {"type": "default", "components": []}
MAX_CACHED_FORM = 20_000  # Characters.
MAX_IN_A_SUMMARY = 3
MAX_SUMMARY_PART = 50


def read(form: Form) -> FormFile:
    """Read a form. Each page of the editor reads them all, so the short ones are kept."""
    text = json.dumps(form)
    return _read(text) if len(text) <= MAX_CACHED_FORM else _read.__wrapped__(text)


@lru_cache(maxsize=128)
def _read(text: str) -> FormFile:
    file = read_json(text, is_designed=True)
    extras = {"roster_of": Roster, "summary": staticmethod(partial(_summary, json.loads(text)))}
    return replace(file, form_class=type("Form", (file.form_class,), extras))


def fields_of(form: Form | None) -> Iterator[Field]:
    """Yield the variables that a form sets. What cannot be read as a field is passed over."""
    return filter(None, map(questions.field_of, questions.components_of(form)))


def component_of(form: Form | None, key: str) -> dict[str, Any] | None:
    """Return the top-level component that sets a variable, or None."""
    components = questions.components_of(form)
    return next((one for one in components if key in (one.get("key"), one.get("path"))), None)


def option_labels(blueprint: Blueprint) -> dict[str, dict[str, str]]:
    """Give the labels of each choice's options, by the choice's key."""
    asked = (field for node in blueprint.nodes for field in fields_of(getattr(node, "form", None)))
    return {field.path: dict(field.choices) for field in asked if field.choices}


def date_paths(blueprint: Blueprint) -> frozenset[str]:
    """Give the paths by which a text reads the answers that are dates, in a list's row too."""
    paths = set()
    for node in blueprint.nodes:
        for field in fields_of(getattr(node, "form", None)):
            if field.type == "date":
                paths |= {field.path, f"facts.{field.path}"}
            paths |= {f"{keys.ITEM}.{one.path}" for one in field.columns if one.type == "date"}
    return frozenset(paths)


def options_that_are_not_text(blueprint: Blueprint) -> dict[str, set[str]]:
    """Give by key the options of imported choices that are numbers, or yes and no, as written."""
    found: dict[str, set[str]] = {}
    for node in blueprint.nodes:
        for component in questions.components_of(getattr(node, "form", None)):
            options = component.get("values")
            for option in options if isinstance(options, list) else ():
                value = option.get("value") if isinstance(option, dict) else option
                if isinstance(value, int | float):
                    found.setdefault(str(component.get("key")), set()).add(as_text(value))
    return found


def _summary(form: Form, variables: Mapping[str, Any]) -> str:
    """Join a request's first few answers, by which a list tells it from others."""
    parts = []
    for field in fields_of(form):
        if field.columns and not is_secret(field.path):  # Its first cell stands for a list.
            column = field.columns[0]
            cell = value_at(variables, (field.path, 0, column.path))
            if cell is MISSING:  # Among facts, each cell has a name of its own.
                cell = variables.get(f"{field.path}.0.{column.path}")
            parts.append(_in_a_summary(column, cell))
        else:
            parts.append(_in_a_summary(field, variables.get(field.path)))
    return " · ".join([*filter(None, parts)][:MAX_IN_A_SUMMARY])


def _in_a_summary(field: Field, value: Any) -> str:
    if is_secret(field.path) or field.type not in ("text", "choice", "date", "number"):
        return ""
    if isinstance(value, dict | list):
        return ""
    text = as_text(value)
    words = dict(field.choices).get(text) or in_words(values.parsed(field.type, text)) or text
    return Truncator(" ".join(words.split())).chars(MAX_SUMMARY_PART)
