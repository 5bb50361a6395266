from functools import cache

import pytest
from django.db import connection
from django.db.backends.signals import connection_created

from orchestra import Workflow
from orchestra.graph.resources import kinds
from orchestra.graph.workflow import registry
from orchestra.store import invariants
from tests import factories, sql_watch

connection_created.connect(sql_watch.install)


@pytest.fixture(autouse=True)
def _own_registry():
    before, resources = dict(registry), dict(kinds)
    yield
    registry.clear()
    registry.update(before)
    kinds.clear()
    kinds.update(resources)


@cache
def _invariants_as_sql():
    """Building the queries takes far longer than running them."""
    broken = invariants.broken(connection.alias)
    return [(what, *ids.query.sql_with_params()) for what, ids in broken]


@pytest.fixture(autouse=True)
def _rules_hold(request):
    """After every test on the database: nothing stalls silently, and every write was guarded."""
    if not (request.node.get_closest_marker("django_db") or "db" in request.fixturenames):
        yield
        return
    request.getfixturevalue("_django_db_helper")
    sql_watch.offences.clear()
    yield
    assert sql_watch.offences == []
    if not request.node.get_closest_marker("leaves_damage"):
        with connection.cursor() as cursor:
            for what, sql, params in _invariants_as_sql():
                cursor.execute(sql, params)
                assert not cursor.fetchall(), f"Some instance: {what}."


@pytest.fixture
def flow():
    return Workflow("w")


@pytest.fixture(autouse=True)
def _own_media(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "media"


@pytest.fixture
def user(db):
    return factories.UserFactory()


@pytest.fixture
def manager(db):
    return factories.UserFactory(groups=["managers"])
