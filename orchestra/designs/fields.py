"""The fields of a design: its toolbox's facts, and the variables that its nodes set."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from django import forms as django_forms
from django.contrib.auth import get_user_model
from django.db import models
from django.utils.choices import flatten_choices
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from typing_extensions import is_typeddict

from orchestra.definition.catalogue import catalogue
from orchestra.definition.facts import FactOptions, function_of, label_of
from orchestra.definition.toolbox import Tool, Toolbox
from orchestra.designs import blueprint as parts
from orchestra.designs import forms, keys, questions, tables
from orchestra.designs.blueprint import START, Blueprint, Node, ValueType
from orchestra.designs.shape import Shape
from orchestra.designs.values import Field
from orchestra.words import spoken

_TYPES: list[tuple[Any, ValueType]] = [
    (bool | models.BooleanField | django_forms.BooleanField, "boolean"),
    (int | float | Decimal | models.IntegerField | models.FloatField, "number"),
    (models.DecimalField | django_forms.IntegerField, "number"),
    (date | models.DateField | django_forms.DateField | django_forms.DateTimeField, "date"),
    (models.FileField | django_forms.FileField, "file"),
    (list | models.ManyToManyField | django_forms.MultipleChoiceField, "list"),
    (django_forms.JSONField | django_forms.UUIDField | django_forms.TypedChoiceField, "other"),
    (django_forms.ModelChoiceField, "other"),
    (str | models.CharField | models.TextField | django_forms.CharField, "text"),
    (django_forms.ChoiceField, "text"),
]


class Fields:
    """All of one blueprint's fields, and which of them can exist at a node."""

    def __init__(self, shape: Shape, toolbox: Toolbox, tenant: str) -> None:
        self._shape = shape
        self._toolbox = toolbox
        self._tenant = tenant

    @cached_property
    def by_path(self) -> dict[str, list[Field]]:
        """Each field under its path. A variable is listed once for each node that sets it."""
        found = defaultdict(list)
        for field in of_a_toolbox(self._toolbox._facts):
            found[field.path].append(field)
        for node in self._shape.in_order:
            for field in self._set_by(node):
                found[field.path].append(field._replace(set_by=node.id))
        return dict(found)

    def at(self, node: Node) -> dict[str, Field]:
        """Return by path the fields that can have a value when a request comes to a node."""
        earlier = self._shape.before(node.id) | {"", START}
        found = {}
        for path, alike in self.by_path.items():
            if setters := [field for field in alike if field.set_by in earlier]:
                found[path] = setters[0]
        return found | self._of_the_item(node)

    def find(self, node: Node, path: str) -> Field | None:
        """Return the field that a node means by a path, even if nothing has set it by then."""
        if path in self.by_path:
            return self.by_path[path][0]
        return self._of_the_item(node).get(path)

    def can_exist_at(self, node: Node, path: str) -> bool:
        setters = (field.set_by for field in self.by_path.get(path, ()))
        is_set = any(id in ("", START) or node.id in self._shape.after(id) for id in setters)
        return is_set or path in self._of_the_item(node)

    def is_optional(self, path: str) -> bool:
        """Say whether a field is a question that may be left unanswered."""
        components = (
            forms.component_of(getattr(n, "form", None), path) for n in self._setters(path)
        )
        asked = map(questions.read, filter(None, components))
        return any(one.kind != "other" and not one.is_required for one in asked)

    def results_for(self, path: str) -> list[str]:
        """List the texts that a field can hold if only tables set it, and else nothing."""
        found: dict[str, str] = {}
        for grid in map(tables.grid_of, self._setters(path)):
            columns = [(column.key, column.type) for column in grid.outputs]
            if (path, "text") not in columns:
                return []
            for text in (row.results[columns.index((path, "text"))] for row in grid.rows):
                found.setdefault(text.lower(), text)
        return list(filter(None, found.values()))

    def _setters(self, path: str) -> list[Node]:
        return [self._shape.nodes[one.set_by] for one in self.by_path.get(path, ()) if one.set_by]

    def _of_the_item(self, node: Node) -> dict[str, Field]:
        """Return the item and its columns, for a node that is repeated for each item of a list."""
        if not (lists := self.by_path.get(getattr(node, "each", ""))):
            return {}
        columns = [
            column._replace(
                path=f"{keys.ITEM}.{column.path}", label=f"{lists[0].label}: {column.label}"
            )
            for column in lists[0].columns
        ]
        item = Field(keys.ITEM, _("The item"), "other")
        return {
            field.path: field._replace(is_private=lists[0].is_private) for field in [item, *columns]
        }

    def _set_by(self, node: Node) -> Iterable[Field]:
        # The results of a node that is repeated are not variables.
        if getattr(node, "each", "") or getattr(node, "need", "one") != "one":
            return ()
        match node:
            case parts.Start():
                return () if self._toolbox._facts.start_form else forms.fields_of(node.form)
            case parts.ForPeople() if not getattr(node, "corrects", False):
                fields = forms.fields_of(node.form)
                is_private = getattr(node, "is_private", False)
                return [field._replace(is_private=is_private) for field in fields]
            case parts.Assign() if node.variable:
                return [Field(keys.key_for(node.variable), node.variable, node.type)]
            case parts.Receive():
                return [Field(name, spoken(name), "other") for name in node.keeps]
            case parts.Table():
                return tables.outputs_of(node)
            case parts.Step() if tool := self._toolbox._steps.get(node.tool):
                return results_of(tool, node)
            case parts.Call():
                return [self._ending_of(node)]
        return ()

    def _ending_of(self, call: parts.Call) -> Field:
        """Describe the variable that says at which of its ends a called workflow finished."""
        is_offered = call.workflow in self._toolbox._calls
        called = catalogue.current(call.workflow, self._tenant) if is_offered else None
        ends = tuple(
            (id, spoken(called.labels.get(id, id)))
            for id, node in (called.nodes.items() if called else ())
            if called and node["kind"] == "end" and not node.get("scope")
        )
        return Field(call.id, _("How “%s” ended") % call.label, "choice", ends)


def of_a_toolbox(facts: FactOptions) -> Iterator[Field]:
    """Yield a toolbox's facts, and the fields of its start form that are no facts."""
    for name in dict.fromkeys([*facts.declared, *facts.form_fields]):
        form_field = facts.form_fields.get(name)
        path = facts.path_of(name)
        if path and name not in facts.declared:
            continue  # It is a column of the subject that the toolbox does not offer.
        source = path[-1] if path else form_field
        label = getattr(form_field, "label", None) or (label_of(name, path) if path else "")
        type, choices = _type_of(source)
        yield Field(
            f"facts.{name}" if path else name,
            str(capfirst(label or spoken(name))),
            type,
            choices,
            is_private=name in facts.private,
        )


def private_answers(blueprint: Blueprint) -> set[str]:
    """Name the variables that private tasks set. A repeated task's answers are under its id."""
    names = set()
    for task in blueprint.nodes:
        if isinstance(task, parts.Task) and task.is_private:
            names |= {task.id} if task.each else {one.path for one in forms.fields_of(task.form)}
    return names


def private_variables(facts: FactOptions) -> set[str]:
    """Name the private facts that are variables. A model form sets one for each of its columns."""
    return {name for name in facts.private if name in facts.form_fields or not facts.path_of(name)}


def results_of(tool: Tool, node: Node) -> list[Field]:
    """Describe what a toolbox's step sets, going by the annotation of its result.

    Each key of a `TypedDict` is a variable. Any other result is one variable, named as the node is.
    """
    result = _hints(tool.function).get("return", NoneType)
    if is_typeddict(result):
        return [Field(key, spoken(key), *_hinted(hint)) for key, hint in _hints(result).items()]
    if result in (NoneType, Any) or (get_origin(result) or result) is dict:
        return []
    return [Field(node.id, _("The result of “%s”") % node.label, *_hinted(result))]


def _type_of(source: Any) -> tuple[ValueType, tuple[tuple[str, str], ...]]:
    """Return the type and the choices of a model's or a form's field, or of a model's method."""
    if source is None:
        return "other", ()
    if not isinstance(source, models.Field | django_forms.Field):
        return _hinted(_hints(function_of(source)).get("return"))
    queryset = getattr(source, "queryset", None)
    related = getattr(source, "related_model", None) or getattr(queryset, "model", None)
    is_many = isinstance(source, models.ManyToManyField | django_forms.ModelMultipleChoiceField)
    if related:  # Its choices are rows, which may be another tenant's.
        is_a_person = issubclass(related, get_user_model())
        return "list" if is_many else "person" if is_a_person else "other", ()
    kind = _kind_of(type(source))
    if kind not in ("text", "number"):
        return kind, ()
    listed: Any = flatten_choices(getattr(source, "choices", None) or ())
    choices = tuple((str(value), str(label)) for value, label in listed if value not in ("", None))
    return "choice" if choices and kind == "text" else kind, choices


def _hinted(hint: Any) -> tuple[ValueType, tuple[tuple[str, str], ...]]:
    if get_origin(hint) in (Union, UnionType):
        kinds = [kind for kind in get_args(hint) if kind is not NoneType]
        hint = kinds[0] if len(kinds) == 1 else None
    kind = get_origin(hint) or hint
    if not isinstance(kind, type):
        return "other", ()
    if issubclass(kind, models.TextChoices):
        return "choice", tuple((str(value), str(label)) for value, label in kind.choices)
    return "person" if issubclass(kind, get_user_model()) else _kind_of(kind), ()


def _kind_of(kind: type) -> ValueType:
    return next((name for kinds, name in _TYPES if issubclass(kind, kinds)), "other")


def _hints(annotated: Any) -> dict[str, Any]:
    # A name that is imported only for type checkers cannot be resolved.
    with suppress(NameError, TypeError):
        return get_type_hints(annotated)
    return {}
