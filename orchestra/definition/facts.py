"""Which facts a workflow has: what matters about its subject. They are no part of a version."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.core.exceptions import FieldDoesNotExist, ObjectDoesNotExist
from django.db.models import Manager, Model
from django.forms import BaseModelForm
from django.utils.text import capfirst

from orchestra.core.graph import facts_used
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.problems import Problem
from orchestra.core.graph.specs import ChangeSpec
from orchestra.core.values.mistakes import Mistake, show, suggest

# The names of the workflows that have called `on_change`, so that saving any object can find out
# at once that no workflow cares.
watching: set[str] = set()


def resolve(model: Any, name: str) -> list[Any]:
    """Return the fields along a fact's `__` path. The last may be a method or a property instead.

    Raises `Mistake` if the model has no such fact.
    """
    parts: list[Any] = []
    for part in name.split("__"):
        if parts:
            if not _leads_to_one_object(parts[-1]):
                raise Mistake("its path goes on past a value or a list", "Write a method for it.")
            model = parts[-1].related_model
        parts.append(_attribute(model, part))
    return parts


def follow(subject: Model | None, name: str) -> Any:
    """Return the value at the end of a path, or None if an object on the way is missing."""
    value: Any = subject
    for part in name.split("__"):
        if value is None:
            return None
        try:
            value = getattr(value, part)
        except ObjectDoesNotExist:  # The far side of a one-to-one relation.
            return None
    if isinstance(value, Manager):
        return sorted(value.all(), key=lambda related: related.pk)
    return value() if callable(value) and not isinstance(value, Model) else value


def label_of(name: str, path: list[Any]) -> str:
    """Label a fact as the admin would, and name the objects on its path too: "Supplier name"."""
    if description := getattr(function_of(path[-1]), "short_description", None):
        return str(capfirst(description))
    return str(capfirst(" ".join(_words_of(name, path))))


def _words_of(name: str, path: list[Any]) -> Iterator[str]:
    for part, field in zip(name.split("__"), path, strict=True):
        yield str(getattr(field, "verbose_name", part.replace("_", " ")))


def function_of(attribute: Any) -> Any:
    """Return the function behind a property or a cached property, or else the attribute."""
    return getattr(attribute, "fget", getattr(attribute, "func", attribute))


def _leads_to_one_object(field: Any) -> bool:
    is_single = getattr(field, "many_to_one", False) or getattr(field, "one_to_one", False)
    return bool(is_single and field.related_model)


def _attribute(model: Any, name: str) -> Any:
    """Return a model's field of this name, or else its method or property."""
    try:
        field = model._meta.get_field(name)
    except FieldDoesNotExist:
        if not hasattr(model, name):
            known = [field.name for field in model._meta.get_fields()]
            known += [own for own in vars(model) if not own.startswith("_")]
            raise Mistake(f"{model.__name__} has no {name!r}", suggest(name, known)) from None
        field = getattr(model, name)
    # A list of rows would be compared by their keys alone, and an edit of one would go unnoticed.
    relation = getattr(field, "rel", field)
    if getattr(relation, "one_to_many", False) or not hasattr(model, name):
        raise Mistake("it is a list of rows", "Write a method that gives what matters of them.")
    return field


@dataclass(frozen=True)
class FactOptions:
    """A workflow's `facts=` and `private_facts=`, as they were given."""

    listed: Any
    private_listed: Any
    subject: Any
    start_form: Any
    # For a design's texts: by the key of each choice in its forms, the labels of the options.
    option_labels: Mapping[str, Mapping[str, str]] | None = None
    # For a design's texts: the paths of its forms' dates, which are stored as text.
    date_paths: frozenset[str] = frozenset()

    @property
    def exist(self) -> bool:
        return bool(self.names or self.come_from_the_form)

    @property
    def come_from_the_form(self) -> bool:
        """Whether the start form's fields are the facts, as they are without `facts=`."""
        return self.listed is None and self.start_form is not None

    @cached_property
    def private(self) -> tuple[str, ...]:
        return _names_in(self.private_listed)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names that were listed, without any that only the start form gives."""
        return tuple(dict.fromkeys([*_names_in(self.listed), *self.private]))

    @property
    def form_fields(self) -> dict[str, Any]:
        """The fields that the start form's class declares."""
        return dict(getattr(self.start_form, "base_fields", {}))

    @property
    def declared(self) -> tuple[str, ...]:
        """The names of all the facts that can be known without building the start form."""
        return (*self.names, *(self.form_fields if self.come_from_the_form else ()))

    @property
    def model(self) -> Any:
        """The subject's model, which a start form may give if `subject=` does not."""
        is_a_model_form = isinstance(self.start_form, type) and issubclass(
            self.start_form, BaseModelForm
        )
        return self.subject or (self.start_form._meta.model if is_a_model_form else None)

    def path_of(self, name: str) -> list[Any] | None:
        """Return what `resolve` does for a fact of the subject, or None for a variable."""
        if not hasattr(self.model, "_meta"):
            return None
        try:
            return resolve(self.model, name)
        except Mistake:
            return None

    def check(self, graph: Graph) -> Iterator[Problem]:
        """Yield a problem for each fact that cannot be read, or that is used and not declared."""
        for option, given in (("facts", self.listed), ("private_facts", self.private_listed)):
            if given is not None and list(_names_in(given)) != _as_list(given):
                yield Problem("", f"{option} is {show(given)}.", "Give a list of names.")
        for name in self.names if hasattr(self.model, "_meta") else ():
            try:
                resolve(self.model, name)
            except Mistake as mistake:
                if name not in self.form_fields:  # Such a field is kept as a variable.
                    yield Problem("", f"The fact {name!r} is wrong: {mistake}.", mistake.hint)
        for node in graph.nodes.values():
            if isinstance(node, ChangeSpec):
                yield from self._check_watcher(node)
        # Without `facts=`, a step may well set a variable of that name.
        if self.listed is not None and "facts" not in graph.document.options.initial_variables():
            for node_id, name in facts_used.in_expressions(graph.document.dump()):
                if name not in self.declared:
                    yield self._unknown(node_id, name)

    def _check_watcher(self, node: ChangeSpec) -> Iterator[Problem]:
        if unknown := [name for name in node.facts if name not in self.declared]:
            yield from (self._unknown(node.id, name) for name in unknown)
        elif not any(map(self.path_of, node.facts or self.declared)):
            message = f"{node.id!r} watches no fact of a subject, and so would never fire."
            hint = "Give the workflow subject= and facts=. To watch a variable, use on_condition."
            yield Problem(node.id, message, hint)

    def _unknown(self, node: str, name: str) -> Problem:
        hint = suggest(name, self.declared) if self.declared else "List it in facts=."
        return Problem(node, f"{node!r} uses the fact {name!r}, which the workflow lacks.", hint)


def _as_list(given: Any) -> list[Any] | None:
    return list(given) if isinstance(given, list | tuple) else None


def _names_in(given: Any) -> tuple[str, ...]:
    """Return the names in an option. Anything else in it is left for `check` to report."""
    names = _as_list(given) or ()
    return tuple(name for name in names if isinstance(name, str) and re.fullmatch(r"\w+", name))
