"""What a site reads from orchestra's models. CI gives this file to mypy and pyright."""

from typing import assert_type
from uuid import UUID

from orchestra.models import Event, Incident, Instance, Resource, Task, Token, WorkflowVersion


def read(instance: Instance, token: Token, task: Task, version: WorkflowVersion) -> None:
    assert_type(instance.children.live().get(), Instance)
    assert_type(instance.events.order_by("pk").last(), Event | None)
    assert_type(instance.incidents.open().get(), Incident)
    assert_type(instance.resources.get(), Resource)
    assert_type(instance.tasks.filter(node="review").open().get(), Task)
    assert_type(list(instance.tokens.live()), list[Token])
    assert_type(token.incidents.get(), Incident)
    assert_type(token.tasks.get(), Task)
    assert_type(task.candidate_rows.count(), int)
    assert_type(task.instance_id, UUID)
    assert_type(version.instances.get(), Instance)
    assert_type(Instance.objects.filter(workflow="leave").live().get(), Instance)
    assert_type(Task.objects.open().first(), Task | None)
    assert_type(Event.objects.get(), Event)
