"""Django signals. Each is sent after the commit, and a receiver that fails is only logged."""

from django.dispatch import Signal

__all__ = ["message_expired"]

message_expired = Signal()  # message
