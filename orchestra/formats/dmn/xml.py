"""Parsing a DMN file into a tree whose names depend neither on its prefixes nor on its version."""

import re
from enum import Enum, auto
from xml.etree.ElementTree import Element

from orchestra.exceptions import DefinitionError
from orchestra.formats import xml

_VERSIONS = (
    *("20151101", "20151101/dmn.xsd"),
    *(f"{day}/MODEL/" for day in ("20180521", "20191111", "20211108", "20230324", "20240513")),
)
MODELS = [
    f"{scheme}://www.omg.org/spec/DMN/{version}"
    for scheme in ("http", "https")
    for version in _VERSIONS
]
PREFIXES = dict.fromkeys([*MODELS, *(model.rstrip("/") for model in MODELS)], "") | {
    "http://camunda.org/schema/1.0/dmn": "camunda:",
    "http://operaton.org/schema/1.0/dmn": "camunda:",
    "http://camunda.org/schema/modeler/1.0": "modeler:",
    "http://camunda.org/schema/zeebe/1.0": "zeebe:",
    "http://flowable.org/dmn": "flowable:",
    "http://www.flowable.org/dmn": "flowable:",
}
_FLOWABLE = re.compile(r"\b(flowable|activiti)\.org\b")
_CAMUNDA = re.compile(r"\b(camunda|operaton)\.org\b")


class Dialect(Enum):
    """The engine that a file was written for, where that changes what it means."""

    STANDARD = auto()
    CAMUNDA_7 = auto()  # And Operaton.
    CAMUNDA_8 = auto()
    FLOWABLE = auto()

    @property
    def goes_on_with_null(self) -> bool:
        """Whether this engine lets a process go on when an input is missing or does not fit."""
        return self.is_camunda

    @property
    def is_camunda(self) -> bool:
        """Whether this engine has Camunda's FEEL, which departs from the standard in places."""
        return self in (Dialect.CAMUNDA_7, Dialect.CAMUNDA_8)

    @property
    def is_java(self) -> bool:
        """Whether this engine uses JUEL and Java's types, and names results by their outputs."""
        return self in (Dialect.CAMUNDA_7, Dialect.FLOWABLE)


def parse(source: xml.Source) -> Element:
    root = xml.parse(source, PREFIXES)
    if "omg.org/spec/BPMN/" in root.tag:
        raise DefinitionError(
            "The file is BPMN, not DMN. To check a process, run manage.py orchestra_bpmn check."
        )
    if root.tag != "definitions":
        raise DefinitionError(
            "The file is XML, but not DMN 1.1 to 1.5: it has no DMN <definitions>."
        )
    return root


def dialect_of(root: Element) -> Dialect:
    """Guess which engine a file was written for, from its namespaces and its exporter."""
    names = {name for element in root.iter() for name in (element.tag, *element.attrib)}
    prefixes = {name.partition(":")[0] for name in names}
    namespace, exporter = root.get("namespace", ""), root.get("exporter", "")
    if root.get("modeler:executionPlatform") == "Camunda Cloud" or "zeebe" in prefixes:
        return Dialect.CAMUNDA_8
    if "flowable" in prefixes or _FLOWABLE.search(namespace) or exporter.startswith("Flowable"):
        return Dialect.FLOWABLE
    if "camunda" in prefixes or _CAMUNDA.search(namespace) or exporter.startswith("Camunda"):
        return Dialect.CAMUNDA_7
    return Dialect.STANDARD


def text_of(element: Element | None) -> str:
    return "" if element is None else (element.findtext("text") or "").strip()


def type_name_of(element: Element | None) -> str:
    return "" if element is None else element.get("typeRef", "").rpartition(":")[2].lower()
