"""Choosing a file's process, and reporting on all of them."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from orchestra.bpmn import elements, process, xml
from orchestra.bpmn.reader import Reader
from orchestra.exceptions import DefinitionError
from orchestra.graph.compiler import compile_draft
from orchestra.graph.fields import Raw
from orchestra.graph.graph import Graph
from orchestra.graph.problems import Problem
from orchestra.values.mistakes import show, suggest


def load(source: xml.Source, wanted: str | None) -> Reader:
    """Refuse what is unsupported. Mistakes are left for the system check, as in Python."""
    root = xml.parse(source)
    reader = process.read(root, _choose(root, wanted))
    if reader.unsupported:
        problems = reader.unsupported + compile_draft(reader.draft, {})[1]
        raise DefinitionError("\n".join(f"{reader.name}: {problem}" for problem in problems))
    return reader


def read_all(source: xml.Source) -> Iterator[tuple[Reader, Graph, list[Problem]]]:
    """Read every process as far as it can be read, and register none."""
    root = xml.parse(source)
    for reader in (process.read(root, found) for found in _processes(root)):
        graph, mistakes = compile_draft(reader.draft, {})
        problems = [*reader.unsupported, *mistakes, *filter(None, [reader.needs_schedule])]
        yield reader, graph, list(dict.fromkeys(problems))


def survey(source: xml.Source) -> list[Raw]:
    reports = []
    for reader, _, problems in read_all(source):
        origins = reader.picture.origins
        reports.append(
            {
                "id": reader.process.get("id", ""),
                "nodes": sum(element.tag in elements.NODES for element in reader.parents),
                "flows": sum(element.tag == "sequenceFlow" for element in reader.parents),
                "problems": [
                    {"element": origins.get(p.node, p.node), "message": str(p)} for p in problems
                ],
            }
        )
    return reports


def _processes(root: Element) -> list[Element]:
    if not (found := elements.children(root, "process")):
        raise DefinitionError("The file has no process.")
    return found


def _choose(root: Element, wanted: str | None) -> Element:
    found = {element.get("id", ""): element for element in _processes(root)}
    if wanted is not None:
        if wanted not in found:
            raise DefinitionError(
                f"The file has no process {show(wanted)}. {suggest(wanted, found)}"
            )
        return found[wanted]
    full = [p for p in found.values() if elements.children(p, *elements.NODES)] or [*found.values()]
    choices = [p for p in full if elements.flag(p, "isExecutable")] or full
    if len(choices) > 1:
        raise DefinitionError(
            f"The file has several processes; pass process=. {suggest('', found)}"
        )
    return choices[0]
