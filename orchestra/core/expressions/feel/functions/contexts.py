"""Functions on contexts, which are FEEL's dicts.

A parameter's name is part of FEEL, since a call may name its arguments. Functions that are
registered under one name are overloads.
"""

from orchestra.core.expressions.feel.evaluation import (
    Invalid,
    as_in_camunda,
    check_nesting,
    spend,
    spend_on,
)
from orchestra.core.expressions.feel.functions.registry import built_in
from orchestra.core.expressions.feel.values import Value

Context = dict[str, Value]


@built_in()
def get_value(m: Context, key: str) -> Value:
    return m.get(key)


@built_in()
def get_entries(m: Context) -> list[Context]:
    spend(len(m))
    return [{"key": key, "value": value} for key, value in m.items()]


@built_in()
def context(entries: list[Context]) -> Context:
    result = {}
    for entry in entries:
        if not isinstance(entry.get("key"), str) or "value" not in entry:
            raise Invalid("each entry needs a 'key', which is a string, and a 'value'")
        if entry["key"] in result and not as_in_camunda():
            raise Invalid("two entries have the same key")
        result[entry["key"]] = entry["value"]
    return result


@built_in("context put", "put")
def context_put(context: Context, key: str, value: Value) -> Context:
    return context | {key: value}


@built_in("context put", "put")
def context_put_nested(context: Context, keys: list[str], value: Value) -> Context:
    """Return a copy of the context with `value` set at a path of keys."""
    if not keys:
        raise Invalid("there is no key")
    check_nesting(len(keys))
    spend_on(context)
    key, *deeper = keys
    if deeper:
        inner = context.get(key, {})
        if not isinstance(inner, dict):
            if not as_in_camunda():
                raise Invalid("a key leads to something that is not a context")
            inner = {}
        value = context_put_nested(inner, deeper, value)
    return context | {key: value}


@built_in("context merge", "put all", gathers=True)
def context_merge(contexts: list[Context]) -> Context:
    merged: Context = {}
    for each in contexts:
        spend_on(each)
        merged |= each
    return merged


# Camunda 8 has other names for some parameters, and adds a path of keys.


@built_in("get value")
def get_value_of_context(context: Context, key: str) -> Value:
    """Return a key's value, for Camunda 8's spelling `get value(context: x, key: k)`.

    FEEL takes the names of arguments from the Python signature, and the standard's name is `m`.
    """
    return get_value(context, key)


@built_in("get value")
def get_nested_value(context: Context, keys: list[str]) -> Value:
    value: Value = context if keys else None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@built_in("get entries")
def get_entries_of_context(context: Context) -> list[Context]:
    """List a context's keys and values, for Camunda 8's spelling `get entries(context: x)`.

    FEEL takes the names of arguments from the Python signature, and the standard's name is `m`.
    """
    return get_entries(context)
