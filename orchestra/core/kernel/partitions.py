"""The partition in which a job waits: one for each topic, priority, limit, tenant and limit key.

A partition's name is stored in the column `line`. It is made of digits, which sort alike in any
collation. Its parts have fixed widths, so that a fetch can step from one priority, limit or tenant
to the next in an index, and read no job between them.
"""

import hashlib
from functools import lru_cache

from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import Wait

HIGHEST_PRIORITY = 100

# The offset at which each part of a partition's name ends.
TOPIC = 13
PRIORITY = 16
LIMIT = 28
TENANT = 46
KEY = 64

END = "a"  # After a part, this sorts behind all names that begin with that part.
EXTERNAL = "2"  # What the partitions of all topics begin with. They sort behind the site's own.
# The jobs that a pause holds are set aside in partitions that sort after this, which no fetch
# reads. Such a name differs from the original only in its first digit.
ASIDE = "8"
_ASIDE_DIGITS = {"1": ASIDE, EXTERNAL: "9"}
_ORIGINAL_DIGITS = {aside: digit for digit, aside in _ASIDE_DIGITS.items()}


@lru_cache(maxsize=1024)
def _digits(text: str | None, width: int) -> str:
    """Hash text to a fixed number of decimal digits. No text gives zeros."""
    number = int(hashlib.sha256(text.encode()).hexdigest(), 16) if text else 0
    return str(number % 10**width).zfill(width)


def topic_part(topic: str | None) -> str:
    """Return the start of the names of a topic's partitions. None means the site's own workers."""
    return (EXTERNAL if topic else "1") + _digits(topic, TOPIC - 1)


def limit_part(name: str) -> str:
    """Return the digits that stand for a limit in a partition's name."""
    return _digits(name, LIMIT - PRIORITY)


def tenant_part(tenant: str) -> str:
    """Return the digits that stand for a tenant in a partition's name."""
    return _digits(tenant, TENANT - LIMIT)


def _name(topic: str | None, priority: int, limit: str, tenant: str, key: str) -> str:
    """Return a partition's name. The priority is inverted, so that the most urgent sorts first."""
    return (
        f"{topic_part(topic)}{HIGHEST_PRIORITY - priority:03d}"
        f"{limit_part(limit)}{tenant_part(tenant)}{_digits(key, KEY - TENANT)}"
    )


# The partition of a job that has no topic, priority, limit or tenant. It is stored as null.
PLAIN = _name(None, 0, "", "", "")
# The partition of the tokens that a turn offloaded, because it could run no code. Every worker
# leases these first, whatever its queues, since they continue a timer or a result.
OFFLOADED = "0" * KEY


def partition_of(token: TokenState) -> str | None:
    """Return the name of the partition in which a ready token waits, or None for `PLAIN`."""
    instance = token.instance
    is_step = token.waits_for is Wait.WORKER
    # An offloaded token stays in that partition until it becomes the job of a step.
    if token.line == OFFLOADED and not is_step:
        return OFFLOADED
    topic = token.topic if is_step else None
    limit = token.limit if is_step else None
    if not (topic or limit or instance.priority or instance.tenant):
        return None
    name, key = (limit["name"], limit["key_digest"]) if limit else ("", "")
    return _name(topic, instance.priority, name, instance.tenant, key)


def is_limited(partition: str) -> bool:
    """Say whether the partition's jobs are subject to a concurrency limit or a rate limit."""
    return partition[PRIORITY:LIMIT] != PLAIN[PRIORITY:LIMIT]


def is_external(partition: str | None) -> bool:
    """Say whether the partition's jobs have a topic, and so are fetched by workers over HTTP."""
    return partition is not None and partition[0] in (EXTERNAL, _ASIDE_DIGITS[EXTERNAL])


def is_aside(partition: str | None) -> bool:
    """Say whether the partition's jobs have been set aside because of a pause."""
    return partition is not None and partition[0] in _ORIGINAL_DIGITS


def aside_of(partition: str | None) -> str:
    """Return the name, or the prefix, under which a partition's jobs are set aside."""
    name = partition or PLAIN
    return _ASIDE_DIGITS.get(name[0], name[0]) + name[1:]


def original_of(aside: str) -> str | None:
    """Return the name of the partition from which jobs were set aside, or None for `PLAIN`."""
    name = _ORIGINAL_DIGITS[aside[0]] + aside[1:]
    return None if name == PLAIN else name


def priority_of(partition: str | None) -> int:
    if partition is None or partition == OFFLOADED:
        return 0
    return HIGHEST_PRIORITY - int(partition[TOPIC:PRIORITY])
