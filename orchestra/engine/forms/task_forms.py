"""A task's form: making it, and turning what it cleaned into the task's data."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import Model
from django.utils.datastructures import MultiValueDict

from orchestra.definition.bindings import binding
from orchestra.engine.forms.uploads import Uploads, storable
from orchestra.exceptions import InvalidInput
from orchestra.kernel.host import Fault
from orchestra.kernel.nodes.task import no_subject
from orchestra.kernel.triggers.base import Blocked
from orchestra.models import Task
from orchestra.store import locks, versions
from orchestra.store.database import alias
from orchestra.values import Variables, clean_variables

Given = Mapping[str, Any] | None


def submit(task: Task, data: Given, outcome: str | None, uploads: Uploads) -> Variables:
    """Validate under the lock, save the subject and any files, and give the task's data."""
    if data is not None and not isinstance(data, Mapping):
        raise InvalidInput(f"data must be a dict, not {type(data).__name__}.")
    form = make(task, data or {}, uploads.fresh(), outcome, lock=True)
    if form is None:
        if uploads.given:
            raise InvalidInput(f"The task {task.node!r} has no form, and so takes no files.")
        return clean_variables(data, "data")
    _as_posted(form)
    if not form.is_valid():
        raise ValidationError(form.errors.as_data())
    cleaned = dict(form.cleaned_data)
    if isinstance(form, forms.BaseModelForm):
        cleaned |= uploads.save_subject(form)
    return clean_variables(storable(cleaned, uploads), "data")


def make(
    task: Task, data: Given, files: Given, outcome: str | None, *, lock: bool
) -> forms.BaseForm | None:
    """Make the task's form, if it has one. `lock` is for the subject of a `ModelForm`."""
    if (kind := _form_class(task)) is None:
        return None
    arguments: dict[str, Any] = {"data": data, "files": files, "initial": task.draft}
    if data is not None or files is not None:
        del arguments["initial"]  # `changed_data` is then about the subject, and not the draft.
    if issubclass(kind, forms.BaseModelForm):
        arguments["instance"] = _subject(task, kind._meta.model, lock)
    form: Any = kind.__new__(kind)
    # Before `__init__`, which may want them.
    form.task = task
    form.outcome = outcome
    form.__init__(**arguments)
    return form  # type: ignore[no-any-return]


def _form_class(task: Task) -> Any:
    try:
        graph = versions.load(alias(), task.instance.version_id)
    except Fault as fault:
        raise Blocked(fault.message) from None
    if kind := binding(graph, task.node, "form"):
        return kind
    if getattr(graph.nodes.get(task.node), "form", None):
        hint = f"Bind it with flow.handler({task.node!r}, role='form')."
        raise Blocked(f"{task.workflow!r} no longer has the form of {task.node!r}. {hint}")
    return None


def _subject(task: Task, model: Any, lock: bool) -> Model:
    using = router.db_for_write(model)
    rows = model._base_manager.using(using).filter(pk=task.instance.subject_id).order_by()
    if lock and using == alias():
        rows = locks.locking(rows)
    for subject in rows:
        return subject  # type: ignore[no-any-return]
    raise Blocked(no_subject(task.node).message)


def _as_posted(form: forms.BaseForm) -> None:
    """Fields expect what a browser sends, and may crash on other shapes from JSON or a shell."""
    if isinstance(form.data, MultiValueDict):
        return
    form.data = data = dict(form.data)
    for name, value in data.items():
        field = form.fields.get(name)
        if isinstance(field, forms.JSONField | forms.BooleanField):
            continue
        if isinstance(value, bool):
            data[name] = str(value).lower()
        elif isinstance(value, int | float | Decimal | date | time | timedelta | UUID):
            data[name] = str(value)
        elif isinstance(value, list | dict) and not (field and hasattr(field.widget, "choices")):
            if field:
                raise ValidationError({name: ValidationError("Give one value.", code="invalid")})
            data[name] = str(value)  # It may be one part of a field, such as a date and a time.
