"""Finding open tasks whose form edits a subject that has been deleted."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from uuid import UUID

from django.db import router
from django.db.models import Model, QuerySet
from django.forms import BaseModelForm

from orchestra.definition.registry import registry
from orchestra.models import Task
from orchestra.store.database import chunks
from orchestra.store.locks import subject_model


def with_deleted_subject(tasks: QuerySet[Task]) -> Iterator[Task]:
    editors = _nodes_with_a_model_form()
    rows = tasks.filter(node__in={node for _, node in editors}).values_list(
        "pk", "workflow", "node", "instance__subject_type", "instance__subject_id"
    )
    waiting: dict[type[Model], dict[str, list[UUID]]] = defaultdict(dict)
    for id, workflow, node, kind, key in rows:
        if (workflow, node) in editors and (model := subject_model(tasks.db, kind)):
            waiting[model].setdefault(key, []).append(id)
    for model, ids in waiting.items():
        for key in _deleted(model, ids):
            yield from (task for some in chunks(ids[key]) for task in tasks.filter(pk__in=some))


def _nodes_with_a_model_form() -> set[tuple[str, str]]:
    return {
        (name, node)
        for name, definition in registry.items()
        for (node, role), form in definition.draft.bindings.items()
        if role == "form" and isinstance(form, type) and issubclass(form, BaseModelForm)
    }


def _deleted(model: type[Model], keys: Collection[str]) -> Iterator[str]:
    subjects = model._base_manager.using(router.db_for_write(model))
    for some in chunks(keys):
        found = set(map(str, subjects.filter(pk__in=some).values_list("pk", flat=True)))
        # A key such as a decimal can be written in more than one way, so each miss is confirmed.
        yield from (k for k in some if k not in found and not subjects.filter(pk=k).exists())
