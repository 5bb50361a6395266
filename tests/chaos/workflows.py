"""Makes the example workflows keep a ledger and misbehave. Found last, by autodiscovery."""

import os
import random
import sys
import threading
import time
from datetime import timedelta
from functools import wraps
from types import SimpleNamespace
from unittest.mock import patch

from asgiref.sync import sync_to_async
from django.db import connections, transaction

from orchestra.core.graph.specs.policies import RetrySpec
from orchestra.core.kernel import partitions
from orchestra.core.kernel.triggers.jobs import JobTrigger
from orchestra.definition.catalogue import catalogue
from orchestra.definition.registry import registry
from orchestra.exceptions import RetryLater
from orchestra.models import Instance, Token
from orchestra.store import fetching, leases, one_trip
from orchestra.store.transitions import StatusTransitions
from tests.chaos import errands, subscriptions, trips
from tests.chaos.models import Entry

deaf = set()
chance = random.Random(os.environ["CHAOS_SEED"])


def keeping_a_ledger(function, background, is_async):
    @wraps(function)
    def step(ctx, *arguments):
        token = ctx._token
        entry = {"instance": token.instance.id, "node": token.node, "key": ctx.idempotency_key}
        entry |= {"queue": token.queue, "workflow": token.instance.workflow}
        entry["leased_at"] = token.claimed_at if background else None
        entry["undoes"] = token.instance.was_stopped or token.is_part_of_an_undo
        crowd = Instance.objects.filter(
            workflow="report", status__in=["running", "closing"]
        ).count()
        if token.limit:
            leased = Token.objects.filter(status__in=["running", "cancelled"], due_at__isnull=False)
            crowd = leased.filter(node=token.node, waits_for="worker").exclude(line=None)
            crowd = sum(map(partitions.is_limited, crowd.values_list("line", flat=True)))
        Entry.objects.create(**entry, background=background, fence=token.fence, crowd=crowd)
        if chance.random() < 0.03:
            raise ConnectionError("Chaos.")
        if (
            not background
            and threading.current_thread().name == "orchestra-slot"
            and chance.random() < 0.02
        ):
            sys.exit("Chaos.")
        if not background and chance.random() < 0.1:
            transaction.on_commit(broker_is_down)
        if chance.random() < 0.02:
            raise RetryLater(0.2)
        if background and chance.random() < 0.01:
            misbehave()
        if background and ctx.attempt == 1 and chance.random() < float(os.environ["CHAOS_DEAF"]):
            outlive_the_lease(token)
        elif background and ctx.attempt > 1:
            time.sleep(0.3)
        result = function(ctx, *arguments)
        if background and not arguments:  # A call's result is its function's business.
            return {**(result or {}), f"attempt:{token.node}": ctx.attempt}
        return result

    async def async_step(ctx):
        return await sync_to_async(in_a_thread_of_its_own, thread_sensitive=False)(ctx)

    def in_a_thread_of_its_own(ctx):
        try:
            return step(ctx)
        finally:
            connections.close_all()

    return async_step if is_async else step


def misbehave():
    if chance.random() < 0.5 and threading.current_thread().name == "orchestra-slot":
        transaction.set_autocommit(False)
    sys.exit("Chaos.")


def outlive_the_lease(token):
    """Lose the heartbeat, and come back just as another worker is running the same step."""
    deaf.add((token.id, token.fence))
    for _ in range(150):
        if not Token.objects.live().filter(pk=token.id, fence=token.fence).exists():
            return
        time.sleep(0.05)


def broker_is_down():
    raise ConnectionError("Chaos.")


def wrap_steps(definition):
    for node in definition.graph.nodes.values():
        if node.kind == "step" and not node.topic and node.id != "car":  # That has its own trouble.
            is_async = node.background and definition.name == "expense"
            step = keeping_a_ledger(definition.bindings[node.id, "run"], node.background, is_async)
            registry[definition.name].rebind((node.id, "run"), step)


def deploy():
    """Give this process, and all that start from now on, the second release."""
    trips.DEPLOYED.touch()
    trips.define()
    errands.define()
    wrap_steps(catalogue.find("trip"))
    wrap_steps(catalogue.find("errand"))


trips.define()
subscriptions.define()
errands.define()
for definition in catalogue.all_in_code():
    wrap_steps(definition)

extend = leases.extend
leases.extend = lambda using, held: extend(
    using, [x for x in held if (x.token_id, x.fence) not in deaf]
)
RetrySpec.delay = lambda self, failures: timedelta(seconds=0.2)

if os.environ.get("CHAOS_WITHOUT") == "fence":

    def any_lease(self, turn, instance):
        token = turn.tree.token(instance, self.token_id)
        return token if token and token.status == "running" else fenced(self, turn, instance)

    fenced, JobTrigger.token = JobTrigger.token, any_lease

if os.environ.get("CHAOS_WITHOUT") == "guard":
    # A fetch is also covered by its row lock, so that goes with the guard.
    # Unlike an assignment, these fail if what they replace has moved.
    patch.object(fetching, "vendors", copy := SimpleNamespace(**vars(fetching.vendors))).start()
    patch.object(copy, "for_update", lambda using, skip: "").start()
    # `one_trip` raises the fence in SQL, so even with no guard two workers would not share a lease.
    patch.object(one_trip, "is_possible", lambda using: False).start()
    patch.object(
        StatusTransitions,
        "move_each",
        lambda self, updates: sum(
            one.model.objects.filter(pk__in=one.ids).update(**one.changes) for one in updates
        ),
    ).start()
