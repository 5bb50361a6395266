from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra.models.base import EngineModel
from orchestra.models.fields import ExactField, digest, loose_user_field


def pause_id(*, queue: str = "", workflow: str = "") -> str:
    """Return the primary key of the pause of one queue, or of one workflow."""
    return digest("queue", queue) if queue else digest("workflow", workflow)


class Pause(EngineModel):
    """A queue or a workflow whose jobs no worker may lease. The row is deleted on unpausing."""

    id = models.CharField(max_length=32, primary_key=True)  # See `pause_id`.
    # One of these two is blank.
    queue = ExactField(_("queue"), max_length=200, blank=True)
    workflow = ExactField(_("workflow"), max_length=200, blank=True)
    starts = models.BooleanField(_("refuses new instances"), default=False)
    created_at = models.DateTimeField(_("paused since"))
    created_by = loose_user_field(models.SET_NULL, null=True, verbose_name=_("paused by"))
    reason = models.TextField(_("reason"), blank=True)

    class Meta:
        verbose_name = _("pause")
        verbose_name_plural = _("pauses")
        default_permissions = ("add", "delete", "view")

    def __str__(self) -> str:
        if self.queue:
            return gettext("The queue “%(name)s”") % {"name": self.queue}
        return gettext("The workflow “%(name)s”") % {"name": self.workflow}

    @property
    def _kind(self) -> str:
        """The name of the verbs' argument that stands for what is paused."""
        return "queue" if self.queue else "workflow"

    @property
    def _name(self) -> str:
        return self.queue or self.workflow
