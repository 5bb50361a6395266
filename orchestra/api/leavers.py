"""Handing all of a user's open tasks to another."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from orchestra.api.base import Route
from orchestra.api.fields import Reason, text
from orchestra.engine.verbs.leavers import hand_over_among
from orchestra.engine.verbs.tasks import may_reassign
from orchestra.reading.commits import NonAtomicMixin
from orchestra.reading.inbox import colleagues, rows


class HandOverIn(Reason):
    user = text(255, help_text="A login name or e-mail address. By default, the caller.")
    to = text(255, required=True, allow_blank=False, help_text="A login name or e-mail address.")
    dry_run = serializers.BooleanField(required=False, help_text="Report, and change nothing.")


class RefusedTaskOut(serializers.Serializer):
    id = serializers.UUIDField()
    why_not = serializers.CharField()


class HandOverOut(serializers.Serializer):
    handed = serializers.ListField(child=serializers.UUIDField())
    refused = RefusedTaskOut(many=True)


class HandOver(NonAtomicMixin, Route):
    """Give all of a user's open tasks to another. Each succeeds or not on its own."""

    serializer_class = HandOverOut
    takes = HandOverIn

    def post(self, request: Request) -> Response:
        given = self.body_arguments()
        user = self._leaver(given.pop("user", ""))
        to = colleagues.find(request, given.pop("to"))
        report = hand_over_among(rows.tasks_of(request), user, to, **given)
        refused = [{"id": task.pk, "why_not": why} for task, why in report.refused.items()]
        return self.answer({"handed": [task.pk for task in report.handed], "refused": refused})

    def _leaver(self, name: str) -> Any:
        """Return the user who is named, or else the caller. Only an operator finds one who left."""
        if not name:
            return self.request.user
        find = colleagues.find_even_if_gone if may_reassign(self.request.user) else colleagues.find
        return find(self.request, name)
