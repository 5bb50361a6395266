from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra import engine
from orchestra.management.base import VerbCommand
from orchestra.reading.health import pauses
from orchestra.store.database import alias


class Command(VerbCommand):
    help = "Pause or unpause the jobs of a queue or a workflow. With neither, list the pauses."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        # A repeated option is collected, so that it can be refused and is not dropped in silence.
        parser.add_argument("--queue", action="append", default=[])
        parser.add_argument("--workflow", action="append", default=[])
        parser.add_argument("--starts", action="store_true", help="Refuse new instances too.")
        parser.add_argument("--undo", action="store_true", help="End the pause.")

    def handle(self, *, starts: bool, undo: bool, **options: Any) -> None:
        """Make the change that is asked for, if any, and then list the pauses that hold."""
        given = {kind: _only(kind, options[kind]) for kind in ("queue", "workflow")}
        arguments: dict[str, Any] = given | self.author(options)
        lines = []
        if undo and starts:
            raise CommandError("--undo ends the whole pause, and takes no --starts.")
        if undo:
            lines.append("Unpaused." if engine.unpause(**arguments) else "That was not paused.")
        elif starts or options["reason"] or any(name is not None for name in given.values()):
            engine.pause(starts=starts, **arguments)
        holdups = pauses.holdups(alias())
        lines += [*map(str, holdups)] or ["Nothing is paused."]
        self.report({"pauses": [holdup.as_json() for holdup in holdups]}, *lines)


def _only(kind: str, names: list[str] | str) -> str | None:
    """Return the one name that an option was given, or None. `call_command` may pass plain text."""
    if isinstance(names, str):
        return names
    if len(names) > 1:
        raise CommandError(f"Give one --{kind} at a time.")
    return next(iter(names), None)
