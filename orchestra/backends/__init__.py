"""A backend for Django's own `django.tasks`, which needs Django 6.0 or later.

Each enqueued task is an instance of a one-step workflow that is named after the task's function.
"""

from typing import TYPE_CHECKING

import django

if TYPE_CHECKING or django.VERSION >= (6, 0):
    from orchestra.backends.backend import TaskBackend
else:

    def __getattr__(name: str) -> type:
        """Refuse only the class, since another app may import every app's `backends` module."""
        if name == "TaskBackend":
            raise ImportError("TaskBackend needs django.tasks, which came with Django 6.0.")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["TaskBackend"]
