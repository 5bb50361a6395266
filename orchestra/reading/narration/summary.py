"""All that is shown of one instance, read in a fixed number of queries."""

import json
from datetime import timedelta
from functools import cached_property
from itertools import chain
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects

from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values.masking import masked
from orchestra.models import Instance, Task, Token
from orchestra.reading.narration import people, places, waiting
from orchestra.reading.narration.places import MAX_ROWS
from orchestra.store.database import alias
from orchestra.words import in_words

MAX_VALUE_LENGTH = 2_000


class Summary:
    def __init__(self, instance: Instance) -> None:
        self.instance = instance

    @cached_property
    def tokens(self) -> list[Token]:
        return list(places.live_tokens().filter(instance=self.instance.pk)[:MAX_ROWS])

    @cached_property
    def tasks(self) -> list[Task]:
        tasks = self.instance.tasks.select_related("assignee", "completed_by").order_by("-pk")
        return list(tasks.prefetch_related("candidate_rows")[:MAX_ROWS])

    @cached_property
    def names(self) -> people.Names:
        return people.names_on(self.tasks)

    @property
    def why(self) -> str:
        """A sentence for an operator on where the instance stands."""
        open_tasks = [task for task in self.tasks if task.status in LIVE_TASK]
        position = places.positions(self.tokens)[self.instance.pk]
        return waiting.why(self.instance, position, open_tasks, self.names)

    @property
    def variables(self) -> list[tuple[str, str]]:
        return shown(self.instance.variables)


def with_explanations(instances: list[Instance]) -> list[tuple[Instance, str]]:
    """Pair each instance with its `Summary.why`, reading all their tokens and tasks at once."""
    tasks = Task.objects.using(alias()).open().select_related("assignee").order_by("pk")
    prefetch_related_objects(
        instances,
        Prefetch("tokens", places.live_tokens()[:MAX_ROWS], "shown_tokens"),
        Prefetch("tasks", tasks.prefetch_related("candidate_rows")[:MAX_ROWS], "shown_tasks"),
    )
    tasks_of = {instance: vars(instance)["shown_tasks"] for instance in instances}
    names = people.names_on(chain(*tasks_of.values()))
    positions = places.positions(chain(*(vars(instance)["shown_tokens"] for instance in instances)))
    return [
        (instance, waiting.why(instance, positions[instance.pk], tasks_of[instance], names))
        for instance in instances
    ]


def shown(variables: dict[str, Any]) -> list[tuple[str, str]]:
    """Return (name, text) pairs in order of name, with secrets masked and long values cut."""
    return [(name, _shown(value)) for name, value in sorted(masked(variables).items())]


def _shown(value: Any) -> str:
    """Return a variable's value as text: JSON where that applies, cut at `MAX_VALUE_LENGTH`."""
    if isinstance(value, timedelta):
        return in_words(value)
    if not isinstance(value, str | int | float | list | dict | None):
        return str(value)
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= MAX_VALUE_LENGTH else text[:MAX_VALUE_LENGTH] + "…"
