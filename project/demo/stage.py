"""Helps a story to be played out in the past, and told."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import time_machine
from django.core.management import call_command
from django.utils import timezone

from orchestra.models import Instance

Say = Callable[[str], None]


@contextmanager
def ago(**span: float) -> Iterator[None]:
    with time_machine.travel(timezone.now() - timedelta(**span)):
        yield


def work() -> None:
    """Do what a worker would have done by now."""
    call_command("orchestra_worker", drain=True, verbosity=0)


def tell(say: Say, instance: Instance, story: str) -> None:
    instance.refresh_from_db()
    path = instance.events.filter(kind="node_entered").values_list("node", flat=True)
    if incident := instance.incidents.open().first():
        state = f"incident at {incident.node}: {incident.message}"
    elif task := instance.tasks.open().first():
        state = f"waiting for a person: {task.label}"
    elif token := instance.tokens.live().first():
        state = f"waiting at {token.node}"
    else:
        state = f"{instance.verdict.lower()} {instance.end_node and 'at ' + instance.end_node}"
    say(f"  {instance.subject or instance}: {story}")
    say(f"    {' > '.join(path)}")
    say(f"    {state}")
