"""What all of orchestra's commands share."""

import json
import os
import sys
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn

import click
from django.contrib.auth import get_user_model
from django.core.management.base import BaseCommand, CommandError, CommandParser, OutputWrapper
from django.core.serializers.json import DjangoJSONEncoder
from django.db import OperationalError, ProgrammingError

from orchestra.core.values import codec
from orchestra.core.values.masking import refuse_masks
from orchestra.engine.verbs import bulk
from orchestra.engine.verbs.starts import check_name
from orchestra.exceptions import InvalidInput, OrchestraError
from orchestra.models import Instance, WorkflowVersion
from orchestra.models.instance import InstanceQuerySet
from orchestra.store.database import alias

JSON_HELP = "JSON, the path of a file of it, or - for standard input."
MAX_FILE_SIZE = 32 * 1024 * 1024
READER_HAS_GONE = 141  # The status that a shell reports for a program which SIGPIPE has ended.


class _StandardOutput(OutputWrapper):
    """Ends the process with no traceback once its reader has gone, as `head` does early."""

    def write(self, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        try:
            super().write(*args, **kwargs)
        except BrokenPipeError:
            self._exit()

    def flush(self) -> None:
        try:
            super().flush()
        except BrokenPipeError:
            self._exit()

    def _exit(self) -> NoReturn:
        # Python flushes once more as it exits, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(READER_HAS_GONE)


class OrchestraCommand(BaseCommand):
    def run_from_argv(self, argv: list[str]) -> None:
        self.stdout = _StandardOutput(sys.stdout)
        try:
            super().run_from_argv(argv)
        finally:
            self.stdout.flush()

    def create_parser(self, *args: Any, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(*args, **kwargs)
        parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
        return parser

    def execute(self, *args: Any, **options: Any) -> str | None:
        """Run the command, turning orchestra's and the database's errors into one-line messages."""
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
        """Print `data` as JSON under `--json`, or else print the lines."""
        # This erases the line of progress.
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

    @contextmanager
    def progress_bar(self, label: str, size: Callable[[], int]) -> Iterator[Callable[[int], None]]:
        """Yield a function that moves a bar on by some rows. Only a terminal shows the bar."""
        if self._quiet or not self.stderr.isatty():
            yield lambda rows: None
            return
        self.progress("")
        terminal: Any = self.stderr._out
        with click.progressbar(length=size(), label=label, file=terminal) as bar:
            yield bar.update


class VerbCommand(OrchestraCommand):
    """A command that changes instances, and so has an author."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--by", metavar="USER", help="A user's login name, for the history.")
        parser.add_argument("--reason", default="", help="For the history.")

    def author(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the `by` and `reason` arguments for a verb, from `--by` and `--reason`."""
        model = get_user_model()
        users = model._default_manager.using(alias())
        name = options["by"]
        user = name and users.filter(**{model.USERNAME_FIELD: name}).first()
        if name and not user:
            raise CommandError(f"There is no user {name!r}.")
        return {"by": user or None, "reason": options["reason"]}

    def each(
        self, verb: Callable[[Any], object], ids: Iterable[Any], *, dry_run: bool = False
    ) -> None:
        """Apply a verb to each id, and report how many succeeded."""
        outcome = bulk.each(verb, ids, lambda so_far: self.progress(str(so_far)))
        self.report_outcome(outcome, dry_run=dry_run)

    def report_outcome(self, outcome: bulk.Outcome, *, dry_run: bool) -> None:
        """Print the counts and the commonest causes. Exit with an error if any row failed."""
        causes = [f"{count} x {cause}" for cause, count in outcome.causes.most_common(10)]
        heading = f"Dry run: {outcome}" if dry_run else str(outcome)
        self.report({**vars(outcome), "dry_run": dry_run}, heading, *causes)
        if outcome.refused or outcome.again:
            raise CommandError(f"{outcome.refused + outcome.again} refused, or failed again.")


def json_object(source: str | None) -> dict[str, Any]:
    """Read an option's JSON object, and refuse one that holds a mask in place of a secret."""
    refuse_masks(values := _read_json_option(source))
    return values


def _read_json_option(source: str | None) -> dict[str, Any]:
    """Parse a JSON object from the text itself, a path (with or without @), or - for stdin."""
    if source is None or source.lstrip().startswith(("{", "[")):
        return codec.read_object(source or "{}")
    path = source.removeprefix("@")
    content = read_file(path, MAX_FILE_SIZE)
    try:
        if len(content) > MAX_FILE_SIZE:
            raise InvalidInput("This is longer than the limit of 32 MiB.")
        return codec.read_object(content)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def read_file(path: str, limit: int) -> bytes:
    """Read a file, or with - standard input. One byte beyond `limit` shows that it is too long."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            return bytes(file.read(limit + 1))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}") from None


def instances_of(workflow: str) -> InstanceQuerySet:
    """Return a workflow's instances. Refuse a name that is neither stored nor defined."""
    if not WorkflowVersion.objects.using(alias()).filter(name=workflow).exists():
        check_name(workflow)
    return Instance.objects.using(alias()).filter(workflow=workflow)


def printable(text: str) -> str:
    """Escape control characters, so that text from users cannot steer the terminal."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # Django writes "3 days" with one.
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
