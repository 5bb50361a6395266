"""Reading one form, from JSON or from a BPMN element, into a Django form class."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from orchestra.core.values import UNSTORABLE_TEXT
from orchestra.formats.forms import camunda, flowable, inline
from orchestra.formats.forms.components import Component
from orchestra.formats.forms.form import AnalystsForm
from orchestra.formats.forms.limits import MAX_BYTES, MAX_DEPTH
from orchestra.formats.forms.reading import FormReport, Unreadable, check_keys

# A group is an object in a list, and the values of its fields have some depth of their own.
_MAX_JSON_DEPTH = 2 * MAX_DEPTH + 10


@dataclass(frozen=True)
class FormFile:
    """A form as it was read. With `problems`, its `form_class` shows them and is never valid."""

    id: str
    problems: list[str]
    warnings: list[str]
    form_class: type[AnalystsForm]


def read_inline(element: Element) -> FormFile | None:
    """Read the form that is written inside a user task or a start event, if there is one."""
    return _read(partial(inline.read, element)) if inline.has_a_form(element) else None


def read_json(data: bytes | str, *, is_designed: bool = False) -> FormFile:
    """Read a Camunda Form or a Flowable form. Whatever is wrong with it is among its problems."""
    return _read(partial(_components_of, data), is_designed=is_designed)


def _read(
    reader: Callable[[FormReport], tuple[Component, ...]], *, is_designed: bool = False
) -> FormFile:
    """Run a reader, and make a subclass of `AnalystsForm` with the components that it returns."""
    report = FormReport(is_designed=is_designed)
    problems = []
    try:
        components = reader(report)
        check_keys(components, report)
    except Unreadable as problem:
        components = ()
        problems.append(str(problem))
    attributes = {
        "components": components,
        "problems": tuple(problems),
        "can_change": report.can_change,
        "is_designed": is_designed,
    }
    return FormFile(report.id, problems, report.warnings, type("Form", (AnalystsForm,), attributes))


def _components_of(data: bytes | str, report: FormReport) -> tuple[Component, ...]:
    """Parse JSON, and read it as a Camunda Form or a Flowable form, whichever it is."""
    document = parse_json(data)
    if isinstance(document, dict) and isinstance(document.get("editorJson"), dict):
        document = document["editorJson"]  # As Flowable's modeler exports it with an app.
    if isinstance(document, dict) and "components" in document:
        return camunda.read(document, report)
    if isinstance(document, dict) and "fields" in document:
        return flowable.read(document, report)
    if isinstance(document, dict):
        # With its id, the file is still found by a task that names it, which then shows the
        # problem.
        report.id = str(document.get("id") or document.get("key") or "")
    raise Unreadable('The file is JSON, but not a form: it has no "components" or "fields".')


def parse_json(data: bytes | str) -> Any:
    """Parse a form's JSON within the size limits, or raise `Unreadable`."""
    if len(data) > MAX_BYTES:
        raise Unreadable("The form is larger than the limit of 2 MiB.")
    source = data.lstrip("\ufeff") if isinstance(data, str) else data
    try:
        document = json.loads(source, parse_float=Decimal, parse_constant=str)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Unreadable(f"The form is not valid JSON at {where}: {error.msg}.") from None
    except UnicodeError:
        if isinstance(data, bytes) and b"{" not in data[:20]:
            raise Unreadable("The form is not JSON. It may be a picture or an archive.") from None
        raise Unreadable("The form is neither UTF-8 nor UTF-16. Save it as UTF-8.") from None
    except RecursionError:
        raise Unreadable(f"The form is nested deeper than the limit of {MAX_DEPTH}.") from None
    except (ValueError, ArithmeticError):
        raise Unreadable("The form has a number that is too long.") from None
    _check(document, depth=0)
    return document


def _check(value: Any, depth: int) -> None:
    """Refuse JSON that is nested too deeply, or has text or numbers that cannot be stored."""
    if depth > _MAX_JSON_DEPTH:
        raise Unreadable(f"The form is nested deeper than the limit of {MAX_DEPTH}.")
    if isinstance(value, str) and UNSTORABLE_TEXT.search(value):
        raise Unreadable("The form has NUL or a lone surrogate in its text.")
    if isinstance(value, Decimal) and abs(value.adjusted()) > 1_000:
        raise Unreadable("The form has a number that is too long.")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth + 1)
