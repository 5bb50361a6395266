import pytest
from django.db import connection

from orchestra import checks
from orchestra.core.kernel import vocabulary
from orchestra.models import choices
from tests.helpers import only_on


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"LEESE": 5}, "Did you mean 'LEASE'?"), ({"LEASE": "5"}, "seconds"), ([], "not a dict")],
)
def test_a_bad_setting_is_named(settings, setting, words):
    settings.ORCHESTRA = setting
    [error] = checks.check_settings()
    assert words in str(error)


def test_time_zones_are_required(settings):
    settings.USE_TZ = False
    assert [error.id for error in checks.check_settings()] == ["orchestra.E003"]


@only_on("postgresql", "mysql")
def test_read_committed_is_required(db, settings, monkeypatch):
    assert checks.check_isolation(databases=["default"]) == []
    options = connection.settings_dict["OPTIONS"]
    monkeypatch.setitem(options, "isolation_level", "serializable")
    assert [error.id for error in checks.check_isolation()] == ["orchestra.E004"]


@pytest.mark.parametrize(
    "name",
    [
        "TokenStatus",
        "TaskStatus",
        "IncidentStatus",
        "IncidentKind",
        "Resolution",
        "EventKind",
        "Wait",
    ],
)
def test_the_models_have_a_label_for_each_of_the_kernels_words(name):
    assert set(getattr(choices, name).values) == set(getattr(vocabulary, name))


@pytest.mark.parametrize("name", ["orchestra", "orchestra.apps.OrchestraConfig"])
def test_a_copy_of_the_tables_for_each_tenant_is_refused(settings, name):
    settings.TENANT_APPS = [name]
    [error] = checks.check_database()
    assert error.id == "orchestra.E008"
    assert "SHARED_APPS" in error.hint
    assert "tenant=" in error.hint
    settings.TENANT_APPS = []
    settings.HAS_MULTI_TYPE_TENANTS = True
    settings.TENANT_TYPES = {"public": {"APPS": [name]}}
    assert checks.check_database() == []
    settings.TENANT_TYPES = {"shop": {"APPS": [name]}}
    assert checks.check_database() == [error]


def test_a_copy_of_the_users_for_each_tenant_is_warned_of(settings, django_user_model):
    settings.TENANT_APPS = [django_user_model._meta.app_config.name]
    assert [warning.id for warning in checks.check_database()] == ["orchestra.W015"]
