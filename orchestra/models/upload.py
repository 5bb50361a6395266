from django.db import models

from orchestra.models.base import EngineModel


class Upload(EngineModel):
    """A file that the engine has put in the default storage, and may therefore serve and delete."""

    # The family that it belongs to. Once that is purged it is null, until the file is deleted.
    # If the purge was to leave files, it is `uploads.LEFT_IN_STORAGE` instead.
    root_id = models.UUIDField(null=True, db_index=True)
    name = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
