"""The line in which a job waits: one for each topic, priority, limit, tenant and limit key.

A line's name is made of digits, which sort alike in any collation. Its parts have fixed widths, so
that a worker's claim can step from one priority, limit or tenant to the next in an index, and read
no job between them.
"""

import hashlib
from functools import lru_cache

from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import Wait

HIGHEST_PRIORITY = 100

# The offset at which each part of a line's name ends.
TOPIC = 13
PRIORITY = 16
LIMIT = 28
TENANT = 46
KEY = 64

END = "a"  # After a part, this sorts behind all names that begin with that part.
EXTERNAL = "2"  # What the lines of all topics begin with. They sort behind all others.


@lru_cache(maxsize=1024)
def _digits(text: str | None, width: int) -> str:
    """Hash text to a fixed number of decimal digits. No text gives zeros."""
    number = int(hashlib.sha256(text.encode()).hexdigest(), 16) if text else 0
    return str(number % 10**width).zfill(width)


def topic_part(topic: str | None) -> str:
    """Return the start of the names of a topic's lines. None means the site's own workers."""
    return (EXTERNAL if topic else "1") + _digits(topic, TOPIC - 1)


def tenant_part(tenant: str) -> str:
    return _digits(tenant, TENANT - LIMIT)


def _name(topic: str | None, priority: int, limit: str, tenant: str, key: str) -> str:
    """Return a line's name. The priority is inverted, so that the most urgent line sorts first."""
    return (
        f"{topic_part(topic)}{HIGHEST_PRIORITY - priority:03d}"
        f"{_digits(limit, LIMIT - PRIORITY)}{tenant_part(tenant)}{_digits(key, KEY - TENANT)}"
    )


# The line of a job that has no topic, priority, limit or tenant. It is stored as null.
PLAIN = _name(None, 0, "", "", "")
# The line of the tokens that a turn handed over, because it could run no code. Every worker claims
# these first, whatever its queues, since they finish work that a timer or a result has begun.
HANDED_OVER = "0" * KEY


def line_of(token: TokenState) -> str | None:
    """Return the name of the line in which a ready token waits, or None for the plain line."""
    instance = token.instance
    is_step = token.waits_for is Wait.WORKER
    if token.line == HANDED_OVER and not is_step:
        return HANDED_OVER
    topic = token.topic if is_step else None
    limit = token.limit if is_step else None
    if not (topic or limit or instance.priority or instance.tenant):
        return None
    name, key = (limit["name"], limit["key_digest"]) if limit else ("", "")
    return _name(topic, instance.priority, name, instance.tenant, key)


def is_limited(line: str) -> bool:
    """Say whether the line's jobs are subject to a concurrency limit or a rate limit."""
    return line[PRIORITY:LIMIT] != PLAIN[PRIORITY:LIMIT]


def is_external(line: str | None) -> bool:
    return line is not None and line.startswith(EXTERNAL)


def priority_of(line: str | None) -> int:
    return 0 if line in (None, HANDED_OVER) else HIGHEST_PRIORITY - int(str(line)[TOPIC:PRIORITY])
