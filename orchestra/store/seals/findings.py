"""What a verification finds."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto
from typing import NamedTuple
from uuid import UUID

from django.utils.translation import gettext_lazy as _

from orchestra.store.seals.chain import Head


class Damage(StrEnum):
    ALTERED = auto()
    REMOVED = auto()
    INSERTED = auto()
    TASK_DISAGREES = auto()
    TASK_WITHOUT_EVENT = auto()
    END_WITHOUT_EVENT = auto()
    WRITTEN_WITHOUT_KEY = auto()
    RELEASE_ALTERED = auto()
    RELEASE_WITHOUT_EVENT = auto()
    DESIGN_DISAGREES = auto()
    REMOVED_WITH_SEAL = auto()
    PURGED_WITH_DAMAGE = auto()
    SEAL_ALTERED = auto()
    SEALS_MISSING = auto()
    SEAL_OUT_OF_PLACE = auto()
    UNKNOWN_KEY = auto()
    RETIRED_KEY = auto()
    CUT_SHORT = auto()
    OTHER_HEAD = auto()


_SENTENCES = {
    Damage.ALTERED: _("Event %(sequence)s was altered."),
    Damage.REMOVED: _("Event %(sequence)s was removed."),
    Damage.INSERTED: _("Event %(sequence)s was inserted, or its seal was removed."),
    Damage.TASK_DISAGREES: _("The task of event %(sequence)s disagrees with that event."),
    Damage.TASK_WITHOUT_EVENT: _("Task %(task)s is completed, but no event says so."),
    Damage.END_WITHOUT_EVENT: _("The instance has ended, but no event says so."),
    Damage.WRITTEN_WITHOUT_KEY: _(
        "Event %(sequence)s was inserted, or was written by a process without AUDIT_KEYS."
    ),
    Damage.RELEASE_ALTERED: _("The release of event %(sequence)s was altered or removed."),
    Damage.RELEASE_WITHOUT_EVENT: _("The design has a release that no event published."),
    Damage.DESIGN_DISAGREES: _("The active release is not the one that the last event left."),
    Damage.REMOVED_WITH_SEAL: _("The seal of event %(sequence)s was removed."),
    Damage.PURGED_WITH_DAMAGE: _("The history did not verify when it was purged."),
    Damage.SEAL_ALTERED: _("Seal %(position)s was altered, or was made without the key."),
    Damage.SEALS_MISSING: _("Seals are missing just before seal %(position)s."),
    Damage.SEAL_OUT_OF_PLACE: _("Seal %(position)s does not follow from the seal before it."),
    Damage.UNKNOWN_KEY: _("Seals from %(position)s on have a key that is not in AUDIT_KEYS."),
    Damage.RETIRED_KEY: _("Seal %(position)s was made with a key that had long been replaced."),
    Damage.CUT_SHORT: _("The chain was cut short: it no longer reaches seal %(position)s."),
    Damage.OTHER_HEAD: _(
        "Seal %(position)s is not the head that was given. The chain was cut short or rewritten."
    ),
}
# A seal that shows one of these stays in the chain, and goes on showing it after a purge.
DAMAGE_TO_SEALS = (Damage.SEAL_ALTERED, Damage.UNKNOWN_KEY, Damage.REMOVED_WITH_SEAL)


class Problem(NamedTuple):
    damage: Damage
    instance: UUID | None = None
    sequence: int | None = None
    task: UUID | None = None
    position: int | None = None
    design: UUID | None = None

    def __str__(self) -> str:
        return _SENTENCES[self.damage] % self._asdict()


@dataclass
class Totals:
    """The counts of a verification so far."""

    head: Head
    sealed: int = 0  # Events, including those that were purged since.
    forgotten: int = 0  # Changes that `forget` made to events.
    purged: int = 0  # Instances.
    unsealed: int = 0
    unsealed_since: datetime | None = None
