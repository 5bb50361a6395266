"""Functions on text.

`built_in` makes each a FEEL function, with the signature's names and types. Functions that are
registered under one name are overloads. `Invalid` makes the call null.
"""

import base64
import re
from contextlib import closing
from decimal import Decimal
from typing import Any
from uuid import uuid4

from orchestra.core.expressions.feel.evaluation import Invalid, check_characters, spend
from orchestra.core.expressions.feel.functions.patterns import find_all
from orchestra.core.expressions.feel.functions.registry import built_in
from orchestra.core.expressions.feel.loops import slice_of

_IN_REPLACEMENT = re.compile(r"(\\[\\$]|\$[0-9]+)")


@built_in()
def substring(string: str, start_position: Decimal, length: Decimal | None = None) -> str:
    if start_position > len(string):
        return ""
    return string[slice_of(start_position, length, len(string))]


@built_in()
def string_length(string: str) -> Decimal:
    return Decimal(len(string))


@built_in()
def upper_case(string: str) -> str:
    return string.upper()


@built_in()
def lower_case(string: str) -> str:
    return string.lower()


@built_in()
def substring_before(string: str, match: str) -> str:
    return string[: max(string.find(match), 0)]


@built_in()
def substring_after(string: str, match: str) -> str:
    return string.partition(match)[2] if match else string


@built_in()
def contains(string: str, match: str) -> bool:
    return match in string


@built_in()
def starts_with(string: str, match: str) -> bool:
    return string.startswith(match)


@built_in()
def ends_with(string: str, match: str) -> bool:
    return string.endswith(match)


@built_in()
def matches(input_: str, pattern: str, flags: str | None = None) -> bool:
    # Closing the generator at once charges its time to the evaluation's limit.
    with closing(find_all(input_, pattern, flags)) as all_matches:
        return next(all_matches, None) is not None


@built_in()
def replace(input_: str, pattern: str, replacement: str, flags: str | None = None) -> str:
    # With the flag q, the replacement is plain text.
    template = [replacement] if "q" in (flags or "") else _IN_REPLACEMENT.split(replacement)
    parts, position, length = [], 0, 0
    for match in find_all(input_, pattern, flags):
        parts.append(input_[position : match.start()])
        position = match.end()
        spend(len(template))
        # Splitting has put plain text at the even indexes, and references at the odd ones.
        for index, piece in enumerate(template):
            parts.append(_expand(piece, match) if index % 2 else piece)
            length += len(parts[-1])
            check_characters(length)
    return "".join(parts) + input_[position:]


def _expand(reference: str, match: Any) -> str:
    """Return the text for an escape, or for a group reference such as $1, in a replacement.

    If the pattern has fewer than twelve groups, $12 is the first group followed by a 2.
    """
    if reference.startswith("\\"):
        return reference[1]
    digits = 2 if int(reference[1:3]) <= match.re.groups else 1
    group = int(reference[1 : 1 + digits])
    text = match[group] if group <= match.re.groups else None
    return (text or "") + reference[1 + digits :]


@built_in()
def split(string: str, delimiter: str) -> list[str]:
    parts, position = [], 0
    for match in find_all(string, delimiter, None):
        # An empty match at either end would only split off an empty text.
        if match[0] or 0 < match.start() < len(string):
            parts.append(string[position : match.start()])
            position = match.end()
    return [*parts, string[position:]]


@built_in()
def string_join(list_: list[str | None], delimiter: str | None = None) -> str:
    parts = [part for part in list_ if part is not None]
    check_characters(sum(map(len, parts)) + len(delimiter or "") * (len(parts) - 1))
    return (delimiter or "").join(parts)


# Camunda 8 adds the rest.


@built_in("string join")
def string_join_between(
    list_: list[str | None], delimiter: str | None, prefix: str | None, suffix: str | None
) -> str:
    if (prefix is None) != (suffix is None):
        raise Invalid("a prefix and a suffix go together")
    return (prefix or "") + string_join(list_, delimiter) + (suffix or "")


@built_in()
def extract(string: str, pattern: str) -> list[str]:
    return [match[0] for match in find_all(string, pattern, None)]


@built_in("extract")
def extract_from_input(input_: str, pattern: str) -> list[str]:
    """As `extract`. Camunda's manual and its engine name the first parameter differently."""
    return extract(input_, pattern)


@built_in()
def trim(string: str) -> str:
    return string.strip()


@built_in()
def is_blank(string: str) -> bool:
    return not string.strip()


@built_in()
def uuid() -> str:
    return str(uuid4())


@built_in()
def to_base64(value: str) -> str:
    return base64.b64encode(value.encode(errors="replace")).decode()


@built_in()
def from_base64(value: str) -> str:
    try:
        return base64.b64decode(value, validate=True).decode()
    except ValueError:
        raise Invalid("the text is not UTF-8 in Base64") from None
