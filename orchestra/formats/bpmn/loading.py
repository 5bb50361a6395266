"""Choosing a file's process and its dialect, and reporting on all of its processes."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from orchestra.core.graph import validation
from orchestra.core.graph.compiler import compile_draft
from orchestra.core.graph.fields import Raw
from orchestra.core.graph.problems import Problem, Urgency
from orchestra.core.values.mistakes import show, suggest
from orchestra.exceptions import DefinitionError
from orchestra.formats.bpmn import dialects, elements, process, xml
from orchestra.formats.bpmn.reader import Reader

MAX_PROCESSES = 100  # Reading each takes a walk through the whole file.


def load(source: xml.Source, wanted: str | None, language: str | None = None) -> Reader:
    """Read the process with the id `wanted`, or the file's main process if that is None.

    Unsupported elements raise `DefinitionError`. Other mistakes are left for the system check, as
    they are for a workflow in Python.
    """
    file = xml.read(source)
    [reader] = _read(file, [choose(file.root, wanted)], language)
    if reader.unsupported:
        problems = reader.unsupported + compile_draft(reader.draft, {})[1]
        raise DefinitionError("\n".join(f"{reader.name}: {problem}" for problem in problems))
    return reader


def read_all(source: xml.Source, language: str | None = None) -> Iterator[Reader]:
    """Read every process as far as it can be read, and register none."""
    file = xml.read(source)
    processes = _processes(file.root)
    if len(processes) > MAX_PROCESSES:
        raise DefinitionError(
            f"The file has {len(processes)} processes, and at most {MAX_PROCESSES} can be checked"
            " at once. Split it."
        )
    return _read(file, processes, language)


class Findings:
    """One process's problems (it cannot run), needs (functions to bind) and warnings."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.graph, mistakes = compile_draft(reader.draft, {})
        file = reader.draft.from_a_file
        problems = [*reader.unsupported, *mistakes, *filter(None, [reader.needs_schedule])]
        problems += file.of_urgency(Urgency.FAULTY)
        self.problems = self.by_element(problems)
        self.needs = self.by_element(file.of_urgency(Urgency.NEEDED, Urgency.EXPECTED))
        warnings = [*file.warnings, *file.of_urgency(Urgency.IGNORED, Urgency.OFFERED)]
        warnings += validation.of_a_drawing(self.graph, warnings=True)
        self.warnings = self.by_element(warnings)

    def by_element(self, problems: list[Problem]) -> list[Problem]:
        """Point each problem at the BPMN element that its node comes from, and drop repeats."""
        origins = self.reader.picture.origins
        moved = (
            replace(p, node=origins.get(p.node, p.node), other_nodes=(p.node, *p.other_nodes))
            for p in problems
        )
        return list(dict.fromkeys(moved))

    def as_json(self) -> Raw:
        parents = self.reader.parents
        return {
            "id": self.reader.process.get("id", ""),
            "nodes": sum(element.tag in elements.NODES for element in parents),
            "flows": sum(element.tag == "sequenceFlow" for element in parents),
            "problems": [problem.as_json() for problem in self.problems],
            "needs": [need.as_json() for need in self.needs],
            "warnings": [warning.as_json() for warning in self.warnings],
        }


def survey(source: xml.Source) -> list[Raw]:
    """Return the findings for each process of a file, as JSON data."""
    return [Findings(reader).as_json() for reader in read_all(source)]


def _read(file: xml.File, processes: list[Element], language: str | None) -> Iterator[Reader]:
    """Detect the file's dialect, and return an iterator that reads each of the processes."""
    if language not in (None, "feel"):
        raise DefinitionError(f"language is {show(language)}. Give 'feel', or leave it out.")
    dialect = dialects.detect(file, language)
    return (process.read(file, element, dialect) for element in processes)


def _processes(root: Element) -> list[Element]:
    if not (processes := elements.children(root, "process")):
        raise DefinitionError("The file has no process.")
    return processes


def choose(root: Element, wanted: str | None) -> Element:
    """Find the process with the id `wanted`.

    With no id, there must be one clear choice. Processes with nodes are preferred to empty ones,
    and then executable ones to the rest.
    """
    by_id = {element.get("id", ""): element for element in _processes(root)}
    if wanted is not None:
        if wanted not in by_id:
            hint = suggest(wanted, by_id)
            raise DefinitionError(f"The file has no process {show(wanted)}. {hint}")
        return by_id[wanted]
    choices = list(by_id.values())
    choices = [p for p in choices if elements.children(p, *elements.NODES)] or choices
    choices = [p for p in choices if elements.flag(p, "isExecutable")] or choices
    if len(choices) > 1:
        hint = suggest("", by_id)
        raise DefinitionError(f"The file has several processes; pass process=. {hint}")
    return choices[0]
