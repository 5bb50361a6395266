from functools import partial
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra import engine
from orchestra.engine.arguments import period
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs.bulk import Outcome
from orchestra.engine.verbs.instances import queued_first
from orchestra.exceptions import Conflict
from orchestra.management.base import VerbCommand, instances_of
from orchestra.models import Instance
from orchestra.store.database import alias


def _check_is_live(id: Any) -> None:
    """Raise `Conflict` if the instance has finished. A dry run calls this in place of the verb."""
    if not Instance.objects.using(alias()).live().filter(pk=id).exists():
        raise Conflict(f"Instance {id} has finished.")


class Command(VerbCommand):
    help = "Cancel instances, or all of a workflow's."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("ids", nargs="*", metavar="ID")
        parser.add_argument("--all", metavar="WORKFLOW")
        parser.add_argument("--tenant", help="With --all, only this tenant's.")
        parser.add_argument("--within", metavar="DURATION", help="Limit the cleanup, as in PT5M.")
        parser.add_argument("--terminate", action="store_true", help="Skip the cleanup.")
        parser.add_argument("--dry-run", action="store_true")

    def handle(self, *, ids: list[str], all: str | None, dry_run: bool, **options: Any) -> None:
        if bool(ids) == bool(all):
            raise CommandError("Give either ids or --all WORKFLOW.")
        if ids and options["tenant"] is not None:
            raise CommandError("--tenant goes with --all, and not with ids.")
        if options["terminate"] and options["within"]:
            raise CommandError("--within limits the cleanup, which --terminate skips.")
        own = {} if options["tenant"] is None else {"tenant": options["tenant"]}
        within = options["within"] and period("--within", options["within"])
        verb: Any = (
            engine.terminate if options["terminate"] else partial(engine.cancel, within=within)
        )
        verb = _check_is_live if dry_run else partial(verb, **self.author(options))
        # Queued instances go first, or ending a running one would let them start.
        targets = (
            queued_first(instances_of(all).filter(**own)).values_list("pk", flat=True)
            if all
            else [locate(Instance, id).id for id in ids]
        )
        if len(ids) == 1:  # Then a refusal is an error, and not a count.
            verb(ids[0])
            self.report_outcome(Outcome(done=1), dry_run=dry_run)
        else:
            self.each(verb, targets, dry_run=dry_run)
