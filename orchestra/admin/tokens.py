from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from orchestra import engine
from orchestra.admin.filters import Overdue
from orchestra.admin.forms import MoveForm, SignalForm
from orchestra.admin.repairs import Repair, RepairAdmin
from orchestra.kernel.vocabulary import LIVE_TOKEN
from orchestra.models import Token

REPAIRS = (
    Repair(
        "signal",
        _("Signal"),
        _("The wait is answered, and the instance goes on."),
        engine.signal,
        lambda token: (token.status, token.waits_for) == ("parked", "signal"),
        SignalForm,
    ),
    Repair(
        "fire",
        _("Fire now"),
        _("The timer fires now, as if its time had come."),
        engine.fire,
        lambda token: (token.status, token.waits_for) == ("parked", "timer"),
    ),
    Repair(
        "move",
        _("Move"),
        _("The token is withdrawn, with its task and timers, and another starts at the node."),
        engine.move,
        lambda token: token.status in LIVE_TOKEN and token.role in ("branch", "contender"),
        MoveForm,
    ),
)


@admin.register(Token)
class TokenAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["node", "instance", "status", "awaited", "due_at", "attempts"]
    list_filter = ["status", Overdue]
    list_select_related = ["instance"]
    search_fields = ["pk", "instance"]
    fields = ["instance", "node", "status", "awaited", "due_at", "attempts", "queue"]

    @admin.display(description=_("waits for"))
    def awaited(self, token: Token) -> str | None:
        if token.status == Token.Status.ERROR:
            return str(_("An operator"))
        return token.get_waits_for_display() if token.status in LIVE_TOKEN else None
