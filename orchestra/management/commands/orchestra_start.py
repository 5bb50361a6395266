from collections.abc import Callable, Iterator
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra import engine
from orchestra.definition.catalogue import catalogue
from orchestra.engine.turn.new_instances import subject_by_key
from orchestra.engine.verbs.starts import check_name, tenant_of
from orchestra.management.base import JSON_HELP, VerbCommand, json_object
from orchestra.management.start_file import StartFile
from orchestra.reading.narration.summary import Summary
from orchestra.store.database import alias

START_OPTIONS = (
    "unique_key",
    "idempotency_key",
    "tenant",
    "timeout",
    "run_timeout",
    "cleanup_allowance",
)


class Command(VerbCommand):
    help = "Start an instance, or one for each line of a file."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("workflow")
        parser.add_argument("--subject", metavar="KEY", help="The subject's primary key.")
        parser.add_argument("--variables", help=JSON_HELP)
        parser.add_argument(
            "--defer", action="store_true", help="Leave the first turn to a worker."
        )
        parser.add_argument("--priority", type=int, help="From -100 to 100.")
        parser.add_argument(
            "--file", help="JSON Lines: on each, start's arguments, with an idempotency_key."
        )
        for name in START_OPTIONS:
            parser.add_argument("--" + name.replace("_", "-"))

    def handle(self, *, workflow: str, subject: str | None, **options: Any) -> None:
        check_name(workflow)
        given = {
            name: options[name]
            for name in (*START_OPTIONS, "priority")
            if options[name] is not None
        }
        given |= self.author(options)
        if options["file"] is not None:
            if subject or options["variables"] or given.keys() & {"unique_key", "idempotency_key"}:
                raise CommandError("With --file, give subjects, variables and keys in the file.")
            self._start_many(StartFile(options["file"], workflow, given))
            return
        flow = catalogue.find(workflow, tenant_of(given), even_if_retired=True)
        instance = engine.start(
            workflow,
            subject=None if subject is None else subject_by_key(alias(), flow, subject),
            variables=json_object(options["variables"]),
            defer=options["defer"],
            **given,
        )
        self.report(
            {"id": instance.pk, "status": instance.status},
            f"{instance.pk} {Summary(instance).why}",
        )

    def _start_many(self, file: StartFile) -> None:
        self.progress("Checking the file")
        total = file.check()
        with self.progress_bar("Starting", lambda: total) as move_on:
            count = engine.start_many(file.workflow, _counted(file.starts(), move_on))
        self.report(
            {"started": count, "started_before": total - count},
            f"Started: {count:,}. Started before: {total - count:,}.",
        )


def _counted(
    starts: Iterator[dict[str, Any]], move_on: Callable[[int], None]
) -> Iterator[dict[str, Any]]:
    for start in starts:
        yield start
        move_on(1)
