from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra.management.base import OrchestraCommand
from orchestra.models import Incident
from orchestra.reading.health import doctor, pauses
from orchestra.store.database import alias


class Command(OrchestraCommand):
    help = "Check the invariants, the sweeps, and the handlers that live instances need."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--strict", action="store_true", help="Exit 1 on a warning too.")

    def handle(self, *, strict: bool, **options: Any) -> None:
        errors = list(doctor.errors(alias()))
        warnings = list(doctor.warnings(alias()))
        healthy = not errors and not (strict and warnings)
        lines = [f"error: {text}" for text in errors] + [f"warning: {text}" for text in warnings]
        count = Incident.objects.using(alias()).open().count()
        result = {"ok": healthy, "errors": errors, "warnings": warnings, "open_incidents": count}
        waiting = [f"{count} open incident(s): see orchestra_incidents."] if count else []
        # A pause is meant, and so is no warning. It is listed so that it is not forgotten.
        holdups = pauses.holdups(alias())
        paused = {"pauses": [holdup.as_json() for holdup in holdups]}
        self.report(result | paused, *lines or ["Healthy."], *waiting, *map(str, holdups))
        if not healthy:
            raise CommandError(f"{len(errors)} error(s), {len(warnings)} warning(s).")
