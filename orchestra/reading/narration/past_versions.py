"""Which version an event's node belongs to, in an instance that has since been migrated."""

from functools import cache
from uuid import UUID

from orchestra.models import Event, Instance
from orchestra.store.database import alias


class PastVersions:
    """Reads each instance's migrations at most once, for one page."""

    def __init__(self) -> None:
        self._migrations_of = cache(_migrations_of)

    def of(self, instance: Instance, event: Event) -> str:
        """Return the hash of the version in which to look up an event's node.

        A boundary with no `id=` is numbered by its position, as in "review:after:1", and that id
        can mean another boundary after a migration. So it is looked up in the version that the
        instance had at the time of the event. Any other id is looked up in the instance's present
        version.
        """
        for migration in self._migrations_of(instance.pk) if ":" in event.node else ():
            if migration.sequence > event.sequence:
                # Releases before 1.2 did not record the version that an instance left.
                return str(migration.data.get("former", instance.version_id))
        return instance.version_id


def _migrations_of(instance_id: UUID) -> list[Event]:
    return list(Event.objects.using(alias()).filter(instance=instance_id, kind=Event.Kind.MIGRATED))
