"""The operator's console. Rows are read-only here; every change is a verb."""

from django.contrib import admin

from orchestra import models
from orchestra.admin.batches import BatchAdmin
from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.incidents import IncidentAdmin
from orchestra.admin.instances import InstanceAdmin
from orchestra.admin.lanes import LaneAdmin
from orchestra.admin.messages import MessageAdmin
from orchestra.admin.notices import NoticeAdmin
from orchestra.admin.pauses import PauseAdmin
from orchestra.admin.resources import ResourceAdmin
from orchestra.admin.subjects import WorkflowAdminMixin
from orchestra.admin.tasks import TaskAdmin
from orchestra.admin.tokens import TokenAdmin
from orchestra.admin.versions import VersionAdmin
from orchestra.admin.workers import WorkerAdmin
from orchestra.models.batch import Batch
from orchestra.models.lane import Lane
from orchestra.models.notice import PendingNotice

__all__ = ["WorkflowAdminMixin", "register"]

_ADMINS = {
    Batch: BatchAdmin,
    models.Design: DesignAdmin,
    models.Incident: IncidentAdmin,
    models.Instance: InstanceAdmin,
    Lane: LaneAdmin,
    models.Message: MessageAdmin,
    models.Pause: PauseAdmin,
    PendingNotice: NoticeAdmin,
    models.Resource: ResourceAdmin,
    models.Task: TaskAdmin,
    models.Token: TokenAdmin,
    models.Worker: WorkerAdmin,
    models.WorkflowVersion: VersionAdmin,
}


def register(site: admin.AdminSite) -> None:
    """Put the console on an admin site. Django's default site has it already."""
    for model, model_admin in _ADMINS.items():
        if not site.is_registered(model):
            site.register(model, model_admin)


register(admin.site)
