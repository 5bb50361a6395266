import sqlite3

import pytest
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from orchestra import Workflow
from orchestra.definition.registry import registry
from orchestra.definition.resources import kinds
from orchestra.definition.toolbox import toolboxes
from orchestra.designs.source import releases
from orchestra.models import presentation
from tests import factories, generating, sql_watch
from tests.boxes import box_fixture  # noqa: F401
from tests.helpers import assert_invariants_hold
from tests.notifiers import also_heard_fixture, heard_fixture, mailbox_fixture  # noqa: F401

connection_created.connect(sql_watch.install)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="Run the slow tests and all cases too.")
    parser.addoption(
        "--database-only",
        action="store_true",
        help="Leave out the tests of the core and of file formats that use no database.",
    )


def pytest_configure(config):
    generating.is_a_full_run = config.getoption("full")


def pytest_collection_modifyitems(config, items):
    if config.getoption("database_only"):
        pure = ("tests/core/", "tests/formats/", "tests/conformance/")
        items[:] = [
            item for item in items if uses_database(item) or not item.nodeid.startswith(pure)
        ]


def uses_database(item):
    return bool(item.get_closest_marker("django_db")) or "db" in item.fixturenames


def pytest_runtest_setup(item):
    is_slow = item.get_closest_marker("slow") or "spawn" in item.fixturenames
    if is_slow and not item.config.getoption("full"):
        pytest.skip("It is slow; pass --full to run it.")


@receiver(connection_created)
def _take_only_as_many_variables_as_sqlite_does_by_default(connection, **signal):
    """Debian's build takes 250,000, and those for Windows and macOS do not."""
    if connection.vendor == "sqlite":
        connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)


@pytest.fixture(autouse=True)
def _own_registry():
    before, resources, offered = dict(registry), dict(kinds), dict(toolboxes)
    yield
    registry.clear()
    registry.update(before)
    kinds.clear()
    kinds.update(resources)
    toolboxes.clear()
    toolboxes.update(offered)
    presentation.forget()
    releases.forget()


@pytest.fixture(autouse=True)
def _rules_hold(request):
    """After every test on the database: nothing stalls silently, and every write was guarded."""
    if not uses_database(request.node):
        yield
        return
    request.getfixturevalue("_django_db_helper")
    sql_watch.offences.clear()
    yield
    assert sql_watch.offences == []
    if not request.node.get_closest_marker("leaves_damage"):
        assert_invariants_hold()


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
