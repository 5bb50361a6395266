from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.formats import checking
from orchestra.formats.bpmn.writing import export
from orchestra.management.base import OrchestraCommand
from orchestra.models import presentation

_LABELS = {"problems": "Problem", "needs": "Code", "warnings": "Warning"}


class Command(OrchestraCommand):
    help = "Check a BPMN file, or print a workflow as one."
    requires_system_checks: list[str] = []  # They may fail because of the very file.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["check", "export"])
        parser.add_argument("what", metavar="FILE_OR_WORKFLOW")
        for name in ("decisions", "forms"):
            parser.add_argument(
                f"--{name}", action="append", metavar="PATH", help="A file or a folder."
            )
        parser.add_argument("--tenant", default="", help="To export a tenant's own design.")
        parser.add_argument("--language", choices=["feel"], help="As from_bpmn takes it.")

    def handle(self, *, action: str, what: str, json: bool, **options: Any) -> None:
        if action == "export":
            self._export(catalogue.find(what, options["tenant"]), as_json=json)
        else:
            self._check(what, {name: options[name] for name in ("decisions", "forms", "language")})

    def _export(self, definition: Definition, *, as_json: bool) -> None:
        graph = definition.graph
        texts = {id: str(text) for id, text in definition.descriptions.items()}
        file = export(graph, str(definition.label), presentation.labels(graph), texts)
        # In ASCII, it survives any terminal's encoding.
        text = file.decode().encode("ascii", "xmlcharrefreplace").decode()
        if as_json:
            self.report({"bpmn": text})
        else:
            self.stdout.write(text)

    def _check(self, path: str, given: dict[str, Any]) -> None:
        checked = checking.check(path, **given)
        processes = [process.as_json() for process in checked]
        lines = [line for process in checked for line in _as_lines(process)]
        self.report({"processes": processes}, *lines)
        if count := sum(len(process["problems"]) for process in processes):
            raise CommandError(f"{count} problem(s).")


def _as_lines(checked: checking.Checked) -> Iterator[str]:
    report = checked.as_json()
    yield "{id}: {nodes} nodes, {flows} flows".format(**report)
    for kind, label in _LABELS.items():
        for finding in report[kind]:
            id, message = finding["element"], finding["message"]
            yield f"  {label}: {_with_name(message, id, checked.name_of(id))}"
    if checked.groups:
        yield f"  Site: It needs these groups: {', '.join(map(repr, checked.groups))}."
    if checked.calls:
        called = ", ".join(map(repr, checked.calls))
        yield f"  Site: It calls these processes, which are not in the file: {called}."


def _with_name(message: str, id: str, name: str) -> str:
    """Put an element's name beside its id in a message, or before a message about another id."""
    if not name:
        return message
    if message.startswith(repr(id)):
        return message.replace(repr(id), f"{id!r} ({name})", 1)
    return f"At {id!r} ({name}): {message}"
