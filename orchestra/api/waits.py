from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import engine, tenancy
from orchestra.api.base import Action, Route
from orchestra.api.conventions import RowOut
from orchestra.api.fields import RescheduleIn, WithVariables, text
from orchestra.api.instances import TokenOut
from orchestra.models import Instance, Message, Token
from orchestra.store.database import alias


class SignalIn(WithVariables):
    outcome = text(allow_null=True)


class SendIn(WithVariables):
    name = text(required=True, allow_blank=False)
    key = text(255)
    ttl = text()
    tenant = text()
    to = serializers.UUIDField(required=False, help_text="An instance whose family waits for it.")


class MessageOut(RowOut):
    class Meta:
        model = Message
        ref_name = "OrchestraMessage"
        fields = ["id", "name", "key", "status", "expires_at"]


class TokenAction(Action):
    model = Token
    serializer_class = TokenOut


class Signal(TokenAction):
    """Answer a wait."""

    needs = {"POST": "signal_token"}
    takes = SignalIn
    verb = engine.signal


class Fire(TokenAction):
    """Fire a timer now, or end the wait of a step that is to run again later.

    An inline step runs in this request. A background step runs as soon as a worker is free and its
    limit or a pause allows.
    """

    needs = {"POST": "fire_token"}
    verb = engine.fire


class RescheduleTimer(TokenAction):
    """Move a timer."""

    needs = {"POST": "reschedule_token"}
    takes = RescheduleIn
    verb = engine.reschedule


class Send(Route):
    """Send a message."""

    model = Message
    serializer_class = MessageOut
    needs = {"POST": "send_message"}
    takes = SendIn
    creates = True

    def post(self, request: Request) -> Response:
        given = self.creation_arguments()
        if "to" in given:
            # The verb takes the tenant from the instance `to`, so the caller must be able to see
            # it.
            instances = tenancy.confine(Instance.objects.using(alias()), request)
            get_object_or_404(instances.only("pk"), pk=given["to"])
        return self.answer(engine.send(**given))
