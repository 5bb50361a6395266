"""Decision models in DMN 1.1 to 1.5."""

from orchestra.exceptions import DecisionError
from orchestra.formats.dmn.decisions import Decisions, Trace, every, find, trace
from orchestra.formats.dmn.model import Decision

__all__ = ["Decision", "DecisionError", "Decisions", "Trace", "every", "find", "trace"]
