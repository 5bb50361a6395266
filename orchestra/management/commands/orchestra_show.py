from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from orchestra.core.values import codec
from orchestra.core.values.masking import masked
from orchestra.engine.turn.targets import locate
from orchestra.management.base import OrchestraCommand, positive
from orchestra.models import Instance
from orchestra.reading.narration import calls, timeline
from orchestra.reading.narration.summary import Summary
from orchestra.store import loading
from orchestra.store.database import alias

INSTANCE_FIELDS = ("id", "workflow", "status", "cleanup_outcome", "end_node")
INCIDENT_FIELDS = ("id", "node", "kind", "message", "traceback")
CALL_FIELDS = ("function", "number", "name", "line", "arguments", "state", "result", "attempts")


class Command(OrchestraCommand):
    help = "Show an instance: why it waits, its tokens, calls, incidents, variables and history."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("instance", metavar="ID")
        parser.add_argument("--events", type=positive, default=50, metavar="N", help="The last N.")

    def handle(self, *, instance: str, events: int, **options: Any) -> None:
        by_short_id = (
            loading.by_short_id(Instance.objects.using(alias()), instance).order_by("pk").last()
        )
        target = locate(Instance, by_short_id or instance)
        row = Instance.objects.using(target.using).get(pk=target.id)
        summary = Summary(row)
        last = list(row.events.order_by("-sequence")[:events])[::-1]
        history = timeline.describe(row, last, row._node_name)
        tokens = [
            {"id": t.pk, "node": t.node, "status": t.status, "due_at": t.due_at}
            for t in summary.tokens
        ]
        incidents = list(row.incidents.open().values(*INCIDENT_FIELDS))
        made = calls.describe(row, calls.rows_of(row)[:events])
        lines = calls.waiting_lines(summary.tokens)
        data = {
            **{name: getattr(row, name) for name in INSTANCE_FIELDS},
            "version": row.version.number,
            "why": summary.why,
            "tokens": tokens,
            "incidents": incidents,
            "variables": codec.encode(masked(row.variables)),
            "events": history,
        }
        if made:
            data["calls"] = [{name: getattr(one, name) for name in CALL_FIELDS} for one in made]
        self.report(
            data,
            f"{row.pk} {row.version}: {row.verdict}",
            summary.why,
            *(f"token {t['id']} {t['node']} {t['status']} {t['due_at'] or ''}" for t in tokens),
            *(f"function {node} waits at {line}" for node, line in lines),
            *map(_call, made),
            *(line for incident in incidents for line in _incident(incident)),
            *(f"variable {name} = {value}" for name, value in summary.variables),
            *map(_event, history),
        )


def _call(call: calls.ShownCall) -> str:
    result = f" -> {call.result}" if call.result else ""
    return f"call {call.number} {call.name}({call.arguments}) {call.state}{result}"


def _incident(incident: dict[str, Any]) -> list[str]:
    heading = "incident {id} {node}: {message}".format(**incident)
    return [heading, *incident["traceback"].splitlines()[-6:]]


def _event(line: dict[str, Any]) -> str:
    notes = [line[name] for name in ("who", "reason", "detail") if line[name]]
    at = timezone.localtime(line["at"])
    return " | ".join([f"{at:%Y-%m-%d %H:%M:%S} {line['text']}", *notes])
