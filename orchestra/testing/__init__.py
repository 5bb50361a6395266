"""Test your workflows: move the clock, run what is due, and check where instances are."""

from orchestra.testing.driver import Driver, WorkflowTestMixin

__all__ = ["Driver", "WorkflowTestMixin"]
