import csv
import json
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone
from django.utils.dateparse import parse_date

from orchestra.engine import arguments
from orchestra.management.base import OrchestraCommand, instances_of
from orchestra.models import Event
from orchestra.reading.narration import audit
from orchestra.reading.narration.spreadsheets import as_text

WHEN = "A date such as 2026-03-31, which counts whole, or a time such as 2026-03-31T09:00."


class Command(OrchestraCommand):
    help = "Print who did what and when: the history of instances, one event to a line."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--workflow")
        parser.add_argument("--since", help=WHEN)
        parser.add_argument("--until", help=WHEN)
        parser.add_argument("--format", choices=["csv", "jsonl"], help="Default: csv.")

    def handle(self, *, workflow: str | None, since: Any, until: Any, **options: Any) -> None:
        events = Event.objects.all()
        if workflow:
            instances_of(workflow)  # It refuses a name that nothing has.
            events = events.filter(instance__workflow=workflow)
        start = _moment("--since", since, whole_day=False) if since else None
        end = _moment("--until", until, whole_day=True) if until else None
        if start and end and end <= start:
            raise CommandError("--until is not after --since.")
        if start:
            events = events.filter(at__gte=start)
        if end:
            events = events.filter(at__lt=end)
        if options["format"] == "jsonl" or options["json"]:
            for record in audit.records(events):
                self.stdout.write(json.dumps(record, cls=DjangoJSONEncoder))
        else:
            self._write_csv(audit.records(events))

    def _write_csv(self, records: Iterable[dict[str, Any]]) -> None:
        if hasattr(self.stdout, "reconfigure"):  # Windows would choose its code page, and add CRs.
            self.stdout.reconfigure(encoding="utf-8", newline="")
        writer = csv.writer(self.stdout)
        writer.writerow(audit.COLUMNS)
        for record in records:
            details = record["details"]
            text = json.dumps(details, cls=DjangoJSONEncoder, ensure_ascii=False) if details else ""
            cells = record | {"details": text}
            writer.writerow([as_text(str(cells[name])) for name in audit.COLUMNS])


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
