"""What all of orchestra's commands share."""

import json
from argparse import ArgumentTypeError
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import OperationalError, ProgrammingError

from orchestra.exceptions import OrchestraError


class OrchestraCommand(BaseCommand):
    def create_parser(self, *args: Any, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(*args, **kwargs)
        parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
        return parser

    def execute(self, *args: Any, **options: Any) -> str | None:
        self._json = options.get("json", False)
        self._quiet = options.get("verbosity") == 0
        try:
            return super().execute(*args, **options)
        except OrchestraError as error:
            raise CommandError(printable(" ".join(str(error).splitlines()))) from error
        except (OperationalError, ProgrammingError) as error:
            cause = printable(str(error).partition("\n")[0])
            raise CommandError(f"{cause}. Is the database up, and has `migrate` run?") from error

    def report(self, data: Any, *lines: str) -> None:
        self.progress("")
        if self._json:
            self.stdout.write(json.dumps(data, cls=DjangoJSONEncoder, indent=2))
        elif not self._quiet:
            for line in lines:
                self.stdout.write(printable(line))

    def progress(self, text: str) -> None:
        """Show how far long work has come, on a terminal only."""
        if self.stderr.isatty() and not self._quiet:
            self.stderr.write(f"\r\x1b[K{printable(text)}", style_func=str, ending="")
            self.stderr.flush()


def printable(text: str) -> str:
    """Keep users' text from steering the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
