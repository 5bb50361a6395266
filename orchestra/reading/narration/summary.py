"""All that is shown of one instance, read in a fixed number of queries."""

import json
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects

from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values.masking import masked
from orchestra.models import Instance, Task, Token
from orchestra.reading.narration import people, waiting
from orchestra.words import in_words

MOST = 50
LONGEST_VALUE = 2_000


class Summary:
    def __init__(self, instance: Instance) -> None:
        self.instance = instance

    def rows(self, model: Any, link: str = "instance") -> Any:
        return model.objects.using(self.instance._state.db).filter(**{link: self.instance.pk})

    @cached_property
    def tokens(self) -> list[Token]:
        return list(self.rows(Token).live().exclude(waits_for="slot").order_by("pk")[:MOST])

    @cached_property
    def tasks(self) -> list[Task]:
        tasks = self.instance.tasks.select_related("assignee", "completed_by").order_by("-pk")
        return list(tasks.prefetch_related("candidate_rows")[:MOST])

    @cached_property
    def names(self) -> people.Names:
        return people.names_on(self.tasks)

    @property
    def why(self) -> str:
        open_tasks = [task for task in self.tasks if task.status in LIVE_TASK]
        return waiting.why(self.instance, self.tokens, open_tasks, self.names)

    @property
    def variables(self) -> list[tuple[str, str]]:
        return shown(self.instance.variables)


def with_explanations(instances: list[Instance]) -> list[tuple[Instance, str]]:
    """Say why each of several instances waits, in as few queries as for one."""
    using = instances[0]._state.db if instances else None
    tokens = Token.objects.using(using).live().exclude(waits_for="slot").order_by("pk")
    tasks = Task.objects.using(using).open().select_related("assignee").order_by("pk")
    prefetch_related_objects(
        instances,
        Prefetch("tokens", tokens[:MOST], "shown_tokens"),
        Prefetch("tasks", tasks.prefetch_related("candidate_rows")[:MOST], "shown_tasks"),
    )
    names = people.names_on(task for one in instances for task in vars(one)["shown_tasks"])
    return [
        (one, waiting.why(one, vars(one)["shown_tokens"], vars(one)["shown_tasks"], names))
        for one in instances
    ]


def shown(variables: dict[str, Any]) -> list[tuple[str, str]]:
    return [(name, _shown(value)) for name, value in sorted(masked(variables).items())]


def _shown(value: Any) -> str:
    if isinstance(value, timedelta):
        return in_words(value)
    if not isinstance(value, str | int | float | list | dict | None):
        return str(value)
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"
