from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from orchestra import conf
from orchestra.graph.problems import Mistake
from orchestra.management.base import OrchestraCommand, instances_of, positive
from orchestra.store import retention
from orchestra.store.database import CHUNK, alias


def _kept_for_ever() -> dict[str, Any]:
    special = (conf.get("RETENTION") or {}).get("workflows", {})
    return {
        name: {s: None for s, age in ages.items() if age is None} for name, ages in special.items()
    }


class Command(OrchestraCommand):
    help = (
        "Delete finished instances with their history, and messages that expired undelivered."
        " Live families and unreleased resources stay."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--older-than", metavar="DURATION", help="As in P90D. Default: RETENTION."
        )
        parser.add_argument("--status", action="append", help="May be repeated.")
        parser.add_argument("--workflow")
        parser.add_argument("--batch", type=positive, default=100, metavar="N")
        parser.add_argument("--dry-run", action="store_true")

    def handle(self, *, older_than: str | None, batch: int, dry_run: bool, **options: Any) -> None:
        setting = {"*": older_than} if older_than else conf.get("RETENTION")
        if older_than and not options["workflow"]:
            setting["workflows"] = _kept_for_ever()
        if not setting:
            raise CommandError("Give --older-than, or set ORCHESTRA['RETENTION'].")
        try:
            retention.read_policy(dict.fromkeys(options["status"] or ()))
            roots = retention.expired(alias(), retention.read_policy(setting), timezone.now())
        except Mistake as mistake:
            raise CommandError(f"{mistake}. {mistake.hint}") from None
        if options["status"]:
            roots = roots.filter(status__in=options["status"])
        if options["workflow"]:
            roots &= instances_of(options["workflow"])
        count = roots.count() if dry_run else 0
        while not dry_run and (
            ids := list(roots.values_list("pk", flat=True)[: min(batch, CHUNK)])
        ):
            retention.purge(alias(), ids)
            self.progress(f"{(count := count + len(ids)):,} purged")
        narrowed = options["status"] or options["workflow"]
        old = retention.old_messages(alias(), None if narrowed else setting, timezone.now())
        messages = old.count() if dry_run else retention.erase(alias(), old)
        verb = "Would purge" if dry_run else "Purged"
        self.report(
            {"purged": count, "messages": messages, "dry_run": dry_run},
            f"{verb} {count} instance(s), with their children, and {messages} expired message(s).",
        )
