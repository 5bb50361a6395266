from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from orchestra import engine
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.catalogue import catalogue
from orchestra.management.base import JSON_HELP, VerbCommand, json_object
from orchestra.models import Message


class Command(VerbCommand):
    help = "Send a message."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("name")
        parser.add_argument("--key", default="", help="What a receive's match must give.")
        parser.add_argument("--to", metavar="ID", help="An instance whose family waits for it.")
        parser.add_argument("--variables", help=JSON_HELP)
        parser.add_argument("--tenant", default="")
        parser.add_argument("--idempotency-key")
        parser.add_argument("--ttl", metavar="DURATION", help="How long to keep it, as in P1D.")

    def handle(self, *, name: str, **options: Any) -> None:
        given = {key: options[key] for key in ("key", "to", "tenant", "idempotency_key", "ttl")}
        variables = json_object(options["variables"])
        message = engine.send(name, variables=variables, **given, **self.author(options))
        self.report(
            {"id": message.pk, "status": message.status, "instance": message.instance_id},
            f"{message.pk} {_fate(message)}",
            *_warnings(message),
        )


def _fate(message: Message) -> str:
    """Say in a sentence whether a message was delivered, has expired or is kept."""
    if message.status == Message.Status.DELIVERED:
        return f"Delivered to {message.instance_id}."
    if message.status == Message.Status.EXPIRED:
        return "It was sent before, and has expired."
    until = timezone.localtime(message.expires_at)
    return f"Nothing has taken it yet. It is kept until {until:%Y-%m-%d %H:%M %Z}."


def _warnings(message: Message) -> list[str]:
    """Return a warning if a message was kept, and no current workflow receives it.

    That is no error, since an older version or the next deploy may wait for it.
    """
    definitions = catalogue.all(message.tenant)
    nodes = (node for definition in definitions for node in definition.nodes.values())
    received = {node["message"] for node in nodes if node.get("message") and node["kind"] != "send"}
    if message.status != Message.Status.KEPT or message.name in received:
        return []
    hint = suggest(message.name, received)
    return [f"No current workflow receives {show(message.name)}. {hint}"]
