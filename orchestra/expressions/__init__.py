"""A small language that reads workflow variables and can do nothing else."""

from orchestra.expressions.operators import EvaluationError
from orchestra.expressions.parser import parse
from orchestra.expressions.terms import Reading

__all__ = ["EvaluationError", "Reading", "parse"]
