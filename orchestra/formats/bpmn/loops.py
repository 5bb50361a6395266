"""Multi-instance activities, and standard loops."""

import re
from functools import partial
from xml.etree.ElementTree import Element

from orchestra.core.expressions import FEEL
from orchestra.core.graph.document import begin_of
from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import elements, formulas, mappings
from orchestra.formats.bpmn.elements import child, flag, text
from orchestra.formats.bpmn.reader import Reader

_COUNT = re.compile(r"\b(?:nr|number)Of(Completed|Active|Terminated|)Instances\b")
_COUNTS = {"": "item_count", "Completed": "len(results)", "Active": "(item_count - len(results))"}
_COUNTS["Terminated"] = "0"
_NAME_OR_PATH = re.compile(r"=\s*([^\W\d]\w*)(\.\w+)*")
_LITERALS = ("true", "false", "null")


def scope_options(reader: Reader, element: Element, loop: Element) -> Raw:
    """Give the options of the scope that runs once for each item."""
    into = _zeebe(loop, "outputCollection") or _data_variable(reader, element, loop, "Output")
    return {"for_each": for_each(reader, element, loop), "into": into or None}


def result_variable(loop: Element) -> str:
    """Return the variable from which Camunda 8 takes each item's result, or "".

    Each item gets its own copy of that variable, so that parallel items do not overwrite it.
    """
    match = _NAME_OR_PATH.fullmatch(_zeebe(loop, "outputElement").strip())
    if match is None:
        return ""
    # The item and the counter have values already, and a literal is no variable.
    is_taken = match[1] in (_zeebe(loop, "inputElement") or "item", "loopCounter", *_LITERALS)
    return "" if is_taken else match[1]


def for_each(reader: Reader, element: Element, loop: Element) -> Raw:
    """Return the for-each options for a multi-instance activity, in any engine's notation.

    In the completion condition, counters such as `nrOfCompletedInstances` are rewritten in terms of
    `results` and `item_count`.
    """
    if (behavior := loop.get("behavior", "All")) != "All":
        reader.refuse(element, f"the multi-instance behavior {behavior[:20]!r}", "Use All.")
    over = _zeebe(loop, "inputCollection") or loop.get("camunda:collection", "")
    over = over or _data_variable(reader, element, loop, "Input")
    cardinality = None if over else child(loop, "loopCardinality")
    count = text(cardinality)
    if not (over or count):
        reader.complain(element, "repeats over nothing", "Give it a collection or a cardinality.")
    elif count.startswith("-"):
        reader.complain(element, "has a negative cardinality", "Give a number from 0.")
    result = _zeebe(loop, "outputElement")
    result = result or mappings.variable_name(reader, child(loop, "outputDataItem"))
    until = formulas.formal(reader, child(loop, "completionCondition"))
    # `_COUNTS` is written with `len`, which FEEL calls `count`.
    length = "count" if until.startswith(FEEL) else "len"
    counts = dict(_COUNTS)
    if flag(loop, "isSequential") and not reader.dialect.is_export:
        # The items to come are not active. Only Camunda 7 still counts the one that has just ended.
        counts["Active"] = "1" if "nrOfActiveInstances" in until else "0"
    until = until.edited(partial(_COUNT.sub, lambda m: counts[m[1]].replace("len", length)))
    item = _item_name(reader, loop) or ("item" if over else "loopCounter")
    items = formulas.expression(reader, over) or formulas.formal(reader, cardinality)
    return {
        # "0" stands in for a missing collection, which is reported above.
        "over": items or "0",
        # The expression then gives a number of items, and not a list.
        "counted": not over,
        "item": item,
        "counters": _counters(reader, element, loop, item),
        "count_into": "nrOfInstances" if is_read_by_the_items(element, "nrOfInstances") else None,
        "concurrency": 1 if flag(loop, "isSequential") else None,
        "until": until or None,
        "result": formulas.expression(reader, result) or None,
    }


def _item_name(reader: Reader, loop: Element) -> str:
    """Return the name that the file gives to a collection's element, or ""."""
    name = _zeebe(loop, "inputElement") or loop.get("camunda:elementVariable")
    return name or mappings.variable_name(reader, child(loop, "inputDataItem"))


def has_unnamed_items(reader: Reader, element: Element) -> bool:
    """Say whether an activity repeats over a collection, and gives its element no name."""
    loop = element.find("multiInstanceLoopCharacteristics")
    if loop is None or _item_name(reader, loop):
        return False
    over = _zeebe(loop, "inputCollection") or loop.get("camunda:collection")
    return bool(over or _data_variable(reader, element, loop, "Input"))


def is_read_by_the_items(element: Element, name: str) -> bool:
    """Say whether an activity mentions a name, other than in a loop's own settings."""
    settings = {
        part for loop in element.iter("multiInstanceLoopCharacteristics") for part in loop.iter()
    }
    parts = (part for part in element.iter() if part not in settings)
    return any(
        name in (text or "") for part in parts for text in (part.text, *part.attrib.values())
    )


def _counters(reader: Reader, element: Element, loop: Element, item: str) -> dict[str, int]:
    """Return the index variable with its first value, if the activity uses it.

    Camunda 8 counts items from 1, and the other engines from 0.
    """
    name = loop.get("camunda:elementIndexVariable") or "loopCounter"
    if name == item or not elements.mentions(element, name):
        return {}
    return {name: 1 if elements.extensions(loop, "zeebe:loopCharacteristics") else 0}


def repeat(
    reader: Reader, element: Element, loop: Element, scope: str, first: str, last: str
) -> None:
    """Wire the nodes from `first` to `last` into a loop, which counts in `loopCounter`."""
    condition = formulas.formal(reader, child(loop, "loopCondition"))
    maximum = loop.get("loopMaximum", "").strip()
    if maximum and not re.fullmatch(r"[0-9]{1,9}", maximum):
        reader.complain(element, f"has the loop maximum {maximum[:20]!r}", "Give a number from 0.")
    elif not (maximum or condition):
        reader.complain(element, "loops for ever", "Give it a condition or a maximum.")
    limit = f"loopCounter < {maximum}" if maximum else ""
    goes_on = condition.edited(
        lambda text: " and ".join(filter(None, [limit, text and f"({text})"]))
    )

    def count(suffix: str, value: str) -> str:
        node = {"kind": "assign", "values": {"loopCounter": value}, "local": True}
        return reader.add(element, scope, node, suffix)

    test = reader.add(element, scope, {"kind": "gateway", "split": "first"}, "again")
    reader.chain(begin_of(scope), count("zero", "0"), test if flag(loop, "testBefore") else first)
    reader.chain(last, count("count", "loopCounter + 1"), test)
    done = reader.add(element, scope, {"kind": "end"}, "done")
    if maximum and condition.is_code:  # Its function stands for the condition alone.
        reader.draft.add_flow(test, done, when=f"loopCounter >= {maximum}")
    # `gaps.find` names the condition's role after this id: `condition:<id>`.
    goes_on.flow = element.get("id", "")
    # "false" stands in if there is neither a condition nor a maximum, which is reported above.
    reader.draft.add_flow(test, first, when=goes_on or "false")
    reader.draft.add_flow(test, done, default=True)


def _zeebe(loop: Element, name: str) -> str:
    """Return one of Camunda 8's settings for a multi-instance activity, or ""."""
    return elements.setting(loop, "zeebe:loopCharacteristics", name)


def _data_variable(reader: Reader, element: Element, loop: Element, way: str) -> str:
    """Return the variable behind the loop's data reference. `way` is "Input" or "Output"."""
    reference = text(child(loop, f"loopData{way}Ref"))
    # The reference may name the activity's own input or output. A data association then leads from
    # that (`near`) to the process's variable (`far`).
    near, far = ("targetRef", "sourceRef") if way == "Input" else ("sourceRef", "targetRef")
    for association in elements.children(element, f"data{way}Association"):
        if reference and text(child(association, near)) == reference:
            reference = text(child(association, far))
    return mappings.variable_name(reader, reader.find(reference)) or reference
