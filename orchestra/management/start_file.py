"""A JSON Lines file of starts: on each line, the arguments for starting one instance.

The file is read twice, to check and then to start, so that a bad line means that none is started.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from django.utils import timezone

from orchestra.core.kernel.state import InstanceState
from orchestra.core.values import codec
from orchestra.core.values.masking import refuse_masks
from orchestra.core.values.mistakes import show
from orchestra.definition.catalogue import catalogue
from orchestra.engine.turn import first
from orchestra.engine.turn.new_instances import subject_by_key
from orchestra.engine.verbs.starts import read_start, tenant_of
from orchestra.exceptions import InvalidInput
from orchestra.management.base import MAX_FILE_SIZE
from orchestra.models import Instance
from orchestra.store import rows
from orchestra.store.database import CHUNK, alias


@dataclass(frozen=True)
class StartFile:
    path: str
    workflow: str
    defaults: dict[str, Any]

    def check(self) -> int:
        """Validate every line, and return the number of starts. Raise at the first bad line.

        It also refuses an idempotency key that two lines share, and a unique key that is taken.
        """
        if Path(self.path).exists() and not Path(self.path).is_file():
            raise InvalidInput(f"{self.path} is not a plain file, and so cannot be read twice.")
        # These hold digests, as the columns of the same names do: of the idempotency keys, and of
        # the unique keys.
        start_claims: set[str | None] = set()
        live_claims: set[str | None] = set()
        lines = ((number, self._instance_for(number, start)) for number, start in self._numbered())
        while batch := list(islice(lines, CHUNK)):
            started_before, held = _claims_in_use([instance for _, instance in batch])
            for number, instance in batch:
                if (
                    start_claim := rows.key_digest(instance, instance.idempotency_key)
                ) in start_claims:
                    key = show(instance.idempotency_key)
                    raise InvalidInput(f"{self.path}: two lines have the idempotency_key {key}.")
                start_claims.add(start_claim)
                # A line that was started before starts nothing now, so its unique key cannot clash.
                if start_claim in started_before or not instance.unique_key:
                    continue
                live_claim = rows.key_digest(instance, instance.unique_key)
                if live_claim in live_claims or live_claim in held:
                    holder = "A live instance" if live_claim in held else "An earlier line"
                    with self._at_line(number):
                        key = show(instance.unique_key)
                        raise InvalidInput(f"{holder} has the unique_key {key}.")
                live_claims.add(live_claim)
        return len(start_claims)

    def starts(self) -> Iterator[dict[str, Any]]:
        return (start for _, start in self._numbered())

    def _numbered(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield the number and the start's arguments for each line that is not blank."""
        try:
            with open(self.path, encoding="utf-8-sig") as file:
                for number, line in enumerate(iter(lambda: file.readline(MAX_FILE_SIZE), ""), 1):
                    if line.strip():
                        yield number, self._read(number, line)
        except OSError as error:
            raise InvalidInput(f"{self.path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InvalidInput(f"{self.path} is not UTF-8. Save it as UTF-8.") from None

    def _read(self, number: int, line: str) -> dict[str, Any]:
        """Parse one line into a start's arguments, with the defaults and the subject loaded."""
        with self._at_line(number):
            # `_numbered` reads at most this much of a line, so the line was cut short.
            if len(line) == MAX_FILE_SIZE:
                raise InvalidInput("This is longer than the limit of 32 MiB.")
            start = self.defaults | codec.read_object(line.strip())
            # A mask that was copied from a page or an export would be stored in place of the
            # secret.
            refuse_masks(start)
            if start.get("idempotency_key") in (None, ""):
                raise InvalidInput("It needs an idempotency_key, so that it is safe to repeat.")
            if start.get("subject") is not None:
                definition = catalogue.find(self.workflow, tenant_of(start))
                start["subject"] = subject_by_key(alias(), definition, start["subject"])
        return start

    def _instance_for(self, number: int, start: dict[str, Any]) -> InstanceState:
        """Build a line's instance in memory only, so that bad arguments are refused now.

        Building it also computes the key of its lane, which may fail too.
        """
        with self._at_line(number):
            definition = catalogue.find(self.workflow, tenant_of(start))
            request = read_start(alias(), definition, start)
            return first.make(alias(), definition, request, timezone.now(), defer=True)

    @contextmanager
    def _at_line(self, number: int) -> Iterator[None]:
        """Prefix any `InvalidInput` that is raised inside with the path and the line's number."""
        try:
            yield
        except InvalidInput as error:
            # Each line is parsed alone, so the JSON parser's own line number is always 1.
            message = str(error).replace("at line 1, column", "at column")
            raise InvalidInput(f"{self.path}, line {number:,}: {message}") from None


def _claims_in_use(instances: list[InstanceState]) -> tuple[set[str], set[str]]:
    """Return the digests of the idempotency keys, and of the unique keys, that are taken."""

    def taken(column: str, key: str) -> set[str]:
        claims = [rows.key_digest(instance, getattr(instance, key)) for instance in instances]
        holders = Instance.objects.using(alias()).filter(**{f"{column}__in": claims})
        return set(holders.values_list(column, flat=True))

    return taken("start_claim", "idempotency_key"), taken("live_claim", "unique_key")
