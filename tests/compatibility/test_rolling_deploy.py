"""During a deploy, the previous release's models write to tables that are migrated already."""

import pytest
from django.apps import apps
from django.db import IntegrityError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from tests.designs.helpers import Sketch

pytestmark = pytest.mark.django_db

PREVIOUS_RELEASE = ("orchestra", "0003_release_2_indexes")


@pytest.fixture
def previous():
    return MigrationLoader(connection).project_state(PREVIOUS_RELEASE).apps


def columns(model):
    return {field.column: field for field in model._meta.concrete_fields}


def test_no_column_has_gone_and_each_new_one_can_be_left_out_of_an_insert(previous):
    for model in previous.get_app_config("orchestra").get_models():
        then, now = columns(model), columns(apps.get_model(model._meta.label))
        assert then.keys() <= now.keys()
        new = [field for name, field in now.items() if name not in then]
        assert [field for field in new if not (field.null or field.has_db_default())] == []


def test_the_previous_release_still_cannot_give_two_versions_one_number(previous):
    Sketch(tenant="acme").publish()
    versions = previous.get_model("orchestra", "WorkflowVersion").objects
    row = {"name": "leave", "number": 1, "document": {}, "created_at": timezone.now()}
    versions.create(hash="first", **row)
    with pytest.raises(IntegrityError), transaction.atomic():
        versions.create(hash="second", **row)
