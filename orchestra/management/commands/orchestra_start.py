from typing import Any

from django.core.management.base import CommandParser

from orchestra import engine
from orchestra.definition.registry import find
from orchestra.engine.turn.new_instances import subject_by_key
from orchestra.management.base import JSON_HELP, VerbCommand, json_object
from orchestra.narration.summary import Summary
from orchestra.store.database import alias

PASSED_ON = (
    "unique_key",
    "idempotency_key",
    "tenant",
    "timeout",
    "run_timeout",
    "cleanup_allowance",
)


class Command(VerbCommand):
    help = "Start an instance."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("workflow")
        parser.add_argument("--subject", metavar="KEY", help="The subject's primary key.")
        parser.add_argument("--variables", help=JSON_HELP)
        parser.add_argument(
            "--defer", action="store_true", help="Leave the first turn to a worker."
        )
        for name in PASSED_ON:
            parser.add_argument("--" + name.replace("_", "-"))

    def handle(self, *, workflow: str, subject: str | None, **options: Any) -> None:
        flow = find(workflow).workflow
        instance = engine.start(
            workflow,
            subject=None if subject is None else subject_by_key(alias(), flow, subject),
            variables=json_object(options["variables"]),
            defer=options["defer"],
            **{name: options[name] for name in PASSED_ON if options[name] is not None},
            **self.author(options),
        )
        self.report(
            {"id": instance.pk, "status": instance.status},
            f"{instance.pk} {Summary(instance).why}",
        )
