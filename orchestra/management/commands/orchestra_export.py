import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date, datetime, time, timedelta
from typing import Any
from uuid import UUID

from django.core.management.base import CommandError, CommandParser
from django.db.models import Q
from django.utils import timezone
from django.utils.dateparse import parse_date

from orchestra.engine import arguments
from orchestra.management.base import OrchestraCommand, instances_of, printable
from orchestra.models import Event, Instance
from orchestra.models.seal import DIGEST_LENGTH, Seal
from orchestra.reading.narration import audit
from orchestra.store.database import alias
from orchestra.store.seals import keys
from orchestra.store.seals.chain import Head
from orchestra.store.seals.findings import Problem, Totals
from orchestra.store.seals.verification import Verification

WHEN = "A date such as 2026-03-31, which counts whole, or a time such as 2026-03-31T09:00."
MAX_PROBLEMS_IN_JSON = 1_000


class Command(OrchestraCommand):
    help = "Print who did what and when, one event to a line, or verify that history."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--workflow")
        parser.add_argument("--tenant")
        parser.add_argument(
            "--instance", action="append", type=UUID, metavar="ID", help="May be repeated."
        )
        parser.add_argument("--since", help=WHEN)
        parser.add_argument("--until", help=WHEN)
        parser.add_argument("--format", choices=["csv", "jsonl"], help="Default: csv.")
        parser.add_argument(
            "--verify", action="store_true", help="Compare history with its seals instead."
        )
        parser.add_argument("--head", help="A head that an earlier --verify printed.")

    def handle(self, *, verify: bool, head: str | None, **options: Any) -> None:
        if head is not None and not verify:
            raise CommandError("--head needs --verify.")
        chosen = _chosen_instances(options["workflow"], options["tenant"], options["instance"])
        if verify:
            if given := [name for name in ("since", "until", "format") if options[name]]:
                raise CommandError(f"--verify does not take --{given[0]}.")
            self._verify(chosen, None if head is None else _head(head))
            return
        events = Event.objects.filter(**{f"instance__{name}": v for name, v in chosen.items()})
        events = events.filter(_period(options["since"], options["until"]))
        if options["format"] == "jsonl" or options["json"]:
            lines = audit.json_lines(events)
        else:
            lines = audit.csv_lines(events)
            # Windows would choose its code page, and add CRs.
            if hasattr(self.stdout, "reconfigure"):
                self.stdout.reconfigure(encoding="utf-8", newline="")
        for line in lines:
            self.stdout.write(line, ending="")

    def _verify(self, chosen: dict[str, Any], kept_head: Head | None) -> None:
        """Print each problem as it is found and then the totals, and fail if there was any."""
        if not keys.are_set():
            raise CommandError("Nothing can be verified without ORCHESTRA['AUDIT_KEYS'].")
        verification = Verification(alias())
        count = 0
        listed = []
        with self.progress_bar("Verifying", verification.size) as verification.on_progress:
            for problem in verification.of_everything(kept_head, Q(**chosen) if chosen else None):
                count += 1
                if not self._json:
                    self.progress("")
                    self.stdout.write(printable(_describe(problem)))
                elif count <= MAX_PROBLEMS_IN_JSON:
                    listed.append(problem._asdict() | {"text": str(problem)})
        totals = verification.totals
        result = {"verifies": not count, "problem_count": count, "problems": listed}
        self.report(result | asdict(totals) | {"head": str(totals.head)}, *_summary(totals, count))
        if count:
            raise CommandError(f"The history does not verify: {count:,} problem(s).")


def _describe(problem: Problem) -> str:
    if problem.design:
        return f"Design {problem.design}: {problem}"
    where = [f"Instance {problem.instance}"] if problem.instance else []
    if problem.task and problem.sequence:
        where.append(f"task {problem.task}")
    return f"{', '.join(where)}: {problem}" if where else str(problem)


def _summary(totals: Totals, problems: int) -> Iterator[str]:
    if totals.sealed and not problems:
        yield "The sealed history verifies."
    yield f"{totals.sealed:,} event(s) have been sealed."
    if totals.purged or totals.forgotten:
        yield (
            f"On purpose, {totals.purged:,} instance(s) were purged, and forget made"
            f" {totals.forgotten:,} change(s) to events."
        )
    if totals.unsealed_since:
        since = timezone.localtime(totals.unsealed_since).isoformat(timespec="seconds")
        yield f"{totals.unsealed:,} event(s) are not yet sealed. The oldest is from {since}."
    if totals.head.position:
        yield f"Head: {totals.head}"


def _head(text: str) -> Head:
    if not re.fullmatch(
        rf"0:|[1-9][0-9]{{0,17}}:[0-9a-f]{{{DIGEST_LENGTH}}}", text := text.strip()
    ):
        raise CommandError(f"--head is {text!r}. Give a head just as --verify printed it.")
    position, _, link = text.partition(":")
    return Head(int(position), link)


def _chosen_instances(
    workflow: str | None, tenant: str | None, ids: list[UUID] | UUID | str | None
) -> dict[str, Any]:
    """Turn the filters into lookups on instances. Refuse a workflow or an id that nothing has."""
    lookups: dict[str, Any] = {}
    if workflow:
        instances_of(workflow)
        lookups["workflow"] = workflow
    if tenant is not None:
        lookups["tenant"] = tenant
    if ids:
        lookups["pk__in"] = ids if isinstance(ids, list) else [ids]  # `call_command` may give one.
        for id in lookups["pk__in"]:
            is_known = Instance.objects.filter(pk=id).exists()
            if not is_known and not Seal.objects.filter(instance_id=id).exists():
                raise CommandError(f"There is no instance {id}.")
    return lookups


def _period(since: str | date | None, until: str | date | None) -> Q:
    start = _moment("--since", since, whole_day=False) if since else None
    end = _moment("--until", until, whole_day=True) if until else None
    if start and end and end <= start:
        raise CommandError("--until is not after --since.")
    return (Q(at__gte=start) if start else Q()) & (Q(at__lt=end) if end else Q())


def _moment(option: str, given: str | date, *, whole_day: bool) -> datetime:
    """Parse the value `given` for `option` as a time, in the site's zone unless it names one.

    A bare date means the midnight that begins it, or with `whole_day`, the midnight that ends it.
    """
    try:
        if day := parse_date(str(given)):
            moment = datetime.combine(day + timedelta(days=whole_day), time())
        else:
            moment = datetime.fromisoformat(str(given))
    except (ValueError, OverflowError):
        raise CommandError(f"{option} is {given!r}. {WHEN}") from None
    if timezone.is_naive(moment):
        moment = timezone.make_aware(moment)
    return arguments.moment(option, moment)
