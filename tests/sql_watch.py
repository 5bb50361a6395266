"""Watches every statement of the suite for writes that break the one-writer rule."""

import re
import sys

WRITE = re.compile(r"""(UPDATE|INSERT INTO|DELETE FROM) ["`]?orchestra_(\w+)""")
GUARDED = ("instance", "token", "task", "incident", "message", "resource")
offences = []


def install(connection, **signal):
    if watch not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, watch)


def watch(execute, sql, params, many, context):
    writer = (_writer() or "") if WRITE.search(sql) else ""
    if writer.startswith("orchestra.") and not writer.startswith("orchestra.migrations."):
        # One statement may hold several writes.
        for part in re.findall(r"AS \(((?:UPDATE|INSERT|DELETE) .*?)\sRETURNING ", sql, re.S) or [
            sql
        ]:
            offences.extend(judge(writer, part))
    return execute(sql, params, many, context)


def judge(writer, sql):
    if writer != "orchestra.store.transitions":
        yield f"{writer} wrote: {sql}"
    verb, table = WRITE.search(sql).groups()
    changes, _, guard = sql.partition(" WHERE ")
    if verb == "UPDATE" and re.search(r"\b(JOIN|SELECT)\b", sql):
        yield f"A guard has a join or a subquery: {sql}"
    if verb == "UPDATE" and table in GUARDED and "status" in changes and "status" not in guard:
        yield f"A status changed with no guard: {sql}"


def _writer():
    """The nearest module on the stack that is the project's, and not just passing SQL along."""
    frame = sys._getframe(2)
    while frame:
        module = frame.f_globals.get("__name__", "")
        wrapper = (
            module.endswith("django_internals")
            or "execute" in frame.f_code.co_varnames[: frame.f_code.co_argcount]
        )
        if module.startswith(("orchestra.", "tests.", "project.")) and not wrapper:
            return module
        frame = frame.f_back
    return None
