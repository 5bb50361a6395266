"""Finding the stored row that a verb acts on, and the family whose lock covers it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import Model

from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.values.mistakes import show
from orchestra.exceptions import InvalidInput, NotFound
from orchestra.models import Instance
from orchestra.store import django_internals, loading
from orchestra.store.database import RowGone, alias, owns_transaction
from orchestra.store.locks import Family, begin


@dataclass(frozen=True, kw_only=True)
class Target:
    """The row that a verb acts on. It holds only what never changes, as it is read with no lock."""

    using: str
    id: UUID
    instance_id: UUID
    token_id: Any
    family: Family
    given: Model | None
    # The root's live top-level tokens, under the sequence number for which they are true.
    top_level_at: dict[int, list[TokenState]] = field(default_factory=dict)


def locate(model: type[Model], given: object, *, for_a_turn: bool = False) -> Target:
    """Find a row from its object or id, or raise `NotFound`.

    With `for_a_turn`, an object that the caller has loaded is trusted: the turn finds out under
    its lock if the row has gone.
    """
    using = alias()
    id = _id(model, given)
    # On SQLite, a caller's transaction that reads before it takes the write lock may fail to get
    # it.
    if not owns_transaction(using):
        begin(using)
    found = _from_loaded_root(given, model) if for_a_turn else None
    found = found or loading.find_family(using, model, id)
    if not found:
        raise RowGone(f"There is no {model._meta.model_name} with the id {id}.")
    instance_id, token_id, root = found
    return Target(
        using=using,
        id=id,
        instance_id=instance_id,
        token_id=token_id,
        family=Family(root["id"], root["subject_type_id"], root["subject_id"]),
        given=given if isinstance(given, model) else None,
    )


def target_of(using: str, instance: InstanceState, top_level: list[TokenState] | None) -> Target:
    """Return the target for an instance that has been loaded, perhaps with its top-level tokens."""
    if instance.id != instance.root_id:
        return locate(Instance, instance.id)
    return Target(
        using=using,
        id=instance.id,
        instance_id=instance.id,
        token_id=instance.id,
        family=Family(instance.id, instance.subject_type_id, instance.subject_id),
        given=None,
        top_level_at={instance.sequence: top_level} if top_level else {},
    )


def locate_either(first: type[Model], second: type[Model], given: object) -> Target:
    """Find a row of one of two models. A bare id is looked for in both."""
    if isinstance(given, Model):
        return locate(second if isinstance(given, second) else first, given)
    for model in (first, second):
        with suppress(NotFound):
            return locate(model, given)
    names = f"{first._meta.model_name} or {second._meta.model_name}"
    raise NotFound(f"There is no {names} with the id {show(str(given))}.")


def _from_loaded_root(given: Any, model: type[Model]) -> tuple[UUID, UUID, dict[str, Any]] | None:
    """Return what `loading.find_family` would, if the object has its root loaded, or else None."""
    if not isinstance(given, model) or given._state.adding:
        return None
    root = vars(django_internals.loaded_relation(given, "instance") or given)
    if root.get("root_id") != root["id"] or not {"subject_type_id", "subject_id"} <= root.keys():
        return None
    return root["id"], getattr(given, "token_id", given.pk), root


def _id(model: type[Model], given: object) -> UUID:
    name = model._meta.model_name
    if isinstance(given, model):
        given = given.pk
    if not isinstance(given, str | UUID | int):
        raise InvalidInput(f"Expected the {name} or its id, but got {show(given)}.")
    try:
        return UUID(str(given).strip())
    except ValueError:
        raise NotFound(f"There is no {name} with the id {show(given)}; ids are UUIDs.") from None
