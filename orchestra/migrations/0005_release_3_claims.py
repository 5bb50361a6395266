"""Tells the open tasks that were claimed from those that were assigned, which only history knew."""

from typing import Any

from django.db import migrations

PAGE = 200


def mark_claims(apps: Any, schema_editor: Any) -> None:
    using = schema_editor.connection.alias
    tasks, events, rows = (
        apps.get_model("orchestra", name)._base_manager.using(using)
        for name in ("Task", "Event", "Candidate")
    )
    held = tasks.filter(status="claimed", assignee__isnull=False).order_by("pk")
    held = held.exclude(pk__in=rows.filter(live=True, kind="claimant").values("task"))
    rest = held
    while page := list(rest.values_list("pk", "instance", "assignee")[:PAGE]):
        holders = {id: str(assignee) for id, _, assignee in page}
        holders |= rows.filter(task__in=holders, kind="held_for").values_list("task", "value")
        history = events.filter(instance__in={instance for _, instance, _ in page})
        assigned = _assigned(history)
        rows.bulk_create(
            rows.model(task_id=id, kind="claimant", value=key)
            for id, key in holders.items()
            if id not in assigned
        )
        rest = held.filter(pk__gt=page[-1][0])


def _assigned(history: Any) -> set[Any]:
    """Find the tasks that have been assigned, and not given back since."""
    changes = history.filter(kind__in=["task_assigned", "task_unclaimed"]).order_by("sequence")
    last = {data["task"]: kind for kind, data in changes.values_list("kind", "data")}
    return {id for id, kind in last.items() if kind == "task_assigned"}


class Migration(migrations.Migration):
    atomic = False  # Each page commits alone, and a second run takes up what is left.

    dependencies = [("orchestra", "0004_release_3")]

    operations = [
        migrations.RunPython(
            mark_claims, migrations.RunPython.noop, hints={"model_name": "candidate"}
        )
    ]
