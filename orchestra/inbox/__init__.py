"""Pages and e-mail for the people who get tasks. Add `include("orchestra.inbox.urls")`."""

from orchestra.inbox.mail import remind
from orchestra.inbox.stages import with_stage
from orchestra.inbox.tasks import TaskMixin

__all__ = ["TaskMixin", "remind", "with_stage"]
