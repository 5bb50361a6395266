from typing import Any
from uuid import UUID

from django.core.management.base import CommandError, CommandParser
from django.db.models import QuerySet
from django.utils import timezone

from orchestra import conf
from orchestra.core.values.mistakes import Mistake
from orchestra.management.base import OrchestraCommand, instances_of, positive
from orchestra.models import Instance
from orchestra.store import retention, uploads
from orchestra.store.database import CHUNK, alias


def _kept_for_ever(but_for: str | None) -> dict[str, Any]:
    """Return the entries of `RETENTION` that keep a workflow's instances for ever.

    `--older-than` respects them, except for the workflow `but_for`, which `--workflow` has named.
    """
    special = (conf.get("RETENTION") or {}).get("workflows", {})
    return {
        name: {s: None for s, age in ages.items() if age is None}
        for name, ages in special.items()
        if name != but_for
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
        parser.add_argument(
            "--instance", action="append", type=UUID, metavar="ID", help="Only this, at any age."
        )
        parser.add_argument("--batch", type=positive, default=100, metavar="N")
        parser.add_argument("--dry-run", action="store_true")

    def handle(self, *, older_than: str | None, batch: int, dry_run: bool, **options: Any) -> None:
        chosen = options["instance"]
        # The options are turned into the form of `RETENTION`, in which "*" is the default age.
        setting = {"*": older_than or "PT0S"} if older_than or chosen else conf.get("RETENTION")
        if older_than and not chosen:
            # `--older-than` replaces the setting's ages, but spares what the setting keeps for
            # ever.
            setting["workflows"] = _kept_for_ever(but_for=options["workflow"])
        if not setting:
            raise CommandError("Give --older-than, or set ORCHESTRA['RETENTION'].")
        try:
            retention.read_policy(dict.fromkeys(options["status"] or ()))  # Refuses a bad status.
            roots = retention.expired(alias(), retention.read_policy(setting), timezone.now())
        except Mistake as mistake:
            raise CommandError(f"{mistake}. {mistake.hint}") from None
        if options["status"]:
            roots = roots.filter(status__in=options["status"])
        if options["workflow"]:
            roots &= instances_of(options["workflow"])
        if chosen:
            roots = roots.filter(pk__in=chosen)
            if spared := set(chosen) - set(roots.values_list("pk", flat=True)):
                raise CommandError(
                    f"{min(spared)} cannot be purged: it is unknown, a child, live or still needed."
                )
        self._failures: list[str] = []
        count = roots.count() if dry_run else self._purge(roots, min(batch, CHUNK))
        narrowed = options["status"] or options["workflow"] or chosen
        # An expired message belongs to no family, so a purge of chosen families deletes none.
        old = retention.old_messages(alias(), None if narrowed else setting, timezone.now())
        messages = old.count() if dry_run else retention.erase(alias(), old)
        files, files_left = (0, 0) if dry_run else uploads.delete_released(alias())
        verb = "Would purge" if dry_run else "Purged"
        self.report(
            {"purged": count, "messages": messages, "files": files, "dry_run": dry_run},
            f"{verb} {count} instance(s), with their children, and {messages} expired message(s).",
        )
        if files and not options["json"]:
            self.report({}, f"Deleted {files} file(s).")
        # Failures are raised last, so that one bad family stops neither the rest nor the report.
        if self._failures:
            raise CommandError(f"{len(self._failures)} could not be purged. {self._failures[0]}")
        if files_left:
            raise CommandError(f"{files_left} file(s) could not be deleted. The log says why.")

    def _purge(self, roots: QuerySet[Instance], batch: int) -> int:
        """Finish interrupted purges, delete the families of `roots` in batches, and count both."""
        count = retention.finish_interrupted(alias())
        rest = roots
        while ids := list(rest.order_by("pk").values_list("pk", flat=True)[:batch]):
            count += self._purge_batch(ids, roots)
            rest = roots.filter(pk__gt=ids[-1])
            self.progress(f"{count:,} purged")
        return count

    def _purge_batch(self, ids: list[UUID], roots: QuerySet[Instance]) -> int:
        """Purge the families whose roots have these `ids`, and return how many were purged.

        `roots` is the query that a root must still match once it is locked. If the batch fails,
        each family is tried alone, and its error is kept in `_failures`.
        """
        try:
            return retention.purge(alias(), ids, roots)
        except Exception as error:
            if len(ids) > 1:
                return sum(self._purge_batch([id], roots) for id in ids)
            self._failures.append(f"{ids[0]}: {error!r}")
            return 0
