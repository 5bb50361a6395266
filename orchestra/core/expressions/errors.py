"""How an expression fails."""


class EvaluationError(Exception):
    """An expression has no value for the given variables."""


class UnknownName(EvaluationError):
    """An expression reads a variable, a key or an index that does not exist."""


class OverBudget(EvaluationError):
    """An expression handled more data than `budget.BUDGET` allows."""
