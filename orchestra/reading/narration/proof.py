"""Whether one instance's history verifies, as a page or the API shows it."""

from itertools import islice
from typing import NamedTuple

from orchestra.models import Instance
from orchestra.store.database import alias
from orchestra.store.seals import entries, keys
from orchestra.store.seals.findings import Problem
from orchestra.store.seals.verification import Verification

MAX_EVENTS = 5_000  # More are left to `orchestra_export --verify`, so that a page stays quick.
MAX_PROBLEMS = 10
STATUSES = ("verified", "damaged", "unsealed", "too_long", "off")


class Proof(NamedTuple):
    status: str  # One of `STATUSES`.
    problems: list[Problem]
    sealed: int = 0
    unsealed: int = 0


def of(instance: Instance) -> Proof:
    """Verify an instance by its own seals."""
    if not keys.are_set():
        return Proof("off", [])
    events = entries.sealable(alias()).filter(instance=instance)
    if instance.sequence > MAX_EVENTS and events[MAX_EVENTS:].exists():
        return Proof("too_long", [])
    verification = Verification(alias())
    if problems := list(islice(verification.of_instances([instance.pk]), MAX_PROBLEMS)):
        return Proof("damaged", problems)
    totals = verification.totals
    status = "verified" if totals.sealed else "unsealed"
    return Proof(status, [], totals.sealed, totals.unsealed)
