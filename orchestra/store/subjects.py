"""Loading subjects, and finding the open tasks that need one which has been deleted."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

from django.contrib.contenttypes.prefetch import GenericPrefetch
from django.db import router
from django.db.models import Model, Q, QuerySet, prefetch_related_objects
from django.forms import BaseInlineFormSet, BaseModelForm

from orchestra.core.kernel.state import InstanceState
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.models import Instance, Task
from orchestra.models.instance import subject_types
from orchestra.models.stage import StageField, stage_fields
from orchestra.store.database import alias, chunks
from orchestra.store.locks import lock_object, subject_model
from orchestra.store.transitions import StatusTransitions

_EDITORS = (BaseModelForm, BaseInlineFormSet)


def load_subjects(instances: Sequence[Instance]) -> None:
    """Prefetch the instances' subjects. A subject whose model was removed reads as None."""
    models = set()
    for instance in instances:
        if model := subject_model(alias(), instance.subject_type_id):
            models.add(model)
        else:
            # The prefetch would fail on a content type with no model. The row is never saved.
            instance.subject_type_id = None
    # Read from the primary. A new subject that a replica lacks would look deleted.
    sources = [model._base_manager.using(router.db_for_write(model)) for model in models]
    prefetch_related_objects(instances, GenericPrefetch("subject", sources))


def lock_or_read(using: str, subject_type_id: int | None, key: str) -> Model | None:
    """Load a subject, or None. It is locked if it is in the engine's database, `using`."""
    if (model := subject_model(using, subject_type_id)) is None:
        return None
    rows = model._base_manager.using(router.db_for_write(model)).filter(pk=key).order_by()
    return lock_object(rows) if rows.db == using else next(iter(rows), None)


def stage_fields_of(using: str, root: InstanceState) -> tuple[StageField, ...]:
    """Return the fields of a root's subject that the root's workflow keeps."""
    model = subject_model(using, root.subject_type_id)
    fields = stage_fields(model, root.workflow) if model else ()
    return fields if model and fields and router.db_for_write(model) == using else ()


def set_stage(using: str, root: InstanceState, stage: str) -> None:
    """Write a stage into those of the subject's fields for which `root` is the newest instance."""
    model = subject_model(using, root.subject_type_id)
    assert model
    others = Instance.objects.using(using).filter(
        parent=None, subject_type__in=subject_types(using, model), subject_id=root.subject_id
    )
    since = others.filter(created_at__gte=root.created_at).values_list(
        "subject_type", "workflow", "created_at", "pk"
    )
    taken = {
        field
        for kind, workflow, *age in since
        if tuple(age) > (root.created_at, root.id)
        for field in stage_fields(subject_model(using, kind), workflow)
    }
    stages = {field.name: stage for field in stage_fields_of(using, root) if field not in taken}
    if stages:
        StatusTransitions(using).set_stages(model, root.subject_id, stages)


def with_deleted_subject(tasks: QuerySet[Task]) -> Iterator[Task]:
    """Yield the tasks that approve or edit their instance's subject, if that has been deleted."""
    in_code = {node for one in catalogue.all_in_code() for node in _needing_the_subject(one)}
    candidates = tasks.filter(Q(node__in=in_code) | Q(release_version__isnull=False))
    rows = candidates.exclude(instance__subject_id="").values_list(
        "pk",
        "workflow",
        "release_version",
        "node",
        "instance__subject_type",
        "instance__subject_id",
    )
    needing = cache(lambda *version: _needing_the_subject(catalogue.for_version(*version)))
    waiting: dict[type[Model], dict[str, list[Any]]] = defaultdict(dict)
    for id, workflow, release, node, kind, key in rows:
        # A release is loaded only once its subject has gone, since very many may be in use.
        may_need = release or node in needing(workflow, None)
        if may_need and (model := subject_model(tasks.db, kind)):
            waiting[model].setdefault(key, []).append((id, node, (workflow, release)))
    for model, by_key in waiting.items():
        for key in _deleted(model, by_key):
            ids = [id for id, node, version in by_key[key] if node in needing(*version)]
            yield from (task for chunk in chunks(ids) for task in tasks.filter(pk__in=chunk))


def _needing_the_subject(definition: Definition | None) -> set[str]:
    """Return the id of each approval of a workflow, and of each task with a model form."""
    if definition is None:
        return set()
    nodes = {node["id"] for node in definition.nodes.values() if "approval" in node}
    for (node, role), form in definition.bindings.items():
        if role == "form" and isinstance(form, type) and issubclass(form, _EDITORS):
            nodes.add(node)
    return nodes


def is_gone(using: str, subject_type_id: int | None, key: str) -> bool:
    """Say whether an instance has a subject that has been deleted."""
    if not key:
        return False
    model = subject_model(using, subject_type_id)
    return model is None or any(_deleted(model, [key]))


def _deleted(model: type[Model], keys: Collection[str]) -> Iterator[str]:
    """Yield those of the primary keys that no row of the model has."""
    subjects = model._base_manager.using(router.db_for_write(model))
    for chunk in chunks(keys):
        found = set(map(str, subjects.filter(pk__in=chunk).values_list("pk", flat=True)))
        # A key such as a decimal can be written in more than one way, so each miss is confirmed.
        yield from (k for k in chunk if k not in found and not subjects.filter(pk=k).exists())
