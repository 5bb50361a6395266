"""A JSON Lines file of starts. It is read twice, so that a bad line means that none is started."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestra.definition.registry import find
from orchestra.engine.turn.new_instances import subject_by_key
from orchestra.engine.verbs.starts import read_start
from orchestra.exceptions import InvalidInput
from orchestra.management.base import LONGEST_FILE
from orchestra.store.database import alias
from orchestra.values import codec
from orchestra.values.masking import refuse_masks
from orchestra.values.mistakes import show


@dataclass(frozen=True)
class StartFile:
    path: str
    workflow: str
    defaults: dict[str, Any]

    def check(self) -> int:
        """Refuse the first bad line, or else count the starts."""
        if Path(self.path).exists() and not Path(self.path).is_file():
            raise InvalidInput(f"{self.path} is not a plain file, and so cannot be read twice.")
        seen: set[str] = set()
        for start in self.starts():
            if (key := str(start["idempotency_key"])) in seen:
                raise InvalidInput(f"{self.path}: two lines have the idempotency_key {show(key)}.")
            seen.add(key)
        return len(seen)

    def starts(self) -> Iterator[dict[str, Any]]:
        try:
            with open(self.path, encoding="utf-8-sig") as file:
                for number, line in enumerate(iter(lambda: file.readline(LONGEST_FILE), ""), 1):
                    if line.strip():
                        yield self._read(number, line)
        except OSError as error:
            raise InvalidInput(f"{self.path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InvalidInput(f"{self.path} is not UTF-8. Save it as UTF-8.") from None

    def _read(self, number: int, line: str) -> dict[str, Any]:
        definition = find(self.workflow)
        try:
            if len(line) == LONGEST_FILE:
                raise InvalidInput("This is longer than the limit of 32 MiB.")
            start = self.defaults | codec.read_object(line.strip())
            refuse_masks(start)
            if start.get("idempotency_key") in (None, ""):
                raise InvalidInput("It needs an idempotency_key, so that it is safe to repeat.")
            if start.get("subject") is not None:
                start["subject"] = subject_by_key(alias(), definition.workflow, start["subject"])
            read_start(alias(), definition, start)
        except InvalidInput as error:
            message = str(error).replace("at line 1, column", "at column")
            raise InvalidInput(f"{self.path}, line {number:,}: {message}") from None
        return start
