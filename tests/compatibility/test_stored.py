import json
from datetime import datetime
from pathlib import Path

import pytest
import time_machine
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from orchestra import engine
from orchestra.definition.catalogue import catalogue
from orchestra.models import Incident, Instance, Message, Task, Token, WorkflowVersion
from orchestra.testing import Driver
from tests.compatibility import stored

DUMPS = {"release_1.json": "0001_initial"}


def load(rows, migration):
    """Put the rows into the tables as that release had them, then migrate."""
    target = [("orchestra", migration)]
    apps = MigrationExecutor(connection).migrate(target).apps
    # As `loaddata` does, since a dump may have a row before the one that it refers to.
    with transaction.atomic(), connection.constraint_checks_disabled():
        for row in rows:
            meta = (model := apps.get_model(row["model"]))._meta
            fields = {
                meta.get_field(n): v for n, v in {meta.pk.name: row["pk"], **row["fields"]}.items()
            }
            values = {
                f.attname: f.to_python(v) for f, v in fields.items() if f is not meta.auto_field
            }
            model.objects.create(**values)
    connection.check_constraints()
    call_command("migrate", "orchestra", verbosity=0)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("name", DUMPS)
def test_what_a_release_stored_opens_and_runs_to_its_end(name, admin_client):
    load(json.loads(Path(__file__).with_name(name).read_text()), DUMPS[name])
    stored.define(log := [])
    assert WorkflowVersion.objects.filter(pk=catalogue.find("stored").graph.version).exists()
    assert Message.objects.get().variables == stored.VARIABLES
    roots = Instance.objects.filter(workflow="stored").order_by("pk")
    assert [i.status for i in roots] == ["running", "suspended", "closing", "queued"]
    for instance in roots:
        assert (
            admin_client.get(f"/admin/orchestra/instance/{instance.pk}/change/").status_code == 200
        )

    with time_machine.travel(datetime.fromisoformat("2030-01-01T00:01Z")), Driver() as workflows:
        engine.resume(roots[1])
        for _ in range(4):
            for incident in Incident.objects.open():
                engine.retry(incident)
            for task in Task.objects.open():
                engine.complete(task, by=engine.SYSTEM)
            for token in Token.objects.live().filter(node__in=["wait", "tidy"]):
                engine.signal(token)
            engine.broadcast("reply")
            workflows.advance(days=1)
    verdicts = ["Completed", "Completed", "Cancelled, cleanup completed", "Completed"]
    assert [instance.verdict for instance in roots.all()] == verdicts
    assert stored.VARIABLES.items() <= roots.first().variables.items()
    assert log == ["released {'box': 1}"] * 4
