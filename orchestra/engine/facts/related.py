"""Loading the related objects that facts read, for many subjects at once."""

from collections.abc import Iterator, Sequence
from inspect import unwrap
from typing import Any

from django.db import router
from django.db.models import Model, Prefetch, prefetch_related_objects

from orchestra.definition.facts import FactOptions, function_of


def prefetch(options: FactOptions, subjects: Sequence[Model], names: Sequence[str] = ()) -> None:
    """Load the related objects that the facts name, for many subjects in one query each.

    They are read from the primary, since a replica may not have an edit yet.
    """
    _prefetch(
        options, subjects, [options.path_of(name) or [] for name in names or options.declared]
    )


def prefetch_for_methods(options: FactOptions, subjects: Sequence[Model]) -> None:
    """Load what the facts that are methods will read, so that a list needs no query for each row.

    This is for subjects that are only read. An edit of their related rows would not be seen.
    """
    paths = [path for name in options.declared if (path := options.path_of(name))]
    used = [[*path[:-1], field] for path in paths for field in _relations_used(options.model, path)]
    _prefetch(options, subjects, used)


def _relations_used(model: Any, path: list[Any]) -> Iterator[Any]:
    """Yield the relations that the code of a path's method names, as in `self.lines.all()`."""
    if (code := getattr(unwrap(function_of(path[-1])), "__code__", None)) is None:
        return
    owner = path[-2].related_model if len(path) > 1 else model
    for field in owner._meta.get_fields():
        is_a_list = field.one_to_many or field.many_to_many
        # A list that is only counted or filtered may be long, and loading it would save nothing.
        is_read_whole = not is_a_list or "all" in code.co_names
        if field.related_model and is_read_whole and _accessor(field) in code.co_names:
            yield field


def _accessor(relation: Any) -> str:
    return str(getattr(relation, "accessor_name", relation.name))


def _prefetch(options: FactOptions, subjects: Sequence[Model], paths: list[list[Any]]) -> None:
    lookups: dict[str, Any] = {}
    for path in paths:
        related = [field for field in path if getattr(field, "is_relation", False)]
        for depth, field in enumerate(related, 1):
            lookup = "__".join(map(_accessor, related[:depth]))
            lookups[lookup] = Prefetch(lookup, _on_the_primary(field))
    if lookups:
        model = options.model._meta.concrete_model
        own = [one for one in subjects if isinstance(one, model)]
        prefetch_related_objects(own, *lookups.values())


def _on_the_primary(relation: Any) -> Any:
    """Return the rows that Django would search for a relation, or None for a generic one."""
    if (model := relation.related_model) is None:
        return None
    is_a_list = relation.one_to_many or relation.many_to_many
    manager = model._default_manager if is_a_list else model._base_manager
    return manager.using(router.db_for_write(model))
