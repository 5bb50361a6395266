"""Comparing the history of designs with its seals.

A design's event is sealed in the transaction that writes it, or else as the chain begins. So once
the chain has begun, an event with no seal was inserted.
"""

from collections.abc import Iterator

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, UUIDField

from orchestra.models import Design, Release
from orchestra.models.design import DesignEvent
from orchestra.models.seal import Seal
from orchestra.store.database import chunks
from orchestra.store.seals import chain, releases
from orchestra.store.seals.chain import SealRow
from orchestra.store.seals.findings import Damage, Problem, Totals
from orchestra.store.seals.keys import Keys

KINDS = (Seal.Kind.DESIGN, Seal.Kind.DESIGN_FORGET)


def in_seals(using: str, keys: Keys, genuine: list[SealRow]) -> Iterator[Problem]:
    """Compare some genuine seals with the events and releases that they cover."""
    for seals in chunks(genuine, chain.MAX_RANGES):
        covered = Q()
        for seal in seals:
            covered |= Q(design=seal.instance_id, sequence=seal.sequence)
        damages = dict.fromkeys(seals, Damage.REMOVED)
        for entry in releases.load(DesignEvent.objects.using(using).filter(covered)):
            for seal in seals:
                if (seal.instance_id, seal.sequence) != (entry.design_id, entry.sequence):
                    continue
                key = keys.by_id[seal.key_id]
                if not entry.event_matches(key, seal.digests):
                    damages[seal] = Damage.ALTERED
                elif not entry.release_matches(key, seal.digests):
                    damages[seal] = Damage.RELEASE_ALTERED
                else:
                    del damages[seal]
        for seal, damage in damages.items():
            if not _is_replaced(using, keys, seal):
                yield Problem(damage, sequence=seal.sequence, design=seal.instance_id)


def _is_replaced(using: str, keys: Keys, seal: SealRow) -> bool:
    """Say whether `forget` has sealed the same event again since."""
    later = Seal.objects.using(using).filter(
        kind=Seal.Kind.DESIGN_FORGET,
        instance_id=seal.instance_id,
        sequence=seal.sequence,
        position__gt=seal.position,
    )
    return any(one.maker_among(keys) for one in chain.rows_of(later))


def without_seals(designs: QuerySet[Design], totals: Totals) -> Iterator[Problem]:
    """Check those rows of some designs that no seal leads to."""
    using = designs.db
    seal = Seal.objects.filter(instance_id=OuterRef("design"), sequence=OuterRef("sequence"))
    unsealed = DesignEvent.objects.using(using).filter(~Exists(seal), design__in=designs)
    for design, sequence, at in unsealed.values_list("design", "sequence", "at"):
        if totals.head.position:
            yield Problem(Damage.WRITTEN_WITHOUT_KEY, sequence=sequence, design=design)
        else:
            totals.unsealed += 1
            totals.unsealed_since = min(at, totals.unsealed_since or at)
    published = DesignEvent.objects.filter(release=OuterRef("pk"), kind=DesignEvent.Kind.PUBLISHED)
    strays = Release.objects.using(using).filter(~Exists(published), design__in=designs)
    for design in strays.values_list("design", flat=True):
        yield Problem(Damage.RELEASE_WITHOUT_EVENT, design=design)
    last = DesignEvent.objects.filter(design=OuterRef("pk")).order_by("-sequence")
    last_release = Subquery(last.values("release")[:1], output_field=UUIDField())
    last_kind = Subquery(last.values("kind")[:1])
    rows = designs.values_list("pk", "release", "retired", last_release, last_kind)
    for design, active, is_retired, release, kind in rows:
        if active != release or is_retired != (kind == DesignEvent.Kind.RETIRED):
            yield Problem(Damage.DESIGN_DISAGREES, design=design)
