"""Rows to read. They are written by the verbs of `orchestra.engine`, never by `save()`."""

from orchestra.models.batch import Batch  # noqa: F401
from orchestra.models.design import Design, Release
from orchestra.models.event import Event
from orchestra.models.incident import Incident
from orchestra.models.instance import Instance
from orchestra.models.lane import Lane  # noqa: F401
from orchestra.models.limit import LimitUse  # noqa: F401
from orchestra.models.message import Message
from orchestra.models.notice import PendingNotice  # noqa: F401
from orchestra.models.pause import Pause
from orchestra.models.queue_poll import QueuePoll  # noqa: F401
from orchestra.models.resource import Resource
from orchestra.models.seal import Seal  # noqa: F401
from orchestra.models.stage import StageField
from orchestra.models.sweep import Sweep
from orchestra.models.task import Task
from orchestra.models.token import Token
from orchestra.models.upload import Upload  # noqa: F401
from orchestra.models.version import WorkflowVersion
from orchestra.models.worker import Worker

__all__ = [
    "Design",
    "Event",
    "Incident",
    "Instance",
    "Message",
    "Pause",
    "Release",
    "Resource",
    "StageField",
    "Sweep",
    "Task",
    "Token",
    "Worker",
    "WorkflowVersion",
]
