"""Short ways to say what most tests say."""

import os
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

import pytest
from django.apps import apps
from django.db.models import Q

from orchestra import engine
from orchestra.models import Instance, Task, Token
from orchestra.store import invariants
from tests.database import connection
from tests.testapp.models import Note

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def noting(flow, id, result=None, **options):
    """Add a step that writes a row, so that a test can count its committed runs."""

    def write(ctx):
        Note.objects.create(text=id)
        return result

    return flow.step(write, id=id, **options)


def failing(flow, id, error=None, **options):
    def fail(ctx):
        raise error or RuntimeError("boom")

    return flow.step(fail, id=id, **options)


def notes():
    return list(Note.objects.order_by("pk").values_list("text", flat=True))


def token_at(instance, node):
    return Token.objects.live().filter(instance=instance, node=node).order_by("pk").last()


def signal(instance, node, outcome=None, **variables):
    engine.signal(token_at(instance, node), outcome, variables=variables)


def signal_item(instance, position, outcome=None, **variables):
    engine.signal(instance.tokens.live().get(position=position), outcome, variables=variables)


def complete(instance, node, outcome=None, **data):
    task = instance.tasks.open().filter(node=node).earliest("pk")
    engine.complete(task, outcome, data=data, by=engine.SYSTEM)


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def status(instance):
    return Instance.objects.get(pk=instance.pk).status


def incident(instance):
    return instance.incidents.open().get()


def events(instance, kind):
    return list(instance.events.filter(kind=kind))


def waiting(instance):
    holders = Q(waits_for__in=["race", "scope", "items", "slot", "calls"]) & ~Q(status="error")
    tokens = instance.tokens.live().exclude(Q(role="watcher") | holders)
    return sorted(tokens.values_list("node", flat=True))


def tables():
    models = [*apps.get_app_config("orchestra").get_models(), Note]
    return {
        m.__name__: list(m.objects.order_by("pk").values()) for m in models if m.__name__ != "Sweep"
    }


@contextmanager
def writes_nothing():
    before = tables()
    yield
    assert tables() == before


@cache
def _invariants_as_sql():
    """Building the queries takes far longer than running them."""
    broken = invariants.broken(connection.alias)
    return [(what, *ids.query.get_compiler(connection.alias).as_sql()) for what, ids in broken]


def assert_invariants_hold():
    with connection.cursor() as cursor:
        for what, sql, params in _invariants_as_sql():
            cursor.execute(sql, params)
            assert not cursor.fetchall(), f"Some instance: {what}."


def missing(what):
    """Skip for want of a service, unless this is CI, where that is a failure."""
    if os.environ.get("ORCHESTRA_REQUIRE_SERVICES"):
        pytest.fail(f"Needs {what}.")
    pytest.skip(f"Needs {what}.")


def only_on(*vendors):
    reason = f"About {' and '.join(vendors)} alone; point DATABASE_URL at such a server to run it."
    return pytest.mark.skipif(connection.vendor not in vendors, reason=reason)


def ending(instance):
    instance = fresh(instance)
    return instance.status, instance.cleanup_outcome


def tasks_of(user):
    return list(Task.objects.actionable_by(user).order_by("pk"))


def decide(user, outcome=None, **data):
    """Complete the user's oldest task."""
    engine.complete(tasks_of(user)[0], outcome, data=data, by=user)
