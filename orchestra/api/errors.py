"""Every refusal as `{"detail": its cause}`, with `errors` by field where there are some."""

from typing import Any

from django.conf import settings
from django.core import exceptions as django
from rest_framework import exceptions, serializers
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.views import exception_handler

from orchestra.api.conventions import STOCK_SETTINGS
from orchestra.core.values import storable_text
from orchestra.engine.facts.revisions import worth_showing
from orchestra.exceptions import AlreadyRunning, Changed, Conflict, InvalidInput, NotFound

STATUSES = {InvalidInput: 400, django.PermissionDenied: 403, NotFound: 404, Conflict: 409}
# Django would answer these with a page of HTML. Each has the setting that is its limit.
_TOO_LARGE: dict[type, str] = {
    django.RequestDataTooBig: "DATA_UPLOAD_MAX_MEMORY_SIZE",
    django.TooManyFieldsSent: "DATA_UPLOAD_MAX_NUMBER_FIELDS",
    django.TooManyFilesSent: "DATA_UPLOAD_MAX_NUMBER_FILES",
}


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
    elif name := _TOO_LARGE.get(type(error)):
        limit = getattr(settings, name)
        error = InvalidInput(f"The request is too large: the site's {name} is {limit}.")
    if isinstance(error, exceptions.ValidationError):
        causes = _in_our_shape(error.detail)
        causes = causes if isinstance(causes, dict) else {"body": causes}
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


def _in_our_shape(why: Any) -> Any:
    """Undo what the site's DRF settings do to errors: rename one key, and put items in a list."""
    if isinstance(why, list) and any(isinstance(inner, dict) for inner in why):
        why = {index: inner for index, inner in enumerate(why) if inner}
    if not isinstance(why, dict):
        return why
    renamed = {api_settings.NON_FIELD_ERRORS_KEY: STOCK_SETTINGS.NON_FIELD_ERRORS_KEY}
    return {renamed.get(name, name): _in_our_shape(inner) for name, inner in why.items()}


def _in_words(why: Any) -> str:
    """Flatten the errors of a field, which may itself have fields or items."""
    if isinstance(why, dict):
        return " ".join(f"{name}: {_in_words(inner)}" for name, inner in why.items())
    return " ".join(map(_in_words, why)) if isinstance(why, list) else str(why)
