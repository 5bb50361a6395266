"""Reads and runs the test files of the DMN Technology Compatibility Kit."""

from dataclasses import dataclass
from decimal import Decimal
from xml.etree import ElementTree

from orchestra.core.expressions.feel import iso
from orchestra.core.expressions.feel.temporal import Temporal
from orchestra.formats import dmn

XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
TOLERANCE = Decimal("1e-8")
READERS = {
    "boolean": lambda text: text.strip() in ("true", "1"),
    "date": iso.read_date,
    "dateTime": iso.read_date_time,
    "duration": iso.read_duration,
    "time": iso.read_time,
    **dict.fromkeys(["decimal", "double", "integer", "int", "long"], Decimal),
}


@dataclass
class Outcome:
    id: str
    expected: dict
    got: dict

    @property
    def passed(self):
        return alike(self.got, self.expected)

    @property
    def expects_a_value(self):
        return any(value is not None for value in self.expected.values())


def run(folder):
    for path in sorted(folder.glob("*.xml")):
        root = ElementTree.parse(path).getroot()
        decisions = dmn.Decisions.from_dmn(folder / root.findtext("{*}modelName").strip())
        for case in root.findall("{*}testCase"):
            variables = {node.get("name"): read(node) for node in case.findall("{*}inputNode")}
            expected = {
                node.get("name"): read(node.find("{*}expected"))
                for node in case.findall("{*}resultNode")
            }
            got = {name: evaluate(decisions, case, name, variables) for name in expected}
            yield Outcome(case.get("id"), expected, got)


def evaluate(decisions, case, name, variables):
    """An error is kept as the result, so it fails even a case that expects null."""
    service = case.get("invocableName")
    try:
        value = dmn.trace(decisions, service or name, variables).value
    except dmn.DecisionError as error:
        return error
    has_several_outputs = service and len(dmn.find(decisions, service).outputs) > 1
    return value[name] if has_several_outputs and value else value


def read(node):
    if node is None:
        return None
    if components := node.findall("{*}component"):
        return {component.get("name"): read(component) for component in components}
    if (items := node.find("{*}list")) is not None:
        return None if is_nil(items) else [read(item) for item in items]
    if (value := node.find("{*}value")) is None or is_nil(value):
        return None
    kind = value.get(f"{XSI}type", "").rpartition(":")[2]
    return READERS.get(kind, str)(value.text or "")


def is_nil(node):
    return node.get(f"{XSI}nil") == "true"


def alike(got, expected):
    if type(got) is not type(expected):
        return False
    if isinstance(got, dict):
        return got.keys() == expected.keys() and all(alike(got[k], expected[k]) for k in got)
    if isinstance(got, list):
        return len(got) == len(expected) and all(map(alike, got, expected))
    if isinstance(got, Decimal):
        return abs(got - expected) < TOLERANCE
    return str(got) == str(expected) if isinstance(got, Temporal) else got == expected
