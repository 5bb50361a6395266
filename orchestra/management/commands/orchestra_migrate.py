from functools import partial
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra import engine
from orchestra.definition.catalogue import catalogue
from orchestra.engine.turn.targets import locate
from orchestra.management.base import JSON_HELP, VerbCommand, instances_of, json_object, positive
from orchestra.models import Instance, WorkflowVersion
from orchestra.store.database import alias


class Command(VerbCommand):
    help = "Move a workflow's live instances to another version, each wholly or not at all."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("workflow")
        parser.add_argument("ids", nargs="*", metavar="ID", help="Default: all that are live.")
        parser.add_argument(
            "--from", dest="source", type=positive, metavar="N", help="Only this version's."
        )
        parser.add_argument(
            "--to", type=positive, metavar="N", help="Default: the current version."
        )
        parser.add_argument("--mapping", help=f"Old node ids to new ones. {JSON_HELP}")
        parser.add_argument("--dry-run", action="store_true")

    def handle(
        self, *, workflow: str, ids: list[str], to: int | None, dry_run: bool, **options: Any
    ) -> None:
        instances = instances_of(workflow).live()
        mapping = json_object(options["mapping"])
        if to:
            if not WorkflowVersion.objects.using(alias()).filter(name=workflow, number=to).exists():
                raise CommandError(f"{workflow!r} has no version {to}.")
            instances = instances.exclude(version__number=to)
        else:
            instances = instances.exclude(version=catalogue.find(workflow).graph.version)
        if options["source"]:
            instances = instances.filter(version__number=options["source"])
        if ids:
            # Ids replace the filters above, so that the report accounts for every instance named.
            keys = [locate(Instance, id).id for id in ids]
            instances = instances_of(workflow).filter(pk__in=keys)
            if instances.count() < len(set(ids)):
                raise CommandError(f"Not all of those are instances of {workflow!r}.")
        verb = partial(
            engine.migrate, to=to, mapping=mapping, dry_run=dry_run, **self.author(options)
        )
        self.each(verb, instances.order_by("pk").values_list("pk", flat=True), dry_run=dry_run)
