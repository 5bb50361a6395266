"""A small language that reads workflow variables and can do nothing else."""

from orchestra.graph.expressions.operators import EvaluationError
from orchestra.graph.expressions.parser import parse
from orchestra.graph.expressions.terms import Reading

__all__ = ["EvaluationError", "Reading", "parse"]
