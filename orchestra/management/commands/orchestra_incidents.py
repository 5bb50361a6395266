from functools import partial
from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra import engine
from orchestra.core.values import codec
from orchestra.core.values.masking import refuse_masks
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs import bulk
from orchestra.management.base import JSON_HELP, VerbCommand, instances_of, json_object
from orchestra.models import Incident
from orchestra.store.database import alias

ACTIONS: dict[str, Any] = {
    "retry": bulk.retry,
    "skip": bulk.skip,
    "cancel-branch": engine.cancel_branch,
    "fail": engine.fail,
}


class Command(VerbCommand):
    help = "List open incidents, or resolve those that match."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("action", nargs="?", default="list", choices=["list", *ACTIONS])
        parser.add_argument("ids", nargs="*", metavar="ID")
        parser.add_argument("--workflow")
        parser.add_argument("--node")
        parser.add_argument("--cause", help="As the list shows it.")
        parser.add_argument("--all", action="store_true", help="Act with no id or filter.")
        parser.add_argument("--variables", help=JSON_HELP)
        parser.add_argument(
            "--result", metavar="JSON", help="Of a function's call that is skipped."
        )
        parser.add_argument("--dry-run", action="store_true")

    def handle(self, *, action: str, ids: list[str], dry_run: bool, **options: Any) -> None:
        filters = {"node": options["node"], "fingerprint": options["cause"]}
        filters["pk__in"] = [locate(Incident, id).id for id in ids] or None
        filters["instance__in"] = instances_of(options["workflow"]) if options["workflow"] else None
        filters = {name: value for name, value in filters.items() if value is not None}
        incidents = Incident.objects.using(alias()).filter(**filters).order_by("pk")
        if action == "list":
            return self._list(incidents.open())
        # Acting on every incident must be asked for, and not follow from a forgotten option.
        if not (filters or options["all"]):
            raise CommandError("Give ids, --workflow, --node, --cause or --all.")
        arguments = self.author(options)
        if options["variables"]:
            if action not in ("retry", "skip"):
                raise CommandError("Only retry and skip take --variables.")
            arguments["variables"] = json_object(options["variables"])
        if options["result"] is not None:
            if action != "skip":
                raise CommandError("Only skip takes --result.")
            arguments |= codec.decode_object({"result": codec.read_json(options["result"])})
            refuse_masks({"result": arguments["result"]})
        verb = (lambda id: None) if dry_run else partial(ACTIONS[action], **arguments)
        # An incident that was named by id goes to the verb even if it is resolved, so that it is
        # counted in the report.
        chosen = incidents if ids and not dry_run else incidents.open()
        return self.each(verb, chosen.values_list("pk", flat=True), dry_run=dry_run)

    def _list(self, incidents: Any) -> None:
        columns = ("id", "instance", "instance__workflow", "node", "kind", "fingerprint", "message")
        names = ("id", "instance", "workflow", "node", "kind", "cause", "message")
        rows = [dict(zip(names, row, strict=True)) for row in incidents.values_list(*columns)]
        lines = [
            "{id} at {node} of {workflow} {instance} (cause {cause}): {message:.200}".format(**row)
            for row in rows
        ]
        self.report(rows, *lines or ["No open incidents."])
