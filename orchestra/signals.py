"""Django signals. Each is sent after the commit, and a receiver that fails is only logged."""

from django.dispatch import Signal

__all__ = [
    "incident_opened",
    "incident_resolved",
    "instance_finished",
    "message_expired",
    "task_closed",
    "task_opened",
]

# The sender is the model, and the one argument is named here.
instance_finished = Signal()  # instance
task_opened = Signal()  # task
task_closed = Signal()  # task
incident_opened = Signal()  # incident
incident_resolved = Signal()  # incident
message_expired = Signal()  # message
