from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from orchestra.admin import finding, telling, token_values
from orchestra.admin.filters import Backlog, ByWorkflow, Failing, Overdue
from orchestra.admin.forms import MoveForm, PayloadForm, RescheduleForm, SignalForm
from orchestra.admin.offers import Repair
from orchestra.admin.repairs import RepairAdmin
from orchestra.core.kernel.vocabulary import LIVE_TOKEN, Role
from orchestra.core.values.masking import MASK
from orchestra.models import Event, Token
from orchestra.reading.narration import calls, jobs, waiting
from orchestra.store.database import alias
from orchestra.words import ahead, quoted

REPAIRS = (
    Repair(
        "signal",
        "token",
        pgettext_lazy("button", "Signal"),
        _("The wait is answered, and the instance goes on."),
        SignalForm,
    ),
    Repair(
        "send",
        "token",
        _("Send its message"),
        _("This token gets the message that it waits for, and no other token does."),
        PayloadForm,
        permission="send_message",
    ),
    Repair(
        "fire",
        "token",
        _("Fire now"),
        _(
            "A timer fires now, as if its time had come. A step that waits to run again runs now, "
            "or in the background as soon as a worker is free and its limit or a pause allows."
        ),
        foresees=telling.before_fire,
    ),
    Repair(
        "reschedule",
        "token",
        _("Change the time"),
        _("The timer fires at the new time. If it repeats, it goes on from there."),
        RescheduleForm,
    ),
    Repair(
        "move",
        "token",
        _("Move"),
        _("The token is withdrawn, with its task and timers, and another starts at the node."),
        MoveForm,
        applies=lambda token: not (token._notes.detached or token._notes.compensates),
    ),
)


def name_of(token: Token) -> str:
    """Name a token by its node, adding its item's or call's number, "reminder" or "escalation"."""
    name = capfirst(token.instance._node_name(token.node))
    duties = {"remind": _("%s: reminder"), "escalate": _("%s: escalation")}
    if token._notes.duty in duties:
        return duties[str(token._notes.duty)] % name
    if number := token._notes.call_number:
        parts = {"name": capfirst(calls.name_of(token)), "number": number}
        return _("%(name)s, call %(number)d") % parts
    if token.role == Role.CALL:
        return _("%s: an entry of its record") % name
    if token.position is not None:
        return _("%(name)s, item %(number)d") % {"name": name, "number": token.position + 1}
    return str(name)


def awaited_by(token: Token, *, in_a_sentence: bool = False, with_key: bool = False) -> str | None:
    """Return what a live token waits for, with a job's progress or rules in small print."""
    if token.status not in LIVE_TOKEN:
        return None
    has_stopped = token.status == Token.Status.ERROR
    what = str(_("An operator") if has_stopped else token.get_waits_for_display())
    detail = "" if has_stopped else jobs.progress(token) or ", ".join(jobs.rules(token))
    if token.waits_for == "message" and not has_stopped:
        detail = quoted(token._notes.message_name)
        if with_key and (key := token._notes.message_key):
            shown = key if waiting.may_show_key(token.instance, token) else MASK
            detail = _("%(name)s, with the key %(key)s") % {"name": detail, "key": shown}
    # No worker or limit holds up a job that is not yet due.
    if token.status == Token.Status.READY and token.due_at and token.due_at > timezone.now():
        what = str(_("Its time to run"))
        detail = ahead(token.due_at)
    if in_a_sentence:
        what = what[:1].lower() + what[1:]
    return format_html("{}<small>{}</small>", what, capfirst(detail)) if detail else what


class TokenAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["place", "about", "status", "awaited", "due_at", "attempts"]
    list_filter = ["status", Overdue, Failing, ByWorkflow, Backlog]
    search_fields = ["pk"]
    search_help_text = finding.HELP
    fields = ["about", "place", "status", "awaited", "due_at", "attempts", "queue"]

    def page(self, request: HttpRequest, row: Token) -> dict[str, Any]:
        self.prepare([row])
        vars(row)["shows_key"] = request.user.has_perm("orchestra.view_instance")
        return token_values.panel(request, row)

    def prepare(self, rows: list[Any]) -> None:
        """Also set `last_failure` on each step that is waiting for another attempt."""
        super().prepare(rows)
        failing = [token for token in rows if token.status == "ready"]
        failures = Event.objects.using(alias()).filter(
            instance__in={token.instance_id for token in failing},
            kind__in=[Event.Kind.STEP_FAILED, Event.Kind.STEP_POSTPONED],
        )
        newest = failures.values_list("instance", "node", "kind", "data").order_by("-sequence")[
            :1_000
        ]
        # Oldest first, so that each node's newest failure overwrites the others.
        last = {(instance, node): (kind, data) for instance, node, kind, data in reversed(newest)}
        for token in failing:
            kind, data = last.get((token.instance_id, token.node), ("", {}))
            if kind == Event.Kind.STEP_POSTPONED:
                if token.due_at > timezone.now():
                    token.last_failure = str(_("It asked to retry later."))
            elif token.attempts:
                token.last_failure = data.get("message")

    @admin.display(description=_("node"))
    def place(self, token: Token) -> str:
        return name_of(token)

    @admin.display(description=_("waits for"))
    def awaited(self, token: Token) -> str:
        """Show what a token waits for, with the last error of a step that will be retried."""
        if failure := getattr(token, "last_failure", None):
            return format_html(
                "{}<small>{}</small>", _("Another attempt"), Truncator(failure).chars(100)
            )
        with_key = getattr(token, "shows_key", False)
        return awaited_by(token, with_key=with_key) or self.get_empty_value_display()
