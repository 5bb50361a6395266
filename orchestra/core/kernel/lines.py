"""The line in which a job waits: jobs that a claim need not tell apart share one.

Its name is digits, which sort alike in any collation. Its parts have fixed widths, so that a claim
can step from one priority, limit or tenant to the next in an index, and read no job between them.
"""

import hashlib
from functools import lru_cache

from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import Wait

HIGHEST_PRIORITY = 100

# Where each part of a name ends.
TOPIC = 13
PRIORITY = 16
LIMIT = 28
TENANT = 46
KEY = 64

END = "a"  # After a part, this sorts behind all names that begin with that part.
EXTERNAL = "2"  # What the lines of all topics begin with. They sort behind all others.


@lru_cache(maxsize=1024)
def _digits(text: str | None, width: int) -> str:
    number = int(hashlib.sha256(text.encode()).hexdigest(), 16) if text else 0
    return str(number % 10**width).zfill(width)


def topic_part(topic: str | None) -> str:
    """With no topic, it is that of the jobs that the site's own workers run."""
    return (EXTERNAL if topic else "1") + _digits(topic, TOPIC - 1)


def tenant_part(tenant: str) -> str:
    return _digits(tenant, TENANT - LIMIT)


def _name(topic: str | None, priority: int, limit: str, tenant: str, key: str) -> str:
    return (
        f"{topic_part(topic)}{HIGHEST_PRIORITY - priority:03d}"
        f"{_digits(limit, LIMIT - PRIORITY)}{tenant_part(tenant)}{_digits(key, KEY - TENANT)}"
    )


# The line of a job that has no topic, priority, limit or tenant. It is stored as null.
PLAIN = _name(None, 0, "", "", "")
# That of a turn which a worker has begun and handed over. Every worker takes these first, whatever
# its queues, as the rest of the timer or the result that led to them.
HANDED_OVER = "0" * KEY


def line_of(token: TokenState) -> str | None:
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
    return line[PRIORITY:LIMIT] != PLAIN[PRIORITY:LIMIT]


def is_external(line: str | None) -> bool:
    return line is not None and line.startswith(EXTERNAL)


def priority_of(line: str | None) -> int:
    return 0 if line in (None, HANDED_OVER) else HIGHEST_PRIORITY - int(str(line)[TOPIC:PRIORITY])
