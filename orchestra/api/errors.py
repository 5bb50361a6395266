"""Every refusal as `{"detail": its cause}`, with `errors` by field where there are some."""

from typing import Any

from django.core import exceptions as django
from rest_framework import exceptions, serializers
from rest_framework.response import Response
from rest_framework.views import exception_handler

from orchestra.core.values import storable_text
from orchestra.engine.facts.revisions import worth_showing
from orchestra.exceptions import AlreadyRunning, Changed, Conflict, InvalidInput, NotFound

STATUSES = {InvalidInput: 400, django.PermissionDenied: 403, NotFound: 404, Conflict: 409}


class ChangeOut(serializers.Serializer):
    label = serializers.CharField()
    old = serializers.CharField(allow_null=True)
    value = serializers.CharField(allow_null=True)


class Refusal(serializers.Serializer):
    detail = serializers.CharField()
    errors = serializers.JSONField(required=False)
    instance = serializers.UUIDField(required=False, help_text="The one that holds a unique key.")
    changes = ChangeOut(many=True, required=False, help_text="Since the revision that was sent.")


def respond(error: Exception, context: Any) -> Response | None:
    """Turn an exception into its JSON response. This is every route's exception handler."""
    if isinstance(error, django.ValidationError):
        error = exceptions.ValidationError(serializers.as_serializer_error(error))
    elif isinstance(error, RecursionError):
        error = InvalidInput("The JSON is nested too deeply.")
    if isinstance(error, exceptions.ValidationError):
        causes = error.detail if isinstance(error.detail, dict) else {"body": error.detail}
        detail = " ".join(f"{name}: {_in_words(why)}" for name, why in causes.items())
        return Response({"detail": detail, "errors": causes}, 400)
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            # A client whose unique key is taken is told which instance has that key.
            more = {"instance": error.instance.pk} if isinstance(error, AlreadyRunning) else {}
            if isinstance(error, Changed):
                more["changes"] = ChangeOut(worth_showing(error.changes), many=True).data
            return Response({"detail": storable_text(str(error), 2_000), **more}, status)
    # DRF answers its own exceptions, and returns None for any other, which is then raised.
    return exception_handler(error, context)


def _in_words(why: Any) -> str:
    """Flatten the errors of a field, which may itself have fields or items."""
    if isinstance(why, dict):
        return " ".join(f"{name}: {_in_words(inner)}" for name, inner in why.items())
    return " ".join(map(_in_words, why)) if isinstance(why, list) else str(why)
