"""Telling which incidents have the same cause."""

import hashlib
import re
from http import HTTPStatus

# So many characters of a fingerprint stand for the place and the type of an error, and the rest for
# its message.
ERROR_TYPE = 16

_STATUSES = {str(status.value) for status in HTTPStatus if status >= HTTPStatus.BAD_REQUEST}
_WORD = re.compile(r"[#$€£¥]?\w+(?:[-.,:+@]\w+)*")
_BEFORE_A_CODE = {"code", "errno", "error", "http", "sqlstate", "status"}
_BEFORE_A_VALUE = {"account", "amount", "customer", "id", "invoice", "item", "line", "number", "of"}
_BEFORE_A_VALUE |= {"order", "payment", "pk", "row", "total", "user"}


def fingerprint(workflow: str, node: str, kind: str, error_type: str, message: str) -> str:
    """Return the digest that incidents with one cause share."""
    parts = ("\n".join([workflow, node, kind, error_type]), gist(message))
    return "".join(hashlib.sha256(part.encode()).hexdigest()[:ERROR_TYPE] for part in parts)


def gist(message: str) -> str:
    """Return a message's words without its ids, amounts, times and addresses. Error codes stay."""
    words = _WORD.findall(message.casefold())
    pairs = zip(["", *words], words, strict=False)
    return " ".join(word for previous, word in pairs if not _varies(previous, word))


def _varies(previous: str, word: str) -> bool:
    """Say whether a word is likely to differ between two occurrences of one error."""
    if word in _STATUSES:
        return previous in _BEFORE_A_VALUE
    if previous.rpartition("_")[2] in _BEFORE_A_CODE and len(word) < 10:
        return False
    return bool(re.search(r"[\d@]|^[a-f]{8,}$", word))
