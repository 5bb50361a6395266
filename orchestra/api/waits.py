from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra import engine
from orchestra.api.base import Action, Route
from orchestra.api.fields import WithVariables, text
from orchestra.api.instances import TokenOut
from orchestra.models import Message, Token


class SignalIn(WithVariables):
    outcome = text(allow_null=True)


class SendIn(WithVariables):
    name = text(required=True, allow_blank=False)
    key, ttl, tenant = text(255), text(), text()


class MessageOut(serializers.ModelSerializer):
    class Meta:
        model, ref_name = Message, "OrchestraMessage"
        fields = ["id", "name", "key", "status", "expires_at"]


class Signal(Action):
    """Answer a wait."""

    model, serializer_class = Token, TokenOut
    needs, takes, verb = {"POST": "signal_token"}, SignalIn, engine.signal


class Send(Route):
    """Send a message."""

    model, serializer_class = Message, MessageOut
    needs, takes, creates = {"POST": "send_message"}, SendIn, True

    def post(self, request: Request) -> Response:
        return self.answer(engine.send(**self.creation()))
