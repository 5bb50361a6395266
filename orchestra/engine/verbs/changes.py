"""Having `on_change` watchers look at their facts, as when their subject has been saved."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.db.models import Model

from orchestra.core.kernel.triggers.changes import DetectChanges
from orchestra.definition import facts
from orchestra.definition.catalogue import catalogue
from orchestra.definition.toolbox import toolboxes
from orchestra.engine.after_commit import queue
from orchestra.engine.facts import watching
from orchestra.engine.turn import locked
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict, NotFound
from orchestra.models import Instance
from orchestra.models.instance import subject_key
from orchestra.store.database import alias, owns_transaction
from orchestra.store.locks import LockWait


def detect(id: UUID, lock_wait: LockWait = LockWait.FULL) -> Iterator[TurnResult]:
    """Take a turn that fires an instance's watchers if its facts have changed."""
    trigger = DetectChanges(instance_id=id, watching=[id])
    return locked.take_unattended(locate(Instance, id), trigger, lock_wait)


def after_saving(
    sender: type[Model], instance: Model, using: str, raw: bool, **signal: Any
) -> None:
    """As a receiver of `post_save`, detect a subject's changes once they have been committed."""
    if (
        not (facts.watching or toolboxes)
        or raw
        or signal["created"]
        or not (kinds := _watched_as(sender))
    ):
        return
    follow = partial(
        queue.after_commit, alias(), partial(_detect_in_all, kinds, subject_key(instance))
    )
    if using == alias() or owns_transaction(using):
        follow()
    else:
        transaction.on_commit(follow, using=using)


def _watched_as(saved: type[Model]) -> list[type[Model]]:
    """Return the models as which an object of this one may be a subject that is watched."""
    definitions = filter(None, map(catalogue.in_code, list(facts.watching)))
    # Another process may have published a design that watches a toolbox's subject.
    options = [*(one.facts for one in definitions), *(one._facts for one in toolboxes.values())]
    watched = {one.model._meta.concrete_model for one in options if one.model}
    if not any(issubclass(saved, model) for model in watched):
        return []
    return [saved, *saved._meta.get_parent_list()]


def _detect_in_all(kinds: list[type[Model]], key: str) -> Iterator[TurnResult]:
    using = alias()
    types = ContentType.objects.db_manager(using).get_for_models(*kinds).values()
    found = watching.watchers(using).filter(
        instance__subject_type__in=types, instance__subject_id=key
    )
    for id in sorted(set(found.values_list("instance_id", flat=True))):
        with suppress(Conflict, NotFound):  # It has ended since.
            yield from detect(id)
