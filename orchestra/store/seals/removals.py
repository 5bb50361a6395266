"""Sealing what `forget` and a purge change on purpose.

Each first checks what it is about to change, so that neither can hide earlier tampering.
"""

from uuid import UUID

from orchestra.models import Instance
from orchestra.models.seal import DIGEST_LENGTH, Seal
from orchestra.store.database import chunks
from orchestra.store.seals.chain import Addition, Chain, rows_of
from orchestra.store.seals.entries import Entry
from orchestra.store.seals.findings import DAMAGE_TO_SEALS
from orchestra.store.seals.releases import DesignEntry
from orchestra.store.seals.verification import Verification

MATCHES_NOTHING = "0" * DIGEST_LENGTH


def seal_forgetting(chain: Chain, before: Entry, after: Entry) -> None:
    """Seal an entry as `forget` is about to write it. `after` must be made from `before` alone.

    A part that did not match its seal gets a digest that nothing matches, and so stays altered.
    """
    chain.seal_up_to({before.instance_id: before.sequence})
    seals = Seal.objects.using(chain.using).filter(
        instance_id=before.instance_id, sequence=before.sequence
    )
    if not (rows := rows_of(seals.order_by("-position")[:1])):
        return  # Events of its kind get no seal, or it was inserted.
    seal, digests = rows[0], after.digests(chain.keys.newest)
    key = seal.maker_among(chain.keys)
    if not (key and before.event_matches(key, seal.digests)):
        digests = digests._replace(event_digest=MATCHES_NOTHING)
    if not (key and before.task_matches(key, seal.digests)):
        digests = digests._replace(task_digest=MATCHES_NOTHING)
    chain.append([Addition(Seal.Kind.FORGET.value, seal.instance_id, seal.sequence, 0, digests)])


def seal_forgetting_in_a_design(chain: Chain, before: DesignEntry, after: DesignEntry) -> None:
    """Do as `seal_forgetting` does, for a design's event and its release."""
    seals = Seal.objects.using(chain.using).filter(
        instance_id=before.design_id, sequence=before.sequence
    )
    if not (rows := rows_of(seals.order_by("-position")[:1])):
        return  # It was inserted.
    seal, digests = rows[0], after.digests(chain.keys.newest)
    key = seal.maker_among(chain.keys)
    if not (key and before.event_matches(key, seal.digests)):
        digests = digests._replace(event_digest=MATCHES_NOTHING)
    if not (key and before.release_matches(key, seal.digests)):
        digests = digests._replace(task_digest=MATCHES_NOTHING)
    kind = Seal.Kind.DESIGN_FORGET.value
    chain.append([Addition(kind, seal.instance_id, seal.sequence, 0, digests)])


def seal_purge(chain: Chain, roots: list[UUID]) -> None:
    """Seal the rest of some locked families' history, and then that each member is purged."""
    members = Instance.objects.using(chain.using).filter(root__in=roots)
    for some in chunks(members.values_list("pk", "sequence")):
        sequences = dict(some)
        chain.seal_up_to(sequences)
        problems = Verification(chain.using).of_instances(list(sequences))
        damaged = {one.instance for one in problems if one.damage not in DAMAGE_TO_SEALS}
        chain.append(
            Addition((Seal.Kind.DAMAGED_PURGE if id in damaged else Seal.Kind.PURGE).value, id)
            for id in sequences
        )
