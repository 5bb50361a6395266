"""Finds watched facts that have changed with no `save()`, as by `QuerySet.update()`."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, TextField
from django.db.models.functions import Cast

from orchestra.core.values.facts import differences, values_of
from orchestra.definition.catalogue import catalogue
from orchestra.engine.after_commit import queue
from orchestra.engine.facts import reading, related, watching
from orchestra.engine.facts.showing import options_of
from orchestra.engine.verbs import changes
from orchestra.models import Instance, Token, WorkflowVersion
from orchestra.models.version import nodes_of
from orchestra.store.locks import LockWait
from orchestra.store.subjects import load_subjects
from orchestra.workers.sweeps.base import Item, Sweeper


class Changes(Sweeper):
    name = "changes"
    columns = ("instance_id",)

    def candidates(self, using: str, now: datetime) -> QuerySet[Token]:
        # Going by the versions spares a site with no `on_change` a walk over its tokens.
        live = Instance.objects.live().filter(version=OuterRef("pk"))
        versions = WorkflowVersion.objects.using(using).annotate(text=Cast("document", TextField()))
        watchful = versions.filter(Exists(live), text__contains='"change"').values("pk")
        if not watchful.exists():
            return Token.objects.using(using).none()
        return watching.watchers(using).filter(instance__version__in=watchful)

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        """Give a page of watchers, each with whether its facts may differ. Nothing is locked."""
        items = super().page(using, now, cursor, size)
        tokens = Token.objects.using(using).filter(pk__in=[item["id"] for item in items])
        tokens = tokens.select_related("instance__started_by").defer("instance__variables")
        by_definition = defaultdict(list)
        for watcher in tokens:
            by_definition[catalogue.for_instance(watcher.instance)].append(watcher)
        unchanged = {id for alike in by_definition.values() for id in _unchanged(alike)}
        return [item | {"may_differ": item["id"] not in unchanged} for item in items]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        if not item["may_differ"]:
            return False
        results = list(map(queue.follow, changes.detect(item["instance_id"], lock_wait)))
        return any(result.delta.events for result in results)


def _unchanged(watchers: list[Token]) -> list[Any]:
    """Return the ids of those of one workflow's watchers whose facts are as they kept them."""
    instances = [watcher.instance for watcher in watchers]
    if (options := options_of(instances[0])) is None:
        return [watcher.pk for watcher in watchers]
    try:
        load_subjects(instances)
        subjects = [one.subject for one in instances if one.subject]
        related.prefetch(options, subjects)
        related.prefetch_for_methods(options, subjects)
        return [watcher.pk for watcher in watchers if _is_unchanged(watcher, options)]
    except Exception:  # Those are the site's tables and methods. `act` finds out whose fail.
        return []


def _is_unchanged(watcher: Token, options: Any) -> bool:
    """Say whether a watcher has kept each fact that it watches, and with its present value."""
    instance: Instance = watcher.instance
    present = reading.read(options, instance.subject, None, instance.started_by, instance.tenant)
    named = nodes_of(watcher._state.db, instance.version_id)[watcher.node].get("facts")
    watched = {fact["name"] for fact in present if not named or fact["name"] in named}
    baseline = watcher._notes.baseline
    return watched <= values_of(baseline).keys() and not differences(baseline, present)
