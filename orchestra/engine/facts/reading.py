"""Reading the present facts of an instance, from its subject and its variables."""

from collections.abc import Mapping
from contextlib import nullcontext
from copy import copy
from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.core.files.storage import default_storage
from django.db import DatabaseError, router, transaction
from django.db.models import Field, Model
from django.db.models.fields.files import FieldFile
from django.utils.choices import flatten_choices

from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.core.values import clean, storable_text
from orchestra.core.values.facts import Fact
from orchestra.core.values.masking import hide
from orchestra.core.values.mistakes import show
from orchestra.definition.facts import FactOptions, follow, label_of
from orchestra.engine.facts import files
from orchestra.engine.facts.related import prefetch
from orchestra.engine.forms import answers, building
from orchestra.engine.forms.masking import is_secret_field
from orchestra.formats.forms import AnalystsForm
from orchestra.formats.forms.people import PersonField
from orchestra.store.database import owns_transaction, transient_error
from orchestra.store.files import FOLDER
from orchestra.words import as_the_site, spoken


def read(
    options: FactOptions,
    subject: Model | None,
    variables: Mapping[str, Any] | None,
    starter: Any,
    tenant: str,
    *,
    with_names: bool = True,
) -> list[Fact]:
    """Return the present facts, in the site's language and zone, or raise `Fault`.

    With None as `variables`, only the subject's facts are read. `starter` is the user for whom the
    start form is built. Without `with_names`, no query is made for the name of an object whose key
    a variable holds.
    """
    if not options.exist:
        return []
    subject = _as_declared(subject, options.model)
    with as_the_site():
        form = _start_form(options, subject, variables or {}, starter, tenant)
        fields = {field.name: field for field in form.visible_fields()}
        # A design's questions are facts, whatever its toolbox lists.
        is_designed = isinstance(form, AnalystsForm) and form.is_designed
        others = _without_a_field(form) if is_designed and variables is not None else {}
        names = [*(fields if options.come_from_the_form or is_designed else ()), *options.names]
        names = [name for name in names if name not in others]
        if subject is not None:
            prefetch(options, [subject], names)
        facts = []
        for name in dict.fromkeys(names):
            path = options.path_of(name)
            field = fields.get(name)
            # A field that a model form adds is kept as a variable, whatever the model may have.
            if path and (name in options.names or isinstance(path[0], Field)):
                fact = None if subject is None else _of_the_subject(subject, name, path)
                # The form may save such a field itself, or the column may be none of its business.
                if fact and name not in options.names and _is_added_by_the_form(name, options):
                    fact["private"] = True
            elif variables is None:
                fact = None
            else:
                fact = _of_a_variable(name, field, variables, with_names)
                # A task whose answers are private may have set such a field's variable since.
                if options.model and name not in options.names:
                    fact["private"] = True
            if fact:
                facts.append(_as_the_workflow_shows(fact, field, options))
        return [*facts, *others.values()]


def _without_a_field(form: Any) -> dict[str, Fact]:
    """Give a blank fact for each hidden question, and one with the length of each list.

    A question or a row that appears is then a change. A new fact would not count as one.
    """
    return {
        name: {"name": name, "label": storable_text(label, 200), "value": length}
        for name, label, length in form.without_a_field()
    }


def _is_added_by_the_form(name: str, options: FactOptions) -> bool:
    """Say whether a start form is a model form whose `Meta` leaves this field out."""
    if not issubclass(options.start_form, forms.BaseModelForm):
        return False
    meta = options.start_form._meta
    return name in (meta.exclude or ()) or (meta.fields is not None and name not in meta.fields)


def _as_declared(subject: Model | None, model: Any) -> Model | None:
    """Return the subject as an object of the workflow's model, which may be a proxy, or None."""
    if model is None or isinstance(subject, model):
        return subject
    if subject is None or not isinstance(subject, model._meta.concrete_model):
        return None
    twin = copy(subject)
    twin.__class__ = model
    return twin


def _start_form(
    options: FactOptions,
    subject: Model | None,
    variables: Mapping[str, Any],
    starter: Any,
    tenant: str,
) -> forms.BaseForm:
    """Return the start form, as the user who started the request would get it.

    A site's form may fail or refuse that user by now. Its class's own fields are used then.
    """
    kind = options.start_form
    if kind is None:
        return forms.Form()
    attributes = {"task": None, "outcome": None, "user": starter}
    if issubclass(kind, AnalystsForm) and kind.is_designed:
        return building.build(kind, {"tenant": tenant}, variables=variables)  # type: ignore[no-any-return]
    arguments: dict[str, Any] = {"initial": dict(variables)}
    if issubclass(kind, AnalystsForm):
        arguments = {"variables": variables}
    elif issubclass(kind, forms.BaseModelForm):
        arguments = {"instance": copy(subject)}  # A form may set up its object as a new one.
    form = forms.Form()
    form.fields = options.form_fields
    if options.come_from_the_form:
        try:
            form = building.build(kind, attributes, **arguments)
        except Exception as error:
            if isinstance(error, DatabaseError):  # It may have spoiled the transaction.
                raise
    return form


def _as_the_workflow_shows(
    fact: Fact, field: forms.BoundField | None, options: FactOptions
) -> Fact:
    """Mark a fact as secret or private, and give it the label that the start form has for it."""
    if field is not None:
        fact["label"] = str(field.label)
        if is_secret_field(field):
            fact["secret"] = True
    if fact["name"] in options.private:
        fact["private"] = True
    fact["label"] = storable_text(fact["label"], 200)
    return fact


def _of_the_subject(subject: Model, name: str, path: list[Any]) -> Fact:
    """Follow a fact's path from the subject. A failure of the site's code is a `Fault`."""
    last = path[-1]
    using = router.db_for_write(type(subject))
    # The savepoint keeps a failed query in the site's method from spoiling a turn.
    needs_a_savepoint = not (isinstance(last, Field) or owns_transaction(using))
    try:
        with transaction.atomic(using=using) if needs_a_savepoint else nullcontext():
            value = follow(subject, name)
            described = _described(value, getattr(last, "flatchoices", ()))
            described["value"] = clean(described["value"], f"The fact {name!r}")
    except Exception as error:
        if transient_error(error):
            raise
        message = hide(f"The fact {name!r} cannot be read: {show(error)}.", vars(subject))
        raise Fault(kind=IncidentKind.BAD_EXPRESSION, message=message, cause="fact") from None
    return {"name": name, "label": label_of(name, path), **described}  # type: ignore[typeddict-item]


def _described(value: Any, choices: Any) -> dict[str, Any]:
    """Return a fact's `value`, with the `text` that people read if that differs."""
    if isinstance(value, FieldFile):
        if not value.name:
            return {"value": None}
        return _files(files.sha256(value.storage, value.name), [value.name])
    return answers.described(value, flatten_choices(choices))


def _files(digest: Any, names: list[str]) -> dict[str, Any]:
    text = ", ".join(PurePosixPath(name).name for name in names)
    return {"value": digest, "text": text, "is_a_file": True}


def _of_a_variable(
    name: str, field: forms.BoundField | None, variables: Mapping[str, Any], with_names: bool
) -> Fact:
    """Describe a variable, as the start form's field of that name would show it if there is one."""
    value = variables.get(name)
    if field is None:
        return {"name": name, "label": spoken(name), "value": value}
    if isinstance(field.form, AnalystsForm) and "." in name:  # It is a member of a variable.
        value = field.initial
    elif getattr(field.form, "is_designed", False) and isinstance(field.field, forms.DateField):
        value = field.initial  # It is stored as text.
    described = {"value": answers.plain(value)}
    if isinstance(field.field, forms.FileField):
        described = _uploaded(value)
    elif with_names or not isinstance(field.field, forms.ModelChoiceField | PersonField):
        described = answers.of_a_stored_value(field, value) | described
    elif isinstance(field.field, PersonField):
        described["text"] = ""  # A key alone tells a reader nothing.
    return {"name": name, "label": "", **described}  # type: ignore[typeddict-item]


def _uploaded(value: Any) -> dict[str, Any]:
    """Describe a variable that names uploads. Other text must not be looked up in the storage."""
    names = value if isinstance(value, list) else [value]
    if not value or not all(map(_is_an_upload, names)):
        return {"value": value}
    digests = [files.sha256(default_storage, name) for name in names]
    return _files(digests if isinstance(value, list) else digests[0], names)


def _is_an_upload(name: object) -> bool:
    return isinstance(name, str) and name.startswith(f"{FOLDER}/") and "/../" not in name
