"""What was sent for a form: by its page, as JSON, or as a draft."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from django.utils.datastructures import MultiValueDict

from orchestra.core.values.masking import MASK, is_secret
from orchestra.formats.forms.components import Kind
from orchestra.formats.forms.conversions import MISSING, value_at
from orchestra.formats.forms.limits import MAX_ROWS, Unworkable
from orchestra.formats.forms.numbers import as_plain

SHOWN = "_shown"  # Lists the fields that could be filled in on the page that was posted.
UPDATE = "_update"  # Asks for the page again, perhaps with a row added or removed.

_ROW_NUMBER = re.compile(r"\b[0-9]{1,6}\b")


def html_name(name: str) -> str:
    """Return a field's name in HTML, with a prefix if it could clash with the page's own inputs."""
    is_taken = name in ("outcome", "csrfmiddlewaretoken") or name.startswith("_")
    return f"field-{name}" if is_taken else name


class Submission:
    """The answers that were sent for a form, looked up by the name of a field.

    A field's name is its dotted key, with the number of its row in a list: `lines.0.price`. JSON
    may use those names, or be nested as the variables are.
    """

    def __init__(
        self,
        data: Mapping[str, Any],
        files: Mapping[str, Any],
        draft: Mapping[str, Any] | None = None,
        secret_names: Collection[str] = (),
    ) -> None:
        self.secret_names = secret_names
        self._draft = draft or {}
        self._data = data
        self._files = files
        # Django gives a page's post as a `MultiValueDict`. JSON and drafts are plain dicts.
        self._posted = data if isinstance(data, MultiValueDict) else None
        self.shown = _names_in(self._posted.get(SHOWN)) if self._posted else None
        self.update: str | None = self._posted.get(UPDATE) if self._posted else None
        self._positions: dict[str, dict[int, int]] = {}  # Of the rows of JSON lists, by number.

    def is_secret(self, name: str) -> bool:
        return is_secret(name) or name.partition(".")[0] in self.secret_names

    def answer(self, name: str, kind: Kind, *, is_stored: bool = False) -> Any:
        """Return what was sent for a field, or `MISSING` if it was left as it is.

        A secret that comes back as its mask is unchanged, so the draft's answer is used if there is
        one. `is_stored` says whether the field started with a value.
        """
        sent = self._sent(name, kind)
        if sent in (MASK, [MASK]) and (self.is_secret(name) or kind is Kind.PASSWORD):
            drafted = Submission(self._draft, {})._sent(name, kind)
            # A mask that stands for nothing is left for its field to refuse.
            return sent if drafted is MISSING and not is_stored else drafted
        return sent

    def _sent(self, name: str, kind: Kind) -> Any:
        """Return a field's raw answer: None if it was cleared, and `MISSING` if it is absent."""
        if self._posted is None:
            return self._from_json(name)
        if kind is Kind.CHECKLIST and html_name(name) in self._posted:
            return self._posted.getlist(html_name(name))
        # A browser sends nothing for a field in which nothing is ticked.
        # An absent field that the page offered was thus cleared. If the post does not list what was
        # offered, that is assumed of the kinds that are ticked.
        if self.shown is None:
            is_cleared = kind in (Kind.CHECKBOX, Kind.CHECKLIST)
        else:
            is_cleared = name in self.shown
        sent = self._posted.get(html_name(name), None if is_cleared else MISSING)
        return as_plain(sent, self._posted, html_name(name)) if kind is Kind.NUMBER else sent

    def uploads(self, name: str) -> list[Any]:
        """Return the files uploaded for a field, under its HTML name or its plain name."""
        for spelling in (html_name(name), name):
            if spelling in self._files and isinstance(self._files, MultiValueDict):
                return self._files.getlist(spelling)
            if files := self._files.get(spelling):
                return files if isinstance(files, list) else [files]
        return []

    def rows(self, name: str, initial: list[int], stored: int) -> list[int] | None:
        """Give the numbers of a list's rows, or None if what was sent is not a list.

        A number below `stored` is that of a stored row, and any other is that of a new one.
        `initial` is used if nothing was sent. A request to add or remove a row is applied.
        """
        given = self._from_json(name) if self._posted is None else self.answer(name, Kind.TEXT)
        if given is MISSING:
            numbers = initial
        elif isinstance(given, str) and not _ROW_NUMBER.sub("", given).strip(", "):
            numbers = list(dict.fromkeys(map(int, _ROW_NUMBER.findall(given))))
        elif isinstance(given, list) and all(isinstance(row, Mapping | None) for row in given):
            # There is no telling which stored rows a shorter list means, so it replaces them.
            first = stored if len(given) < stored else 0
            positions = {first + at: at for at, row in enumerate(given) if row is not None}
            # `_from_json` needs this to find a row's fields by the row's number.
            self._positions[name] = positions
            numbers = list(positions)
        else:
            return None
        if self.update == f"add:{name}" and len(numbers) < MAX_ROWS:
            numbers = [*numbers, max([stored - 1, *numbers]) + 1]
        if len(numbers) > MAX_ROWS:
            raise Unworkable(f"The list {name!r} has more than {MAX_ROWS} rows.")
        return [number for number in numbers if self.update != f"remove:{name}.{number}"]

    def _from_json(self, name: str) -> Any:
        """Look a dotted name up in JSON data, as a flat key or through nested objects and lists."""
        if name in self._data:
            return self._data[name]
        outer, _, last = name.rpartition(".")
        if not outer:
            return MISSING
        if outer not in self._positions:
            return value_at(self._from_json(outer), (last,))
        position = self._positions[outer].get(int(last))
        return MISSING if position is None else self._from_json(outer)[position]


def _names_in(text: Any) -> set[str] | None:
    """Parse the JSON list of field names that the page posts, or return None if it is invalid."""
    try:
        return set(json.loads(text))
    except (TypeError, ValueError, RecursionError):
        return None
