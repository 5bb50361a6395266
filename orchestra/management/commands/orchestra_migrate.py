from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.db.models import Q, QuerySet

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
        parser.add_argument("--tenant", help="Only this tenant's. N is then of its own design.")
        parser.add_argument("--mapping", help=f"Old node ids to new ones. {JSON_HELP}")
        parser.add_argument("--dry-run", action="store_true")

    def handle(
        self, *, workflow: str, ids: list[str], to: int | None, dry_run: bool, **options: Any
    ) -> None:
        instances = instances_of(workflow).live()
        tenant = options["tenant"]
        if tenant is not None:
            instances = instances.filter(tenant=tenant)
        mapping = json_object(options["mapping"])
        numbered = _numbered(workflow, tenant)
        target: WorkflowVersion | int | None = to
        # Without `--tenant`, each instance that is named by its id says whose number is meant.
        if to and (tenant is not None or not ids):
            if (target := numbered.filter(number=to).first()) is None:
                is_a_tenants = tenant is None and not catalogue.in_code(workflow)
                hint = " For a tenant's own design, give --tenant." if is_a_tenants else ""
                raise CommandError(f"{workflow!r} has no version {to}.{hint}")
            instances = instances.exclude(version=target)
            if tenant is None:
                instances = instances.filter(version__tenant="")
        elif not to:
            tenants = instances.order_by().values_list("tenant", flat=True).distinct()
            instances = instances.exclude(_is_current(workflow, tenants))
        if options["source"]:
            instances = instances.filter(version__in=numbered.filter(number=options["source"]))
        if ids:
            # Ids replace the filters above, so that the report accounts for every instance named.
            keys = [locate(Instance, id).id for id in ids]
            instances = instances_of(workflow).filter(pk__in=keys)
            if instances.count() < len(set(ids)):
                raise CommandError(f"Not all of those are instances of {workflow!r}.")
        verb = partial(
            engine.migrate, to=target, mapping=mapping, dry_run=dry_run, **self.author(options)
        )
        self.each(verb, instances.order_by("pk").values_list("pk", flat=True), dry_run=dry_run)


def _numbered(workflow: str, tenant: str | None) -> QuerySet[WorkflowVersion]:
    """List the versions that a number can name: a tenant's own if it has any, else the shared."""
    stored = WorkflowVersion.objects.using(alias()).filter(name=workflow)
    has_its_own = tenant and stored.filter(tenant=tenant).exists()
    return stored.filter(tenant=tenant if has_its_own else "")


def _is_current(workflow: str, tenants: Iterable[str]) -> Q:
    """Match the instances that are on the version which a new one of their tenant would get."""
    if catalogue.in_code(workflow):
        return Q(version=catalogue.find(workflow).graph.version)
    by_version = defaultdict(list)
    for tenant in tenants:
        if version := catalogue.current_version(workflow, tenant):
            by_version[version].append(tenant)
    matches = [Q(version=version, tenant__in=own) for version, own in by_version.items()]
    return Q(*matches, _connector=Q.OR) if matches else Q(pk__in=[])
