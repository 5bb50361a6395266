"""The system checks."""

from typing import Any

from orchestra.checks.settings import check_settings
from orchestra.checks.site import check_database, check_isolation, check_middleware, check_people
from orchestra.checks.workflows import check_workflows

CHECKS: tuple[Any, ...] = (
    check_settings,
    check_database,
    check_isolation,
    check_workflows,
    check_people,
    check_middleware,
)
