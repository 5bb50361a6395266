from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from orchestra.core.expressions.feel.conversion import to_json_data, to_literal
from orchestra.core.values.mistakes import suggest
from orchestra.formats import dmn
from orchestra.formats.dmn.analysis import Analysis, analyse
from orchestra.formats.dmn.model import Service
from orchestra.management.base import JSON_HELP, OrchestraCommand, json_object


class Command(OrchestraCommand):
    help = "Check a DMN file, or evaluate one of its decisions."
    requires_system_checks: list[str] = []  # They may fail on the file being checked.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["check", "evaluate"])
        parser.add_argument("file", metavar="FILE", help="A DMN file, or a folder of them.")
        parser.add_argument(
            "decision",
            nargs="?",
            metavar="DECISION",
            help="The id or name to evaluate. By default, the one that no other requires.",
        )
        parser.add_argument("--variables", help=JSON_HELP)

    def handle(
        self, *, action: str, file: str, decision: str | None, variables: str | None, **options: Any
    ) -> None:
        if action == "check" and (decision or variables):
            raise CommandError("check takes only a file.")
        decisions = dmn.Decisions.from_dmn(file)
        if not dmn.every(decisions):
            raise CommandError("The file has no decision.")
        if action == "check":
            self._check(decisions)
        else:
            self._evaluate(decisions, decision or _topmost(decisions), json_object(variables))

    def _evaluate(self, decisions: dmn.Decisions, name: str, variables: dict[str, Any]) -> None:
        zone = timezone.get_current_timezone()
        trace = dmn.trace(decisions, name, variables, now=timezone.now(), zone=zone)
        lines = [to_literal(trace.value)]
        for table, rules in trace.matches.items():
            matched = f"rule(s) {', '.join(map(str, rules))}" if rules else "no rule"
            lines.append(f"  {table}: {matched} matched")
        lines += [f"  Remark: {remark}" for remark in trace.remarks]
        value = to_json_data(trace.value)
        self.report({"value": value, "matches": trace.matches, "remarks": trace.remarks}, *lines)

    def _check(self, decisions: dmn.Decisions) -> None:
        reports, lines, problem_count = [], [], 0
        for decision in dmn.every(decisions):
            analysis = analyse(decision)
            reports.append(_as_data(decision, analysis))
            lines += _as_lines(decision, analysis)
            problem_count += len(decision.problems)
            problem_count += sum(overlap.breaks_hit_policy for overlap in analysis.overlaps)
        self.report({"decisions": reports}, *lines)
        if problem_count:
            raise CommandError(f"{problem_count} problem(s).")


def _topmost(decisions: dmn.Decisions) -> str:
    """Return the id of the one decision that no other decision requires."""
    plain = [each for each in dmn.every(decisions) if not isinstance(each, Service)]
    required = {part for decision in plain for part in decision.requires}
    topmost = [decision.id for decision in plain if decision not in required]
    if len(topmost) != 1:
        raise CommandError(f"Name a decision. {suggest('', {each.name for each in plain})}")
    return topmost[0]


def _as_data(decision: dmn.Decision, analysis: Analysis) -> dict[str, Any]:
    """Return a decision's findings for `--json`.

    An overlap is an input that several rules match, and a gap is an input that no rule matches.
    """
    return {
        "id": decision.id,
        "name": decision.name,
        "hit_policy": decision.table and decision.table.hit_policy,
        "problems": decision.problems,
        "warnings": decision.warnings,
        "overlaps": [
            {
                "rules": overlap.rules,
                "input": to_json_data(overlap.example),
                "breaks_hit_policy": overlap.breaks_hit_policy,
            }
            for overlap in analysis.overlaps
        ],
        "gaps": [{"input": to_json_data(gap)} for gap in analysis.gaps],
        "incomplete": analysis.incomplete or None,
    }


def _as_lines(decision: dmn.Decision, analysis: Analysis) -> list[str]:
    table = decision.table
    heading = f"{len(table.rules)} rules, {table.hit_policy}" if table else "not a table"
    notes = [f"Problem: {problem}" for problem in decision.problems]
    notes += [f"Warning: {warning}" for warning in decision.warnings]
    notes += [f"{flaw.kind}: {flaw.clause}." for flaw in analysis.flaws()]
    if analysis.incomplete:
        notes.append(analysis.incomplete)
    return [f"{decision.name}: {heading}", *(f"  {note}" for note in notes)]
