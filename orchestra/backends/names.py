"""From a Django task to the name of its workflow, and back.

The function's path is in the workflow's name and in no variable, so editing an instance cannot
change which function it runs.
"""

from inspect import iscoroutinefunction

from django.tasks import Task
from django.tasks.exceptions import InvalidTask
from django.utils.module_loading import import_string

# A worker must know whether a step is async before it runs any of the site's code.
PLAIN = "task:"
ASYNC = "async-task:"

# The workflows of the tasks that the backend has accepted in this process.
declared: set[str] = set()


def workflow_of(task: Task) -> str:
    return f"{ASYNC if iscoroutinefunction(task.func) else PLAIN}{task.module_path}"


def path_in(workflow: str) -> str | None:
    """Return the path of a task's function, or None if the workflow is not that of a task."""
    return workflow.partition(":")[2] if workflow.startswith((PLAIN, ASYNC)) else None


def task_at(path: str) -> Task:
    """Import the task that is defined at a path. Raise `InvalidTask` if anything else is there."""
    try:
        found = import_string(path)
    except Exception as error:
        raise InvalidTask(f"The task {path!r} cannot be imported: {error}") from error
    if not isinstance(found, Task):
        raise InvalidTask(f"{path!r} is not a task. Decorate the function itself with @task.")
    return found


def resolve(name: str) -> str | None:
    """Return the workflow of the task that a path or a workflow's name leads to, or else None."""
    try:
        return workflow_of(task_at(path_in(name) or name))
    except InvalidTask:
        return None
