"""Notices about a task."""

from functools import cached_property

from django.utils import timezone

from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.models import Task
from orchestra.reading.narration import story, subjects
from orchestra.reading.notices.base import Context, News, about, url_of
from orchestra.store import recipients
from orchestra.store.database import alias


class AboutATask(News):
    @cached_property
    def task(self) -> Task:
        assert self.row.task_id
        tasks = Task.objects.using(alias()).select_related("instance", "token")
        return tasks.prefetch_related("candidate_rows").get(pk=self.row.task_id)


class Reminder(AboutATask):
    """A task waits. The notice lapses when the task closes."""

    template = "reminder"

    def audience(self) -> set[str]:
        return recipients.of_task(self.task) if self.task.status in LIVE_TASK else set()

    def context(self) -> Context:
        task = self.task
        # What was said after the task came is not why it came.
        until = self.event if self.row.sequence else None
        return about(task.instance) | {
            "task": task,
            "item": subjects.item_of(task),
            "is_overdue": task.due_at is not None
            and task.created_at < task.due_at <= timezone.now(),
            "description": subjects.descriptions_of([task])[task],
            "last_word": story.what_led_to(task.instance.root, until),
            "url": url_of("orchestra:task", task.pk),
        }


class Offer(Reminder):
    """A task is open to its candidates. The notice also lapses when somebody takes the task."""

    template = "assigned"

    def audience(self) -> set[str]:
        return super().audience() if self.task.assignee_id is None else set()


class Assignment(Reminder):
    """A task was given to one user. The notice also lapses when the task passes to another."""

    template = "assigned"

    def audience(self) -> set[str]:
        is_theirs = recipients.holder_of(self.task) == str(self.event.data["assignee_id"])
        return super().audience() if is_theirs else set()


class Withdrawal(AboutATask):
    """A task was cancelled. Its candidates may no longer read the request, so this says little."""

    template = "withdrawn"

    def audience(self) -> set[str]:
        """Leave out whoever is asked again at the same node, and so still has something to do."""
        task = self.task
        later = task.instance.tasks.open().filter(
            node=task.node, token__position=task.token.position, pk__gt=task.pk
        )
        again = later.select_related("instance", "token").order_by("pk").first()
        return recipients.of_task(task) - (recipients.of_task(again) if again else set())

    def context(self) -> Context:
        task = self.task
        return about(task.instance) | {"task": task, "url": url_of("orchestra:task", task.pk)}
