"""The operator's console. Rows are read-only here; every change is a verb."""

from orchestra.admin import (  # noqa: F401
    batches,
    incidents,
    instances,
    lanes,
    messages,
    resources,
    tasks,
    tokens,
    versions,
)
from orchestra.admin.subjects import WorkflowAdminMixin

__all__ = ["WorkflowAdminMixin"]
