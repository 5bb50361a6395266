"""What a request, or one of its tasks, is about."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.utils.translation import gettext as _

from orchestra.core.expressions import PLACEHOLDER
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values.masking import MASK, masked
from orchestra.definition.catalogue import catalogue
from orchestra.engine.facts.descriptions import fill_in
from orchestra.engine.facts.showing import Showing
from orchestra.formats.forms import AnalystsForm
from orchestra.models import Instance, Task
from orchestra.models.secret_items import secret_items
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects
from orchestra.words import in_words, labelled, spoken

_SUMMARY = "_summary"  # Where `load_titles` keeps a summary on an instance.


def is_deleted(instance: Instance) -> bool:
    """Say whether the instance had a subject that no longer exists."""
    return bool(instance.subject_id) and instance.subject is None


def title_of(instance: Instance) -> str:
    """Name a request by its subject, which should be loaded, or else by its workflow.

    After `load_titles`, the workflow's name is followed by any summary of the request's answers.
    """
    if is_deleted(instance):
        return _("%s (deleted)") % spoken(instance.label)
    if instance.subject is not None:
        return str(instance.subject)
    return with_a_summary(instance, vars(instance).get(_SUMMARY, ""))


def with_a_summary(instance: Instance, summary: str) -> str:
    return labelled(spoken(instance.label), summary) if summary else spoken(instance.label)


def load_titles(instances: Sequence[Instance]) -> None:
    """Load what `title_of` reads, for a reader who may see these requests' answers."""
    load_subjects(instances)
    if designed := [one for one in instances if _designed_form(one)]:
        stored = Instance.objects.using(alias()).filter(pk__in={one.pk for one in designed})
        variables = dict(stored.values_list("pk", "variables"))
        for one in designed:
            vars(one)[_SUMMARY] = summary_of(one, variables.get(one.pk, {}))


def summary_of(instance: Instance, values: Mapping[str, Any]) -> str:
    """Sum up the answers to a design's own start form. Any other request has no summary."""
    form = _designed_form(instance)
    return form.summary(values) if form else ""


def _designed_form(instance: Instance) -> type[AnalystsForm] | None:
    definition = None if instance.subject_id else catalogue.for_instance(instance)
    form = definition.requests.start_form if definition else None
    return form if form and issubclass(form, AnalystsForm) and form.is_designed else None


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
    templated = [task for task, text in texts.items() if PLACEHOLDER.search(text)]
    # A finished task must not show its readers the later values of variables.
    up_to_date = [task for task in templated if task.status in LIVE_TASK and task.pk not in lost]
    showing = Showing(up_to_date)
    for task in templated:
        hidden = dict.fromkeys(secret_items(task), MASK)
        try:
            filled = showing.description(task) if task in up_to_date else None
        except Fault:  # A fact cannot be read, which the task's own page will say.
            filled = None
        texts[task] = (filled or fill_in(texts[task], task.token.locals | hidden)).text
    return texts
