"""Rows that are read from the database that they are written to."""

from typing import Any, ClassVar, Self, TypeVar

from django.db import models, router
from django.db.models.fields.related_descriptors import ForwardManyToOneDescriptor

Row = TypeVar("Row", bound=models.Model)


class EngineQuerySet(models.QuerySet[Row]):
    """Reads from the write database, unless `using()` names another.

    A replica may lag, and a decision taken on its rows would be wrong.
    """

    _db: str | None
    _hints: dict[str, Any]

    @property
    def db(self) -> str:
        return self._db or router.db_for_write(self.model, **self._hints)


class EngineModel(models.Model):
    # Managers are typed as querysets, whose methods only the plugin of django-stubs would find.
    objects: ClassVar[EngineQuerySet[Self]] = EngineQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        abstract = True
        base_manager_name = "objects"  # For foreign keys and deferred fields.


class _FromTheWriteDatabase(ForwardManyToOneDescriptor):  # type: ignore[type-arg]
    def get_queryset(self, **hints: Any) -> models.QuerySet[Any]:
        return super().get_queryset(**hints).using(router.db_for_write(self.field.model, **hints))


class UserKey(models.ForeignKey):  # type: ignore[type-arg]
    """A foreign key that reads its user from the write database, since a replica may lag."""

    forward_related_accessor_class = _FromTheWriteDatabase

    def deconstruct(self) -> Any:
        # The column is a plain foreign key's, so migrations need not know of this class.
        name, _, arguments, options = super().deconstruct()
        return name, "django.db.models.ForeignKey", arguments, options
