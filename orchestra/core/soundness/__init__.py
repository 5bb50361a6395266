"""The deadlock check: walks a workflow's token states with the real kernel."""

from orchestra.core.soundness.search import Findings, explore

__all__ = ["Findings", "explore"]
