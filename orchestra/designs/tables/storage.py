"""A grid as DMN, and back.

Only what a grid can hold is read: one table, whose inputs are fields and whose cells are plain
values. What runs is written afresh from the grid, so nothing else in an imported file can run.
"""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from xml.etree.ElementTree import Element, SubElement, tostring

from django.utils.translation import gettext as _

from orchestra.core.expressions.feel.literals import STRING, unescape
from orchestra.core.values import UNSTORABLE_TEXT
from orchestra.designs import values
from orchestra.designs.blueprint import ValueType
from orchestra.designs.tables import grid as grids
from orchestra.designs.tables.grid import Column, Grid, Row, Span, Test, tidy
from orchestra.exceptions import DefinitionError, InvalidInput
from orchestra.formats.dmn import xml

MAX_SIZE = 400_000  # Characters of DMN.
MAX_ENTRY = 10_000  # Characters of one cell's FEEL.
DECISION = "table"  # The id of the decision.

_OWN_TYPES: tuple[ValueType, ...] = ("choice", "person", "group")  # To DMN, each is a string.
_TYPES: dict[str, ValueType] = {
    "string": "text",
    "date": "date",
    "boolean": "boolean",
    **dict.fromkeys(["number", "integer", "long", "double"], "number"),
    **{name: name for name in _OWN_TYPES},
}
_NAME = r"[^\W\d]\w{0,99}"
_LITERALS = {
    "number": r"-?[0-9]+(?:\.[0-9]+)?",
    "date": r'date\("[0-9]{4}-[0-9]{2}-[0-9]{2}"\)',
    "boolean": "true|false",
}


def write(
    grid: Grid,
    name: str = "Table",
    hit_policy: str = "",
    allowed: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """Return a grid's DMN. `allowed` lists, by an input's key, all the values that it can have."""
    root = Element("definitions", xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/")
    root.attrib |= {"id": "definitions", "name": tidy(name), "namespace": "urn:orchestra:table"}
    for type in _OWN_TYPES:
        if any(column.type == type for column in grid.columns):
            SubElement(SubElement(root, "itemDefinition", name=type), "typeRef").text = "string"
    decision = SubElement(root, "decision", id=DECISION, name=tidy(name))
    hit_policy = hit_policy or ("UNIQUE" if grid.is_unique else "FIRST")
    table = SubElement(decision, "decisionTable", hitPolicy=hit_policy)
    for column in grid.inputs:
        input = SubElement(table, "input", label=column.label)
        _add(input, "inputExpression", column.key).set("typeRef", _type_name(column))
        if listed := (allowed or {}).get(column.key):
            _add(input, "inputValues", _test(column.type, Test(tuple(listed))))
    for column in grid.outputs:
        SubElement(table, "output", name=column.key, label=column.label, typeRef=_type_name(column))
    for row in grid.rows:
        rule = SubElement(table, "rule")
        for column, test in zip(grid.inputs, row.tests, strict=True):
            _add(rule, "inputEntry", _test(column.type, test))
        for column, value in zip(grid.outputs, row.results, strict=True):
            _add(rule, "outputEntry", _literal(column.type, value) if value else "")
    return tostring(root, encoding="unicode")


def _add(parent: Element, tag: str, text: str) -> Element:
    element = SubElement(parent, tag)
    SubElement(element, "text").text = text
    return element


def _type_name(column: Column) -> str:
    return "string" if column.type == "text" else column.type


def _test(type: str, test: Test) -> str:
    if test.is_negated:
        return f"not({_test(type, Test((*test.options, None)))})"
    return ", ".join(_option(type, option) for option in test.options) or "-"


def _option(type: str, option: str | Span | None) -> str:
    if not isinstance(option, Span):
        return "null" if option is None else _literal(type, option)
    low, high = (_literal(type, end) for end in (option.low, option.high))
    if not option.low:
        return f"{'<=' if option.includes_high else '<'} {high}"
    if not option.high:
        return f"{'>=' if option.includes_low else '>'} {low}"
    return (
        f"{'[' if option.includes_low else '('}{low}..{high}{']' if option.includes_high else ')'}"
    )


def _literal(type: str, value: str) -> str:
    if type in _LITERALS:
        return f'date("{value}")' if type == "date" else value
    return json.dumps(value, ensure_ascii=not value.isprintable())


@lru_cache(maxsize=64)
def read(dmn: str) -> Grid:
    """Return the grid that some DMN holds, or raise `InvalidInput`."""
    if not dmn:
        return Grid()
    table = _table_in(dmn)
    inputs, outputs, rules = (table.findall(tag) for tag in ("input", "output", "rule"))
    grids.check_size(len(rules), len(inputs) + len(outputs))
    policy = table.get("hitPolicy", "UNIQUE")
    if policy not in ("UNIQUE", "FIRST") or table.find("output/defaultOutputEntry") is not None:
        raise InvalidInput(_("Its hit policy must be UNIQUE or FIRST, with no default output."))
    grid = Grid(tuple(map(_input, inputs)), tuple(map(_output, outputs)), (), policy == "UNIQUE")
    for side in (grid.inputs, grid.outputs):
        if len({column.key for column in side}) < len(side):
            raise InvalidInput(_("It has the same column twice."))
    rows = []
    for number, rule in enumerate(rules, 1):
        try:
            rows.append(_row(grid, rule))
        except ValueError:
            text = _("Row %d must have one cell for each column, with plain values of its type.")
            raise InvalidInput(text % number) from None
    return grid._replace(rows=tuple(rows))


def _table_in(dmn: str) -> Element:
    if len(dmn) > MAX_SIZE:
        raise InvalidInput(_("A table can have at most %d characters as DMN.") % MAX_SIZE)
    try:
        # It is text by now, whatever encoding it declares.
        root = xml.parse(re.sub(r"\A\ufeff?\s*<\?xml[^>]*>", "", dmn).encode())
    except DefinitionError as error:
        raise InvalidInput(str(error)) from None
    tables = root.findall("decision/decisionTable")
    if len(root.findall("decision")) != 1 or len(tables) != 1:
        raise InvalidInput(_("It must have one decision, which is a table."))
    return tables[0]


def _input(element: Element) -> Column:
    source = element.find("inputExpression")
    column = _column(xml.text_of(source), element, source, grids.INPUT_TYPES)
    if not re.fullmatch(rf"(facts\.)?{_NAME}", column.key):
        raise InvalidInput(_("The column “%s” must be one field, and no formula.") % column.label)
    return column


def _output(element: Element) -> Column:
    column = _column(element.get("name", ""), element, element, tuple(grids.OUTPUT_TYPES))
    if not re.fullmatch(_NAME, column.key):
        raise InvalidInput(_("“%s” has a name that cannot be used.") % column.label)
    return column


def _column(key: str, element: Element, typed: Element | None, types: Sequence[str]) -> Column:
    label = (tidy(element.get("label", "")) or tidy(key))[: grids.MAX_TEXT]
    if (type := _TYPES.get(xml.type_name_of(typed))) is None or type not in types:
        raise InvalidInput(_("The column “%s” has no type that a table can hold.") % label)
    return Column(key, label, type)


def _row(grid: Grid, rule: Element) -> Row:
    """Read a rule. This and the functions below raise `ValueError` for what is no plain value."""
    tests = zip(grid.inputs, map(xml.text_of, rule.findall("inputEntry")), strict=True)
    results = zip(grid.outputs, map(xml.text_of, rule.findall("outputEntry")), strict=True)
    return Row(
        tuple(_read_test(column.type, text) for column, text in tests),
        tuple(
            "" if text in ("", "null") else _value(column.type, text) for column, text in results
        ),
    )


def _read_test(type: str, text: str) -> Test:
    if len(text) > MAX_ENTRY:
        raise ValueError
    negation = re.fullmatch(r"not\s*\((.+)\)", text, re.DOTALL)
    rest = negation[1] if negation else "" if text == "-" else text
    literal = _LITERALS.get(type, STRING)
    forms = f"(?P<value>{literal})|null"
    if type in ("number", "date"):
        forms += rf"|(?P<sign>[<>]=?)\s*(?P<end>{literal})"
        forms += rf"|(?P<opens>[\[\](])\s*(?P<low>{literal})\s*\.\."
        forms += rf"\s*(?P<high>{literal})\s*(?P<closes>[\[\])])"
    options = []
    while rest:
        if not (found := re.match(rf"\s*(?:{forms})\s*(?:,|\Z)", rest)):
            raise ValueError
        options.append(_read_option(type, found.groupdict("")))
        rest = rest[found.end() :]
    kept = tuple(option for option in options if option is not None or not negation)
    if len(kept) > grids.MAX_OPTIONS:
        raise ValueError
    return Test(kept, bool(negation))


def _read_option(type: str, found: dict[str, str]) -> str | Span | None:
    if sign := found.get("sign"):
        end = _value(type, found["end"])
        if sign.startswith("<"):
            return Span(high=end, includes_high=sign == "<=")
        return Span(low=end, includes_low=sign == ">=")
    if found.get("opens"):
        ends = _value(type, found["low"]), _value(type, found["high"])
        return Span(*ends, found["opens"] == "[", found["closes"] == "]")
    return _value(type, found["value"]) if found["value"] else None


def _value(type: str, literal: str) -> str:
    if not re.fullmatch(_LITERALS.get(type, STRING), literal):
        raise ValueError
    if type in _LITERALS:
        value = literal.removeprefix('date("').removesuffix('")')
    else:
        value = tidy(unescape(literal)) if type == "text" else unescape(literal)
    is_storable = len(value) <= grids.MAX_TEXT and not UNSTORABLE_TEXT.search(value)
    if not is_storable or values.parsed(type, value) is None:
        raise ValueError
    return value
