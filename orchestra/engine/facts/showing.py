"""What the pages of some tasks show now, read in a number of queries that does not grow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model

from orchestra.core.expressions import PLACEHOLDER
from orchestra.core.kernel.state import InstanceState
from orchestra.core.values import Variables, storable_text
from orchestra.core.values.facts import (
    Fact,
    SeenRecord,
    merged,
    readable_values,
    side_by_side,
    values_for_a_text,
    without_repeats,
)
from orchestra.core.values.masking import MASK
from orchestra.definition.catalogue import catalogue
from orchestra.definition.facts import FactOptions
from orchestra.engine.facts import reading, related
from orchestra.engine.facts.descriptions import Filled, fill_in
from orchestra.models import Instance, Task, Token
from orchestra.models.secret_items import secret_items
from orchestra.store import branches
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects, lock_or_read
from orchestra.words import as_the_site

MAX_TEXT = 10_000


def options_of(instance: Any) -> FactOptions | None:
    """Return the options from which an instance's facts are read, or None if it has no facts."""
    definition = catalogue.for_instance(instance)
    return definition.facts if definition and definition.facts.exist else None


def facts_of(instance: Instance, variables: Variables | None = None) -> list[Fact]:
    """Read one stored instance's facts, with its own variables unless others are given."""
    if (options := options_of(instance)) is None:
        return []
    load_subjects([instance])
    variables = instance.variables if variables is None else variables
    return reading.read(options, instance.subject, variables, instance.started_by, instance.tenant)


def facts_in_a_turn(
    using: str, instance: InstanceState, variables: Mapping[str, Any] | None
) -> list[Fact]:
    """Read the facts of an instance that a turn holds, and lock its subject."""
    if (options := options_of(instance)) is None:
        return []
    subject = lock_or_read(using, instance.subject_type_id, instance.subject_id)
    starter = None
    if options.come_from_the_form and instance.started_by_id is not None:
        users = get_user_model()._base_manager.using(using)
        starter = users.filter(pk=instance.started_by_id).first()
    return reading.read(options, subject, variables, starter, instance.tenant)


class Showing:
    """Each part is read for all the tasks when it is first needed.

    A subject that a task's instance has loaded already is used as it is, so that what is read here
    agrees with the rest of the page.
    """

    def __init__(self, tasks: Sequence[Task], *, with_names: bool = False) -> None:
        self._tasks = tasks
        self._with_names = with_names
        self._facts: dict[Task, dict[UUID, list[Fact]]] = {}

    def facts(self, task: Task) -> dict[UUID, list[Fact]]:
        """Return the facts of a task's root and own instance, by their ids, or raise `Fault`."""
        if task not in self._facts:
            self._facts[task] = self.facts_with(task, {})
        return self._facts[task]

    def facts_with(self, task: Task, edits: Mapping[str, Any]) -> dict[UUID, list[Fact]]:
        """Return the facts as they will be once the variables `edits` have been set."""
        found = {}
        for instance in self._with_facts[task]:
            options = options_of(instance)
            assert options
            variables = self._variables_for(task, instance, options)
            if instance.pk == task.instance_id:
                variables = {**variables, **edits}
            starter = self._starters.get(instance.started_by_id)
            found[instance.pk] = reading.read(
                options,
                instance.subject,
                variables,
                starter,
                instance.tenant,
                with_names=self._with_names,
            )
        return found

    def root(self, task: Task) -> Instance:
        """Return the root of a task's family, if that root has facts."""
        return self._with_facts[task][0]

    def subject(self, task: Task) -> str:
        """Return the text of a task's subject in the site's language, or "" if it has none."""
        if not task.instance.subject_id or (subject := self._subjects[task]) is None:
            return ""
        with as_the_site():
            try:
                return storable_text(str(subject), MAX_TEXT)
            except (AttributeError, TypeError, ValueError):  # A task needs no working `__str__`.
                return ""

    def description(self, task: Task) -> Filled:
        """Return a task's description in the active language, filled in with present values."""
        text = task._node.description
        if not PLACEHOLDER.search(text):
            return Filled(text, {})
        variables = self._variables[task.token_id] | dict.fromkeys(secret_items(task), MASK)
        definition = catalogue.for_instance(task.instance)
        if "facts" not in text or "facts" in variables:
            return fill_in(text, variables, definition)
        facts = merged(*self.facts(task).values())
        worded = fill_in(text, variables | {"facts": values_for_a_text(facts, text)}, definition)
        # A revision compares values. A list does not load every name.
        return Filled(
            worded.text, fill_in(text, variables | {"facts": readable_values(facts)}).read
        )

    def record(self, task: Task, facts: Mapping[UUID, list[Fact]]) -> SeenRecord:
        """Return what is stored with a task's answer, which is about these `facts`."""
        with as_the_site():
            # The keys are in PostgreSQL's order, so that the caller's task is as the stored one.
            return {
                "facts": without_repeats(side_by_side(*facts.values())),
                "label": storable_text(task.label, 200),
                "subject": self.subject(task),
                "description": storable_text(self.description(task).text, MAX_TEXT),
            }

    @cached_property
    def _subjects(self) -> dict[Task, Any]:
        load_subjects([task.instance for task in self._tasks])
        return {task: task.instance.subject for task in self._tasks}

    @cached_property
    def _with_facts(self) -> dict[Task, list[Instance]]:
        """For each task, those of its root and its own instance that have facts, fully loaded."""
        children = [task.instance for task in self._tasks if task.instance.parent_id]
        stored = Instance.objects.using(alias()).defer("memo")
        roots = stored.in_bulk({child.root_id for child in children})
        found = {
            task: list(filter(options_of, filter(None, _root_and_own(task, roots))))
            for task in self._tasks
        }
        instances = [instance for own in found.values() for instance in own]
        load_subjects(instances)
        by_source = defaultdict(list)
        for instance in instances:
            options = options_of(instance)
            assert options
            # The releases of one toolbox read the same facts of their subjects.
            by_source[options.model, options.declared].append(instance)
        for alike in by_source.values():
            options = options_of(alike[0])
            assert options
            subjects = [one.subject for one in alike if one.subject]
            related.prefetch(options, subjects)
            if len(self._tasks) > 1:
                related.prefetch_for_methods(options, subjects)
        return found

    @cached_property
    def _starters(self) -> dict[Any, Any]:
        """The users for whom start forms are built, by key."""
        keys = {
            instance.started_by_id
            for own in self._with_facts.values()
            for instance in own
            if (options := options_of(instance)) and options.come_from_the_form
        }
        return get_user_model()._base_manager.using(alias()).in_bulk(keys - {None})

    @cached_property
    def _variables(self) -> dict[UUID, Variables]:
        return branches.variables_at(alias(), [task.token for task in self._tasks])

    @cached_property
    def _variables_at_parents(self) -> dict[UUID, Variables]:
        parents = Token.objects.using(alias()).in_bulk({t.token.parent_id for t in self._tasks})
        return branches.variables_at(alias(), list(parents.values()))

    def _variables_for(self, task: Task, instance: Instance, options: FactOptions) -> Variables:
        """Return the variables among which an instance's facts are, as the task's branch reads."""
        if instance.pk != task.instance_id:
            return dict(instance.variables)
        # At each task of an approval, that name is the task's own approver.
        if "approver" in options.declared and task.token._notes.asks_an_approver:
            assert task.token.parent_id
            return self._variables_at_parents[task.token.parent_id]
        has_variables = options.come_from_the_form or not all(map(options.path_of, options.names))
        return self._variables[task.token_id] if has_variables else {}


def _root_and_own(task: Task, roots: Mapping[UUID, Instance]) -> list[Instance | None]:
    return [roots.get(task.instance.root_id) if task.instance.parent_id else None, task.instance]
