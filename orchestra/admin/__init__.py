"""The operator's console. Rows are read-only here; every change is a verb."""

from orchestra.admin import incidents, instances, lanes, resources  # noqa: F401
