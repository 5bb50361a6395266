"""Checking a BPMN file before anyone has written code for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from orchestra.core import soundness
from orchestra.core.graph.fields import Raw
from orchestra.core.graph.problems import Problem
from orchestra.core.graph.specs import CallSpec, TaskSpec
from orchestra.formats import bpmn, dmn
from orchestra.formats.bpmn.elements import name_of
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.bpmn.xml import Source
from orchestra.formats.companions import CORRECT_THE_DECISION, Companions, DecisionFiles, FormFiles
from orchestra.formats.deciding import Decider
from orchestra.formats.dmn.analysis import analyse


@dataclass(frozen=True)
class Checked:
    """What a check has found in one process of a BPMN file."""

    findings: bpmn.Findings
    deadlocks: list[Problem]
    gave_up: bool  # Whether the search for deadlocks stopped before it was complete.
    table_problems: list[Problem]  # Overlaps that break a hit policy.
    table_warnings: list[Problem]  # Gaps, rules that are never reached, and tables not checked.

    @property
    def groups(self) -> list[str]:
        """The groups that the site must have. Groups from an expression are left out."""
        names = set(self.findings.reader.starters or ())
        for node in self.findings.graph.nodes.values():
            if isinstance(node, TaskSpec) and isinstance(node.groups, tuple):
                names.update(node.groups)
        return sorted(names)

    @property
    def calls(self) -> list[str]:
        """The workflows that the process calls and the file lacks, which the site must define."""
        nodes = self.findings.graph.nodes.values()
        called = {n.workflow for n in nodes if isinstance(n, CallSpec) and not n.chooses}
        processes = self.findings.reader.root.findall("process")
        return sorted(called - {p.get("orchestra:id") or p.get("id") for p in processes})

    @property
    def only_decisions_are_faulty(self) -> bool:
        """Whether the process has problems, and all of them lie in the decisions that it calls."""
        return {problem.advice for problem in self.findings.problems} == {CORRECT_THE_DECISION}

    @property
    def process_name(self) -> str:
        return name_of(self.findings.reader.process) or self.findings.reader.name

    def name_of(self, id: str) -> str:
        return name_of(self.findings.reader.index.get(id))

    def caption_of(self, id: str) -> str:
        """Return an element's name in the diagram. A flow with none is named by its two ends."""
        return self.findings.reader.caption_of(id)

    def message_of(self, problem: Problem) -> str:
        """Return a problem's message with the diagram's names in place of ids."""
        return problem.message_with_names(partial(_quoted_caption, self.findings.reader))

    def shape_for(self, id: str) -> str:
        """Return the id of the shape to mark for an element. For a flow, that is its source."""
        element = self.findings.reader.index.get(id)
        return element.get("sourceRef", id) if element is not None else id

    def as_json(self) -> Raw:
        report = self.findings.as_json()
        report["problems"] += [problem.as_json() for problem in self.table_problems]
        report["warnings"] += [each.as_json() for each in self.deadlocks + self.table_warnings]
        return report | {"groups": self.groups, "calls": self.calls}


def check(
    source: Source,
    *,
    decisions: DecisionFiles = None,
    forms: FormFiles = None,
    language: str | None = None,
    uses_captions: bool = False,
    has_every_form: bool = True,
) -> list[Checked]:
    """Check each process of a BPMN file, together with the decisions and forms that it uses.

    With `uses_captions`, the path to a deadlock is told by the diagram's names and not by ids.
    Without `has_every_form`, a form that is not among those given is only a warning.
    """
    companions = Companions(decisions, forms, external=False, has_every_form=has_every_form)
    checked = []
    for reader in bpmn.read_all(source, language):
        companions.apply(reader, {})
        findings = bpmn.Findings(reader)
        name_of_node = partial(_caption_or_id, reader) if uses_captions else str
        report = soundness.Findings()
        # The search for deadlocks relies on a valid graph.
        if not findings.problems:
            report = soundness.explore(findings.graph, name_of_node)
        stuck = [*report.stuck_joins.values(), *filter(None, [report.endless_loop])]
        deadlocks = findings.by_element(stuck)
        checked.append(Checked(findings, deadlocks, report.gave_up, *table_findings(reader)))
    return checked


def table_findings(reader: Reader) -> tuple[list[Problem], list[Problem]]:
    """List the problems, and then the warnings, of the decision tables that a process uses."""
    problems: list[Problem] = []
    warnings: list[Problem] = []
    for element, decision in _decisions_used(reader):
        analysis = analyse(decision)
        uses = f"{element!r} uses the decision {decision.name!r}"
        for flaw in analysis.flaws(joins_gaps=True):
            # A flaw with no remedy is an overlap that the hit policy allows.
            if flaw.remedy:
                found = problems if flaw.kind == "Problem" else warnings
                found.append(Problem(element, f"{uses}, in which {flaw.clause}.", flaw.remedy))
        if analysis.incomplete:
            warnings.append(Problem(element, f"{uses}.", analysis.incomplete))
    return problems, warnings


def _quoted_caption(reader: Reader, id: str) -> str:
    caption = reader.caption_of(id)
    return caption and f"“{caption}”"


def _caption_or_id(reader: Reader, id: str) -> str:
    return _quoted_caption(reader, id) or id


def _decisions_used(reader: Reader) -> Iterator[tuple[str, dmn.Decision]]:
    """Yield each decision that is called or required, with the first element that needs it."""
    seen = set()
    for use in reader.decisions:
        # `Companions` has bound a `Decider` only if the decision was given and can run.
        function = reader.draft.bindings.get((use.node, "run"))
        parts = function.decision.with_requirements() if isinstance(function, Decider) else []
        for part in parts:
            if isinstance(part, dmn.Decision) and part not in seen:
                seen.add(part)
                yield reader.picture.origins[use.node], part
