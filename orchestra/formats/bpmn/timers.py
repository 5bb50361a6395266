"""When a timer fires: after a duration, at a date, or in a cycle."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from xml.etree.ElementTree import Element

from orchestra.core.graph.fields import Raw
from orchestra.core.values.cycles import parse_cycle
from orchestra.core.values.durations import counts_months
from orchestra.core.values.mistakes import Mistake
from orchestra.core.values.moments import parse_moment
from orchestra.formats.bpmn import formulas
from orchestra.formats.bpmn.elements import child, text
from orchestra.formats.bpmn.formulas import is_expression
from orchestra.formats.bpmn.reader import Reader

_AT_ONCE: Raw = {"after": "PT0S"}  # Stands in for a time that cannot be read.
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def read(reader: Reader, event: Element, definition: Element, *, interrupt: bool) -> Raw:
    """Return the time options of a timer event: `after`, `at`, `every` or `cycle`.

    A fixed duration or a simple cycle is stored as such. Anything else, including a duration in
    months or years, is stored as an expression and worked out when a token arrives.
    """
    given = child(definition, "timeDuration", "timeDate", "timeCycle")
    if given is None or not (value := text(given)):
        reader.complain(event, "has a timer with no time", "Give it a duration, such as PT15M.")
        return _AT_ONCE
    # In a file that is FEEL throughout, any text that does not look like ISO 8601 is FEEL.
    is_literal = (
        re.match(r"-?(P[T\d]|R\d*/|\d|\*[ /])", value) or not reader.dialect.feel_throughout
    )
    parse = parse_cycle if given.tag == "timeCycle" else parse_moment
    if is_expression(value) or not is_literal:
        time = formulas.exported(reader, value) or formulas.formal(reader, given)
    elif given.tag == "timeDuration" and not counts_months(value):
        return {"after": value}
    elif _check_time(reader, event, parse, value):
        time = formulas.literal(value)
    else:
        return _AT_ONCE
    if given.tag != "timeCycle":
        return {"at": time}
    end = given.get("camunda:endDate", "").strip()
    plain = re.fullmatch(r"R(\d{0,6})/(P[^/]+)", value)
    never_fires = interrupt and re.match(r"R0+/", value)
    if plain and not (end or never_fires or counts_months(plain[2])):
        times = int(plain[1]) if plain[1] else None
        # An interrupting timer fires only once, so its cycle is a plain delay.
        return {"after": plain[2]} if interrupt else {"every": plain[2], "times": times}
    if end and not is_expression(end):
        _check_time(reader, event, parse_moment, end)
    return {"cycle": time, "cycle_ends": formulas.value(reader, end) if end else None}


def _check_time(reader: Reader, event: Element, parse: Callable[..., object], value: str) -> bool:
    """Say whether `parse` accepts a literal time, and report a mistake if it does not."""
    try:
        parse(value, _ANY_TIME, UTC)
    except Mistake as mistake:
        reader.complain(event, f"has a bad time: {mistake}", mistake.hint)
        return False
    return True


def as_cron(cycle: str) -> str | None:
    """Return the five-field cron line for a start event's cycle, or None if it has none."""
    if re.fullmatch(r"(\S+\s+){5}\S*\d\S*", cycle):  # Tools count its weekdays from 0 or from 1.
        return None
    fields = cycle.replace("?", "*").split()
    at_second_zero = len(fields) == 6 and fields[0] == "0"
    if len(fields) == 5 or at_second_zero:
        return " ".join(fields[-5:])
    if (match := re.fullmatch(r"R/PT([1-9]\d?)([MH])", cycle)) is None:
        return "0 0 * * *" if cycle == "R/P1D" else None
    whole, line = (60, "*/{} * * * *") if match[2] == "M" else (24, "0 */{} * * *")
    # Cron starts counting again each hour or day, so the interval must divide that evenly.
    return None if whole % int(match[1]) else line.format(match[1])
