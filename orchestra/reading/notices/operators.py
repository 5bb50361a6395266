"""Notices for the group `OPERATORS`. Each stands for `count` troubles that have one cause."""

from orchestra import conf
from orchestra.core.kernel.causes import ERROR_TYPE
from orchestra.models import Incident
from orchestra.reading.notices.base import Context, News, url_of
from orchestra.store import recipients
from orchestra.store.database import alias


class ForOperators(News):
    permission: str  # That which the admin asks of whoever reads the same.

    def audience(self) -> set[str]:
        if not conf.get("OPERATORS"):
            return set()
        return recipients.operators(self.instance.tenant, self.permission)


class Incidents(ForOperators):
    template = "incident"
    permission = "orchestra.view_incident"

    def context(self) -> Context:
        incident = Incident.objects.using(alias()).get(pk=self.details["incident"])
        url = url_of("admin:orchestra_incident_changelist")
        error_type = incident.fingerprint[:ERROR_TYPE]
        return {
            "instance": self.instance,
            "count": self.row.count,
            "node": self.instance._node_name(incident.node),
            "message": incident.message,
            "url": url and f"{url}?status__exact=open&fingerprint={error_type}",
        }


class Failures(ForOperators):
    template = "failed"
    permission = "orchestra.view_instance"

    def context(self) -> Context:
        return {
            "instance": self.instance,
            "count": self.row.count,
            "node": self.instance._node_name(at) if (at := self.event.data.get("at")) else "",
            "message": self.event.data.get("message", ""),
            "url": url_of("admin:orchestra_instance_change", self.instance.pk),
        }
