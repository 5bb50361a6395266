from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra import bpmn
from orchestra.bpmn.writing import export
from orchestra.definition.registry import find
from orchestra.management.base import OrchestraCommand


class Command(OrchestraCommand):
    help = "Check a BPMN file, or print a workflow as one."
    requires_system_checks: list[str] = []  # They may fail because of the very file.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["check", "export"])
        parser.add_argument("what", metavar="FILE_OR_WORKFLOW")

    def handle(self, *, action: str, what: str, json: bool, **options: Any) -> None:
        if action == "export":
            # In ASCII, it survives any terminal's encoding.
            text = export(find(what)).decode().encode("ascii", "xmlcharrefreplace").decode()
            self.report({"bpmn": text}) if json else self.stdout.write(text)
            return
        processes, lines = bpmn.survey(what), []
        for process in processes:
            lines.append("{id}: {nodes} nodes, {flows} flows".format(**process))
            lines += [f"  {problem['message']}" for problem in process["problems"]]
        self.report({"processes": processes}, *lines)
        if count := sum(len(process["problems"]) for process in processes):
            raise CommandError(f"{count} problem(s).")
