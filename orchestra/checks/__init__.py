"""The system checks."""

from typing import Any

from orchestra.checks.settings import check_isolation, check_settings
from orchestra.checks.workflows import check_workflows

CHECKS: tuple[Any, ...] = (check_settings, check_isolation, check_workflows)
