"""Reading all of some instances, or if they are many, a random sample.

The last digits of an id are random, and have an index. So the instances with the lowest are a fair
sample, and how low the next one is tells what share of the whole they are.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet

from orchestra.models import Instance
from orchestra.store.sql import vendors

MOST_IN_FULL = 5_000
SIZE = 1_500
SHORT_IDS = 16**8


@dataclass(frozen=True)
class Sample:
    rows: list[Any]  # In a random order.
    instances: QuerySet[Instance]  # The same, to ask more of.
    weight: float = 1  # How many instances each stands for.

    @property
    def is_whole(self) -> bool:
        return self.weight == 1

    def estimate(self, count: int) -> int:
        return round(count * self.weight)


def take(instances: QuerySet[Instance], *columns: str) -> Sample:
    short_id = vendors.short_id(instances.db)
    if instances.order_by()[: MOST_IN_FULL + 1].count() <= MOST_IN_FULL:
        found = sorted(instances.order_by().values_list(short_id, *columns), key=itemgetter(0))
        return Sample([row[1:] for row in found], instances)
    found = list(instances.order_by(short_id.asc()).values_list(short_id, *columns)[: SIZE + 1])
    edge = found.pop()[0]
    sampled = instances.alias(short=short_id).filter(short__lt=edge)
    return Sample([row[1:] for row in found], sampled, SHORT_IDS / max(int(edge, 16), 1))
