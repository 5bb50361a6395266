"""A call's arguments as text, with the digest that a replay compares and the preview for pages."""

import hashlib
import json
import operator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_json

from orchestra.core import values
from orchestra.core.values import codec, masking
from orchestra.definition.signatures import Signature
from orchestra.exceptions import InvalidInput

LARGE = 4_096  # Characters. A background step's larger arguments are never stored.
MAX_PREVIEW = 300


class Text(NamedTuple):
    """One argument. A token's notes hold it as a list."""

    json: str
    is_flattened: bool = False

    def restored(self, signature: Signature, name: str) -> Any:
        value = codec.from_text(self.json)
        return signature.restore(name, value) if self.is_flattened else value


@dataclass(eq=False)
class Arguments:
    """The arguments of one call as they were when it was made, by name."""

    texts: dict[str, Text]

    @classmethod
    def of_plain(cls, given: dict[str, Any]) -> "Arguments":
        return cls({name: Text(codec.to_text(value)) for name, value in given.items()})

    @cached_property
    def digest(self) -> str:
        whole = hashlib.sha256()
        for name, text in sorted(self.texts.items()):
            whole.update(f"{name!r}{text.is_flattened:d}".encode())
            whole.update(text.json.encode())
        return whole.hexdigest()[:32]

    @property
    def is_large(self) -> bool:
        return sum(len(text.json) for text in self.texts.values()) > LARGE

    def secrets(self, known: set[str]) -> list[str]:
        """List the secrets in the small arguments: those under secret names, and `known` ones."""
        small = {name: text.json for name, text in self.texts.items() if len(text.json) <= LARGE}
        found = {
            str(one)
            for one in masking.secrets_in({n: codec.from_text(t) for n, t in small.items()})
        }
        whole = "".join(small.values())
        if "\\" in whole:
            return sorted(
                found | {one for one in known if json.dumps(one, ensure_ascii=False)[1:-1] in whole}
            )
        return sorted(found | {one for one in known if one in whole})

    def preview(self, secrets: list[str]) -> str:
        """Return the arguments in short, with no secret."""
        parts = (f"{name}={_shown(name, text.json)}" for name, text in self.texts.items())
        return values.storable_text(
            masking.hide(", ".join(parts), masking.Secrets(secrets)), MAX_PREVIEW
        )


def _shown(name: str, text: str) -> str:
    if masking.is_secret(name):
        return masking.MASK
    if len(text) > LARGE:
        return f"({len(text) // 1000:,} kB)"
    return json.dumps(masking.masked(codec.from_text(text)), ensure_ascii=False, default=str)


class _Written(NamedTuple):
    """A long list that has been written."""

    text: Text
    items: list[Any]
    # These show whether an item has been changed in place since. Equality cannot tell 1 from True
    # or see the order of keys, and JSON cannot tell a decimal from text.
    copies: list[Any]
    outline: bytes


class Writer:
    """Writes the arguments of one execution. Of a list that grows, it writes only the new items."""

    def __init__(self) -> None:
        self._lists: dict[tuple[Signature, str], _Written] = {}

    def write(self, signature: Signature, given: dict[str, Any]) -> Arguments:
        """Return a step's arguments as text, or raise `InvalidInput`."""
        return Arguments({name: self._text(signature, name, one) for name, one in given.items()})

    def _text(self, signature: Signature, name: str, value: Any) -> Text:
        if type(value) is not list:
            return _text_of(signature, name, value)
        earlier = self._lists.pop((signature, name), None)
        if not (written := earlier and _extended(earlier, signature, name, value)):
            if len((text := _text_of(signature, name, value)).json) <= LARGE:
                return text
            written = _Written(text, list(value), text.restored(signature, name), _outline(value))
        self._lists[signature, name] = written
        return written.text


def _text_of(signature: Signature, name: str, value: Any) -> Text:
    plain = signature.flatten(name, value)
    return Text(codec.to_text(plain.value), plain.is_flattened)


def _outline(items: list[Any]) -> bytes:
    """Write a list as JSON, so that the outline of a longer list begins with this one."""
    try:
        return to_json(items, serialize_unknown=True)[:-1] + b","
    except ValueError:  # It cannot be stored either, which writing its text will say.
        return b""


def _extended(
    earlier: _Written, signature: Signature, name: str, items: list[Any]
) -> _Written | None:
    """Write a list from the text of its beginning, or return None if that has changed."""
    head, tail = items[: len(earlier.items)], items[len(earlier.items) :]
    if not (all(map(operator.is_, head, earlier.items)) and head == earlier.copies):
        return None
    if not (outline := _outline(items)).startswith(earlier.outline):
        return None
    if not tail:
        return earlier
    with suppress(InvalidInput):  # The whole list's error says where the bad item is.
        more = _text_of(signature, name, tail)
        text = Text(f"{earlier.text.json[:-1]},{more.json[1:]}", more.is_flattened)
        if more.is_flattened == earlier.text.is_flattened and len(text.json) < values.MAX_BYTES:
            copies = earlier.copies + more.restored(signature, name)
            return _Written(text, list(items), copies, outline)
    return None
