"""Parsing a BPMN file into a tree whose names do not depend on the file's own prefixes."""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from orchestra.exceptions import DefinitionError
from orchestra.formats import xml
from orchestra.formats.xml import Source

__all__ = ["MODEL", "OURS", "PREFIXES", "File", "Source", "read"]

MODEL = "http://www.omg.org/spec/BPMN/20100524/MODEL"
OURS = "urn:django-orchestra:bpmn:1"
PREFIXES = {
    MODEL: "",
    "http://www.omg.org/spec/BPMN/20100524/DI": "bpmndi:",
    "http://www.omg.org/spec/DD/20100524/DC": "dc:",
    "http://www.omg.org/spec/DD/20100524/DI": "di:",
    # These engines all descend from Activiti, and mostly spell things alike.
    "http://camunda.org/schema/1.0/bpmn": "camunda:",
    "http://operaton.org/schema/1.0/bpmn": "camunda:",
    "http://cibseven.org/schema/1.0/bpmn": "camunda:",
    "http://activiti.org/bpmn": "camunda:",
    "http://flowable.org/bpmn": "camunda:",
    "http://camunda.org/schema/zeebe/1.0": "zeebe:",
    "http://spiffworkflow.org/bpmn/schema/1.0/core": "spiffworkflow:",
    "http://www.jboss.org/drools": "drools:",
    OURS: "orchestra:",
}


@dataclass(frozen=True)
class File:
    root: Element
    namespaces: dict[str, str]  # For each namespace that the file declares, its prefix there.

    def declares(self, prefix: str) -> bool:
        """Say whether the file declares a namespace that `PREFIXES` maps to this prefix."""
        return any(self._own_prefixes(prefix))

    def spelling(self, name: str) -> str:
        """Return an element's or an attribute's name with the prefix that the file itself uses."""
        if name.startswith("{"):
            namespace, _, local = name[1:].rpartition("}")
            return f"{self.namespaces.get(namespace, '')}:{local}".lstrip(":")
        prefix, colon, local = name.rpartition(":")
        return (next(self._own_prefixes(prefix + colon), "") if colon else "") + local

    def _own_prefixes(self, prefix: str) -> Iterator[str]:
        """Yield the prefixes that the file itself uses for one of our standard prefixes."""
        return (f"{own}:" for name, own in self.namespaces.items() if PREFIXES.get(name) == prefix)


class _Builder(xml.Builder):
    def __init__(self) -> None:
        super().__init__(PREFIXES)
        self.namespaces: dict[str, str] = {}

    def start_ns(self, prefix: str, namespace: str) -> None:
        self.namespaces.setdefault(namespace, prefix)


def read(source: Source) -> File:
    builder = _Builder()
    root = xml.parse_with(source, builder)
    if "omg.org/spec/DMN/" in root.tag:
        raise DefinitionError(
            "The file is DMN, not BPMN. Give the BPMN file that uses it, with this one among its"
            " decision tables. To check it alone, run manage.py orchestra_dmn check."
        )
    if root.tag != "definitions":
        raise DefinitionError("The file is XML, but not BPMN 2.0: it has no BPMN <definitions>.")
    return File(root, builder.namespaces)
