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
from orchestra.formats.bpmn import dialects, elements, formulas, process, xml
from orchestra.formats.bpmn.dialects import Dialect
from orchestra.formats.bpmn.reader import Reader

MOST_PROCESSES = 100  # Reading each takes a walk through the whole file.


def load(source: xml.Source, wanted: str | None, language: str | None = None) -> Reader:
    """Refuse what is unsupported. Mistakes are left for the system check, as in Python."""
    file = xml.read(source)
    [reader] = _read(file, [_choose(file.root, wanted)], language)
    if reader.unsupported:
        problems = reader.unsupported + compile_draft(reader.draft, {})[1]
        raise DefinitionError("\n".join(f"{reader.name}: {problem}" for problem in problems))
    return reader


def read_all(source: xml.Source, language: str | None = None) -> Iterator[Reader]:
    """Read every process as far as it can be read, and register none."""
    file = xml.read(source)
    processes = _processes(file.root)
    if len(processes) > MOST_PROCESSES:
        raise DefinitionError(
            f"The file has {len(processes)} processes, and at most {MOST_PROCESSES} can be checked"
            " at once. Split it."
        )
    return _read(file, processes, language)


class Findings:
    """What a check says about one process."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.graph, mistakes = compile_draft(reader.draft, {})
        file = reader.draft.from_a_file
        problems = [*reader.unsupported, *mistakes, *filter(None, [reader.needs_schedule])]
        problems += file.of_urgency(Urgency.FAULTY)
        self.problems = self.by_element(problems)
        self.needs = self.by_element(file.of_urgency(Urgency.NEEDED, Urgency.EXPECTED))
        warnings = [*file.warnings, *file.of_urgency(Urgency.IGNORED, Urgency.OFFERED)]
        self.warnings = self.by_element(
            warnings + validation.of_a_drawing(self.graph, passing=True)
        )

    def by_element(self, problems: list[Problem]) -> list[Problem]:
        origins = self.reader.picture.origins
        return list(dict.fromkeys(replace(p, node=origins.get(p.node, p.node)) for p in problems))

    def as_json(self) -> Raw:
        parents = self.reader.parents
        lists = {"problems": self.problems, "needs": self.needs, "warnings": self.warnings}
        return {
            "id": self.reader.process.get("id", ""),
            "nodes": sum(element.tag in elements.NODES for element in parents),
            "flows": sum(element.tag == "sequenceFlow" for element in parents),
            **{name: [one.as_json() for one in found] for name, found in lists.items()},
        }


def survey(source: xml.Source) -> list[Raw]:
    return [Findings(reader).as_json() for reader in read_all(source)]


def _read(file: xml.File, processes: list[Element], language: str | None) -> Iterator[Reader]:
    if language not in (None, "feel"):
        raise DefinitionError(f"language is {show(language)}. Give 'feel', or leave it out.")
    dialect = dialects.of(file, language)
    ambiguous = set() if language else _expressions_that_the_first_release_read(file, dialect)
    not_feel = set(filter(dialects.means_something_else_in_feel, ambiguous))
    doubtful = set(filter(dialects.may_mean_something_else_in_feel, ambiguous))
    for element in processes:
        reader = process.read(file, element, replace(dialect, is_as_first_released=bool(not_feel)))
        if not_feel:
            _warn_of_leaving_feel(reader, not_feel)
        elif doubtful and not dialects.is_for_camunda_8(file):
            _warn_of_reading_feel(reader, doubtful)
        yield reader


def _expressions_that_the_first_release_read(file: xml.File, dialect: Dialect) -> set[str]:
    """The first release read FEEL as our own language. A file that relies on that keeps it."""
    languages = (part.attrib.get("language", "") for part in file.root.iter())
    if not (dialect.feel_after_a_sign or any(map(dialects.is_feel, languages))):
        return set()
    found: set[str] = set()
    for element in _processes(file.root):
        read = process.read(file, element, replace(dialect, is_as_first_released=True)).expressions
        if not any(dialects.mistake_in(text) for text, _ in read):
            found.update(text for text, is_feel in read if is_feel)
    return found


def _warn_of_leaving_feel(reader: Reader, not_feel: set[str]) -> None:
    for text, owner in _with_their_owners(reader, not_feel):
        what = (
            f"has the expression {show(text)}, which in FEEL would fail or mean something else."
            " Because of it, the whole file is read in orchestra's own language and not as FEEL,"
            " so its lists count from 0 and not from 1"
        )
        is_double = "==" in formulas.without_texts(text)
        hint = "Write = in place of ==." if is_double else "Write it in FEEL."
        hint += " To read the file as Camunda does whatever it holds, pass language='feel'."
        reader.warn(owner, what, hint)


def _warn_of_reading_feel(reader: Reader, doubtful: set[str]) -> None:
    for text, owner in _with_their_owners(reader, doubtful):
        what = (
            f"has the expression {show(text)}, which is read as FEEL. There lists count from 1,"
            " an index is no key, and `in` looks into neither a text nor a dict"
        )
        hint = "If FEEL is meant, pass language='feel'. If not, write it without its leading =."
        reader.warn(owner, what, hint)


def _with_their_owners(reader: Reader, texts: set[str]) -> Iterator[tuple[str, Element]]:
    owners: dict[str, dict[Element, None]] = {text: {} for text in sorted(texts)}
    for owner, written in elements.texts(reader.root):
        owners.get(formulas.unwrapped(written), {})[owner] = None
    for text, found in owners.items():
        for owner in found or [reader.process]:
            yield text, owner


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
