"""What a version records of the Python that was bound to it, which is no part of its hash.

A function's fingerprint is a digest of its code and of the plain values that the code uses. Equal
fingerprints show that a function is unchanged. Different ones show only that it may be another:
an edit changes the fingerprint, and so can a new release of Python.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from types import CodeType, FunctionType, MethodType, NoneType
from typing import Any

# By node, and then by role. For the role "retry_on", the text names the exception classes.
Fingerprints = dict[str, dict[str, str]]

_PLAIN = (str, bytes, int, float, bool, NoneType, Decimal, date, datetime, timedelta)
MAX_DEPTH = 5  # Of functions that close over functions, as decorators do.
MAX_OPTIONS = 20  # A larger dict, list or set is taken for data that changes while a process runs.


def of_bindings(bindings: Mapping[tuple[str, str], Any]) -> Fingerprints:
    """Return a fingerprint of each bound object, by node and then by role."""
    fingerprints: Fingerprints = {}
    for (node, role), bound in bindings.items():
        if role == "retry_on":
            text = " ".join(class_name(kind) for kind in bound if isinstance(kind, type))
        else:
            text = hashlib.sha256(repr(_describe(bound, MAX_DEPTH)).encode()).hexdigest()[:16]
        fingerprints.setdefault(node, {})[role] = text
    return fingerprints


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _describe(value: Any, depth: int) -> object:
    """Return data whose `repr` is the same in every process.

    Types are compared exactly, because `isinstance` would evaluate a lazy object, and `repr` a
    queryset.
    """
    kind = type(value)
    if kind in _PLAIN:
        return value
    # The limit on depth also ends a cycle, such as a function that closes over itself.
    if depth == 0:
        return kind.__qualname__
    describe = partial(_describe, depth=depth - 1)
    if kind is tuple or (kind is list and len(value) <= MAX_OPTIONS):
        return list(map(describe, value))
    if kind is frozenset or (kind is set and len(value) <= MAX_OPTIONS):
        return sorted(repr(describe(item)) for item in value)
    if kind is dict and len(value) <= MAX_OPTIONS:
        return [(describe(name), describe(item)) for name, item in value.items()]
    if is_dataclass(kind) and kind.__hash__ is not None:  # One that can change has no hash.
        parts = [describe(getattr(value, field.name, None)) for field in fields(kind)]
        return kind.__qualname__, parts
    if kind is CodeType:
        return value.co_code, value.co_names, list(map(describe, value.co_consts))
    if kind is FunctionType:
        return describe(value.__code__), list(map(describe, _values_used_by(value)))
    if kind is MethodType:
        return describe(value.__func__), describe(value.__self__)
    if kind is partial:
        return describe(value.func), describe(value.args), describe(tuple(value.keywords.items()))
    if issubclass(kind, type):
        return value.__qualname__
    # `__dictoffset__` is 0 for a type whose objects have no `__dict__`, on which `vars` fails.
    attributes = vars(value) if callable(value) and kind.__dictoffset__ else {}
    return kind.__qualname__, [item for item in attributes.items() if type(item[1]) in _PLAIN]


def _values_used_by(function: FunctionType) -> list[Any]:
    """List a function's defaults, its closure, and the plain constants of its module."""
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            values.append(cell.cell_contents)
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    return values + [value for value in named if type(value) in _PLAIN]
