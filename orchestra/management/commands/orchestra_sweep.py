from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra.core.values.mistakes import suggest
from orchestra.management.base import OrchestraCommand, positive
from orchestra.workers.notices import couriers
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.sweeps.base import RunBy


class Command(OrchestraCommand):
    help = "Run sweeps once."

    def add_arguments(self, parser: CommandParser) -> None:
        names = ", ".join(SWEEPS)
        parser.add_argument("names", nargs="*", metavar="NAME", help=f"Of {names}. Default: all.")
        parser.add_argument("--batch", type=positive, default=runner.BATCH, metavar="N")
        parser.add_argument("--max-batches", type=positive, default=runner.MAX_BATCHES, metavar="N")

    def handle(self, *, names: list[str], batch: int, max_batches: int, **options: Any) -> None:
        for name in names:
            if name not in SWEEPS:
                raise CommandError(f"There is no sweep {name!r}. {suggest(name, SWEEPS)}")
        names = sorted(names or SWEEPS, key=lambda name: name == "notices")
        with couriers.on_duty() if "notices" in names else nullcontext():
            tallies = {name: self._run(name, batch, max_batches) for name in names}
        self.report(
            {name: asdict(tally) for name, tally in tallies.items()},
            *(
                f"{name}: {tally.seen} seen, {tally.changed} changed, {tally.failed} failed"
                + (f", {tally.busy} locked" if tally.busy else "")
                for name, tally in tallies.items()
            ),
        )

    def _run(self, name: str, batch: int, max_batches: int) -> runner.Tally:
        return runner.run(
            SWEEPS[name],
            batch=batch,
            max_batches=max_batches,
            progress=lambda tally: self.progress(f"{name}: {tally.seen:,}"),
            run_by=RunBy.COMMAND,
        )
