"""Reads a set of instances in full, or a random sample if the set is large.

The last digits of an id, its short id, are random and indexed. So the instances with the lowest
short ids are a fair sample, and the next short id tells what share of the whole they are.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet

from orchestra.models import Instance
from orchestra.store.sql import vendors

MAX_IN_FULL = 5_000
SIZE = 1_500
SHORT_IDS = 16**8


@dataclass(frozen=True)
class Sample:
    rows: list[Any]  # In a random order.
    instances: QuerySet[Instance]  # The same instances, for further queries.
    weight: float = 1  # How many instances each stands for.

    @property
    def is_whole(self) -> bool:
        return self.weight == 1

    def estimate(self, count: int) -> int:
        """Scale a count within the sample to the whole set."""
        return round(count * self.weight)


def take(instances: QuerySet[Instance], *columns: str) -> Sample:
    """Read `columns` of all the instances, or of a sample if there are over `MAX_IN_FULL`."""
    short_id = vendors.short_id(instances.db)
    if instances.order_by()[: MAX_IN_FULL + 1].count() <= MAX_IN_FULL:
        rows = sorted(instances.order_by().values_list(short_id, *columns), key=itemgetter(0))
        return Sample([row[1:] for row in rows], instances)
    rows = list(instances.order_by(short_id.asc()).values_list(short_id, *columns)[: SIZE + 1])
    cutoff = rows.pop()[0]
    sampled = instances.alias(short=short_id).filter(short__lt=cutoff)
    return Sample([row[1:] for row in rows], sampled, SHORT_IDS / max(int(cutoff, 16), 1))
