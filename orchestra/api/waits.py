from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import engine
from orchestra.api.base import Action, Route
from orchestra.api.fields import RescheduleIn, WithVariables, text
from orchestra.api.instances import TokenOut
from orchestra.models import Message, Token


class SignalIn(WithVariables):
    outcome = text(allow_null=True)


class SendIn(WithVariables):
    name = text(required=True, allow_blank=False)
    key = text(255)
    ttl = text()
    tenant = text()


class MessageOut(serializers.ModelSerializer):
    class Meta:
        model = Message
        ref_name = "OrchestraMessage"
        fields = ["id", "name", "key", "status", "expires_at"]


class Signal(Action):
    """Answer a wait."""

    model = Token
    serializer_class = TokenOut
    needs = {"POST": "signal_token"}
    takes = SignalIn
    verb = engine.signal


class RescheduleTimer(Action):
    """Move a timer."""

    model = Token
    serializer_class = TokenOut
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
        return self.answer(engine.send(**self.creation()))
