from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.db.models import Q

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
        parser.add_argument("--tenant", help="Only this tenant's.")
        parser.add_argument("--mapping", help=f"Old node ids to new ones. {JSON_HELP}")
        parser.add_argument("--dry-run", action="store_true")

    def handle(
        self, *, workflow: str, ids: list[str], to: int | None, dry_run: bool, **options: Any
    ) -> None:
        instances = instances_of(workflow).live()
        if options["tenant"] is not None:
            instances = instances.filter(tenant=options["tenant"])
        mapping = json_object(options["mapping"])
        if to:
            if not WorkflowVersion.objects.using(alias()).filter(name=workflow, number=to).exists():
                raise CommandError(f"{workflow!r} has no version {to}.")
            instances = instances.exclude(version__number=to)
        else:
            tenants = instances.order_by().values_list("tenant", flat=True).distinct()
            instances = instances.exclude(_is_current(workflow, tenants))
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


def _is_current(workflow: str, tenants: Iterable[str]) -> Q:
    """Match the instances that are on the version which a new one of their tenant would get."""
    if catalogue.in_code(workflow):
        return Q(version=catalogue.find(workflow).graph.version)
    by_version = defaultdict(list)
    for tenant in tenants:
        by_version[catalogue.find(workflow, tenant).graph.version].append(tenant)
    matches = [Q(version=version, tenant__in=own) for version, own in by_version.items()]
    return Q(*matches, _connector=Q.OR) if matches else Q(pk__in=[])
