"""The badges that give a status. An instance's also tells of an open incident."""

from django.db.models import Exists, OuterRef
from django.utils.html import format_html
from django.utils.translation import gettext as _

from orchestra.models import Incident, Instance
from orchestra.tenancy import Rows


def annotated(instances: Rows) -> Rows:
    """Read with each instance what its badge needs."""
    incidents = Incident.objects.open().filter(instance=OuterRef("pk"))
    rows: Rows = instances.annotate(has_incident=Exists(incidents))
    return rows


def badge(instance: Instance) -> str:
    """Draw the badge of an instance that was read through `annotated`."""
    css = f"{instance.status} cleanup-{instance.cleanup_outcome}"
    text = instance.verdict
    if getattr(instance, "has_incident", False):
        css = "failed"
        is_running = instance.status == Instance.Status.RUNNING
        text = _("Incident") if is_running else _("%s, with an incident") % text
    return draw(css, text)


def draw(css: str, text: object) -> str:
    return format_html('<span class="orchestra-status {}">{}</span>', css, text)
