from typing import Any

from django.core.management.base import CommandParser

from orchestra import engine
from orchestra.engine.turn.targets import locate
from orchestra.management.base import JSON_HELP, VerbCommand, json_object
from orchestra.models import Instance, Token
from orchestra.reading.narration.summary import Summary


class Command(VerbCommand):
    help = "Answer a wait. orchestra_show lists an instance's tokens."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("token", metavar="TOKEN_ID")
        parser.add_argument("outcome", nargs="?")
        parser.add_argument("--variables", help=JSON_HELP)

    def handle(self, *, token: str, outcome: str | None, **options: Any) -> None:
        target = locate(Token, token)
        engine.signal(
            token, outcome, variables=json_object(options["variables"]), **self.author(options)
        )
        instance = Instance.objects.using(target.using).get(pk=target.instance_id)
        self.report({"id": instance.pk, "status": instance.status}, Summary(instance).why)
