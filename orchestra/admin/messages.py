from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from orchestra import engine, tenancy
from orchestra.admin import finding
from orchestra.admin.base import admin_url, row_url
from orchestra.admin.creating import CreationForm
from orchestra.admin.forms import CorrectionForm
from orchestra.admin.offers import Repair
from orchestra.admin.repairs import RepairAdmin
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import InvalidInput
from orchestra.models import Message
from orchestra.reading.narration import deliveries
from orchestra.reading.narration.summary import shown
from orchestra.words import name_of

REPAIRS = (
    Repair(
        "correct",
        "message",
        pgettext_lazy("button", "Correct"),
        _("This message is discarded, and one with what you write here is sent in its place."),
        CorrectionForm,
        replaces=True,
    ),
    Repair(
        "discard",
        "message",
        _("Discard"),
        _("It will not be delivered, and is no longer counted as a problem."),
        drastic=True,
    ),
)


def known_names(tenant: str = "") -> list[str]:
    """List the names of the messages that a tenant's workflows send or wait for."""
    nodes = (node for definition in catalogue.all(tenant) for node in definition.nodes.values())
    return sorted({str(node["message"]) for node in nodes if node.get("message")})


def ways_to_find(rows: QuerySet[Any], term: str) -> list[QuerySet[Any, Any]]:
    """Return querysets of the ids of the messages that match a term by name, key or id."""
    names = {term, *(name for name in known_names() if term.casefold() in name.casefold())}
    conditions = [Q(name=name) for name in names] + [Q(key=term)]
    if id := finding.as_id(term):
        conditions.append(Q(pk=id))
    ids = rows.order_by("-pk").values_list("pk", flat=True)
    return [ids.filter(condition) for condition in conditions]


class SendForm(CreationForm):
    name = forms.CharField(
        label=_("Name"), max_length=200, widget=forms.TextInput({"list": "orchestra-suggestions"})
    )
    key = forms.CharField(
        label=_("Key"),
        help_text=_("What the waiting token matches, such as an order's number."),
        max_length=255,
        required=False,
    )
    field_order = ["name", "key"]


def send(admin: RepairAdmin, request: HttpRequest) -> HttpResponse:
    """Show the form for sending a message, or on a valid post, send the message."""
    if not request.user.has_perm("orchestra.send_message"):
        raise PermissionDenied
    form = SendForm(request)
    if form.is_valid():
        try:
            message = engine.send(**form.arguments())
        except InvalidInput as error:
            form.add_error(None, str(error))
        else:
            return _sent(admin, request, message)
    return admin.page_response(
        request,
        "create",
        title=_("Send a message"),
        explanation=_("It goes to the token that has waited longest for it, or is kept for one."),
        form=form,
        suggestions=known_names(tenancy.sole_tenant(request) or ""),
        button=_("Send"),
    )


def _sent(admin: RepairAdmin, request: HttpRequest, message: Message) -> HttpResponse:
    """Say whether a new message was delivered or kept, and redirect."""
    message.refresh_from_db()
    if message.instance:
        admin.message_user(request, _("It was delivered to %s.") % message.instance, "success")
    elif obstacle := deliveries.obstacle(message):
        admin.message_user(request, obstacle, "warning")
    else:
        admin.message_user(request, _("It was sent, and is about to be delivered."), "success")
    if admin.has_view_permission(request):
        return HttpResponseRedirect(row_url(admin.admin_site, message))
    return HttpResponseRedirect(admin_url(admin.admin_site, "send"))


class ByState(admin.SimpleListFilter):
    """Filters by status. Discarded messages are stored as expired, but are listed apart."""

    title = _("status")
    parameter_name = "status__exact"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [*Message.Status.choices, ("discarded", _("Discarded"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() == "discarded":
            return queryset.filter(status=Message.Status.EXPIRED, discarded_by__isnull=False)
        return queryset.filter(status=self.value(), discarded_by=None) if self.value() else queryset


class MessageAdmin(RepairAdmin):
    repairs = REPAIRS
    list_display = ["name", "shown_key", "state", "receiver", "created_at", "error"]
    list_filter = [ByState, ("error", admin.EmptyFieldListFilter)]
    search_fields = ["pk"]
    search_help_text = _("A name, a key, an id, or what it was delivered to.")
    deferred_fields = ["variables", "instance__variables"]

    def get_urls(self) -> list[URLPattern]:
        return [self.own_page("send/", send, "send"), *super().get_urls()]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        fields = ["name", "shown_key", "state", "created_at", "sender", "reason"]
        if obj and obj.discarded_by is not None:
            return [*fields, "discarded_by", "discard_reason"]
        if obj and obj.instance_id:
            return [*fields, "receiver"]
        if obj and obj.status == Message.Status.KEPT and not obj.error:
            fields.append("obstacle")
        return [*fields, "expires_at", "error"] if obj and obj.error else [*fields, "expires_at"]

    def ways_to_find(self, rows: QuerySet[Any], term: str) -> list[QuerySet[Any, Any]]:
        return ways_to_find(rows, term)

    @admin.display(description=_("sent by"))
    def sender(self, row: Any) -> str:
        # Django would link to the user's page, which an operator may not be allowed to open.
        return name_of(row.sent_by) if row.sent_by else self.get_empty_value_display()

    @admin.display(description=_("key"))
    def shown_key(self, message: Message) -> str:
        """Show the key that a waiting token must match, or a mask if the key is secret."""
        return message._shown_key

    @admin.display(description=_("status"))
    def state(self, message: Message) -> str:
        return message.get_status_display() if message.discarded_by is None else str(_("Discarded"))

    @admin.display(description=_("why it is kept"))
    def obstacle(self, message: Message) -> str:
        return deliveries.obstacle(message) or str(_("It is about to be delivered."))

    @admin.display(description=_("delivered to"))
    def receiver(self, message: Message) -> str | None:
        """Name the instance that received the message, and that instance's subject."""
        return self.about(message)

    def page(self, request: HttpRequest, row: Message) -> dict[str, Any]:
        return {"title": str(row), "variables": shown(row.variables)}
