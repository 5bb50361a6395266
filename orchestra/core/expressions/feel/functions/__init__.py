"""The built-in functions. Importing each module registers those that it defines."""

from orchestra.core.expressions.feel.functions import (  # noqa: F401
    contexts,
    dates,
    general,
    lists,
    numbers,
    ranges,
    strings,
)
from orchestra.core.expressions.feel.functions.registry import BUILT_IN, BuiltIn

__all__ = ["BUILT_IN", "BuiltIn"]
