"""The deadlock check: walks a workflow's token states with the real kernel."""

from orchestra.core.soundness.search import Report, explore

__all__ = ["Report", "explore"]
