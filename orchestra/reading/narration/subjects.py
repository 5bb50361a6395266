"""What a request, or one of its tasks, is about."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from django.contrib.contenttypes.prefetch import GenericPrefetch
from django.db import router
from django.db.models import prefetch_related_objects
from django.utils import timezone
from django.utils.translation import gettext as _

from orchestra.core.expressions import EvaluationError, Reading, parse
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values.masking import MASK, masked
from orchestra.core.values.mistakes import Mistake
from orchestra.definition.catalogue import catalogue
from orchestra.models import Instance, Task
from orchestra.models.secret_items import secret_items
from orchestra.store import branches
from orchestra.store.database import alias
from orchestra.store.locks import subject_model
from orchestra.words import in_words, spoken

_PLACEHOLDER = re.compile(r"\$\{[^{}]*\}")
MAX_VALUE_LENGTH = 10_000  # In a description.


def load_subjects(instances: Sequence[Instance]) -> None:
    """Prefetch the instances' subjects. A subject whose model was removed reads as None."""
    models = set()
    for instance in instances:
        if model := subject_model(alias(), instance.subject_type_id):
            models.add(model)
        else:
            # The prefetch would fail on a content type with no model. The row is never saved.
            instance.subject_type_id = None
    # Read from the primary. A new subject that a replica lacks would look deleted.
    sources = [model._base_manager.using(router.db_for_write(model)) for model in models]
    prefetch_related_objects(instances, GenericPrefetch("subject", sources))


def is_deleted(instance: Instance) -> bool:
    """Say whether the instance had a subject that no longer exists."""
    return bool(instance.subject_id) and instance.subject is None


def title_of(instance: Instance) -> str:
    """Name a request by its subject, which should be loaded, or else by its workflow."""
    if is_deleted(instance):
        return _("%s (deleted)") % spoken(instance.label)
    return spoken(instance.label) if instance.subject is None else str(instance.subject)


def unique_key_of(instance: Instance) -> str:
    """Return an instance's unique key for display, or a mask if the key may be a secret.

    A message can start an instance and give it the message's key (`begin_on(unique=True)`). The key
    is masked if any workflow takes such a message's key from a secret variable.
    """
    definition = catalogue.for_instance(instance)
    if instance.unique_key and definition:
        starts = (node for node in definition.nodes.values() if node.get("unique"))
        if any(catalogue.message_has_secret_key(node["message"]) for node in starts):
            return MASK
    return instance.unique_key


def item_of(task: Task) -> str:
    """Return a task's for-each item as text, or "" for an approval, whose item is its approver."""
    return "" if task._is_approval else in_words(shown_item(task))


def shown_item(task: Task) -> Any:
    """Return a task's for-each item, with its secrets masked."""
    if (name := task._item_name) is None:
        return None
    return MASK if name in secret_items(task) else masked(task.item)


def descriptions_of(tasks: Sequence[Task], lost: Collection[Any] = ()) -> dict[Task, str]:
    """Return each task's description, with its `${…}` placeholders filled in.

    `lost` holds the ids of open tasks on which the reader may no longer act. Those tasks, and
    finished tasks, read only their token's own locals.
    """
    texts = {task: task._node.description for task in tasks}
    templated = [task for task, text in texts.items() if _PLACEHOLDER.search(text)]
    # A finished task must not show its readers the later values of variables.
    up_to_date = [task for task in templated if task.status in LIVE_TASK and task.pk not in lost]
    current = branches.variables_at(alias(), [task.token for task in up_to_date])
    for task in templated:
        variables = current[task.token_id] if task in up_to_date else task.token.locals
        hidden = dict.fromkeys(secret_items(task), MASK)
        texts[task] = _filled_in(texts[task], variables | hidden)
    return texts


def _filled_in(text: str, variables: dict[str, Any]) -> str:
    """Replace each `${…}` in a text with its value, or with "…" if it cannot be evaluated."""
    reading = Reading(masked(variables), timezone.now(), timezone.get_current_timezone())

    def value(placeholder: re.Match[str]) -> str:
        try:
            words = in_words(reading.evaluate(parse(placeholder[0])))
            return words if len(words) <= MAX_VALUE_LENGTH else words[:MAX_VALUE_LENGTH] + "…"
        except (EvaluationError, Mistake):
            return "…"

    return _PLACEHOLDER.sub(value, text)
