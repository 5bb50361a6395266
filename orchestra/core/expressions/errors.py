"""How an expression fails."""


class EvaluationError(Exception):
    pass


class UnknownName(EvaluationError):
    pass


class OverBudget(EvaluationError):
    pass
