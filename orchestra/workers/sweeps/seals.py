"""Adds new history to the hash chain, on a site that has `AUDIT_KEYS`."""

from collections.abc import Iterator

from orchestra.store.seals import chain, following
from orchestra.workers.sweeps.base import BulkSweeper


class Seals(BulkSweeper):
    name = chain.SWEEP

    def batches(self, using: str) -> Iterator[int]:
        return following.seal_pages(using)
