from typing import Any

from rest_framework import exceptions, serializers

from orchestra import engine
from orchestra.api.base import Action, Detail, Listing, Route
from orchestra.api.conventions import RowOut
from orchestra.api.fields import AnyValue, WithVariables, text
from orchestra.engine.verbs.repairs import EDIT_VARIABLES, outcomes_past
from orchestra.models import Incident
from orchestra.store import versions
from orchestra.store.database import alias


class IncidentOut(RowOut):
    class Meta:
        model = Incident
        ref_name = "OrchestraIncident"
        fields = ["id", "instance", "node", "kind", "message", "status", "resolution", "created_at"]


class IncidentFilter(serializers.Serializer):
    workflow = text(source="instance__workflow")
    node = text()
    instance = serializers.UUIDField(required=False)
    status = serializers.ChoiceField(Incident.Status.values, required=False)


class IncidentRoute(Route):
    model = Incident
    serializer_class = IncidentOut
    needs = {"GET": "view_incident"}


class Incidents(IncidentRoute, Listing):
    """List incidents."""

    filters = IncidentFilter


class OneIncident(IncidentRoute, Detail):
    """Read an incident."""


class RetryIn(WithVariables):
    from_call = serializers.IntegerField(required=False, min_value=1)


class SkipIn(WithVariables):
    result = AnyValue(required=False, allow_null=True)


class RepairWithVariables(IncidentRoute, Action):
    def body_arguments(self) -> dict[str, Any]:
        """Return the verb's arguments. Refuse a caller who edits variables without permission."""
        given = super().body_arguments()
        may_edit = self.request.user.has_perm(f"orchestra.{EDIT_VARIABLES}")
        if not may_edit and ("result" in given or self.is_an_edit(given.get("variables", {}))):
            message = (
                f"Setting variables or a result needs the permission orchestra.{EDIT_VARIABLES}."
            )
            raise exceptions.PermissionDenied(message)
        return given

    def is_an_edit(self, variables: dict[str, Any]) -> bool:
        """Say whether setting these variables needs the permission to edit variables."""
        return bool(variables)


class Retry(RepairWithVariables):
    """Try what failed again."""

    needs = {"POST": "retry_incident"}
    takes = RetryIn
    verb = engine.retry


class Skip(RepairWithVariables):
    """Move past the node."""

    needs = {"POST": "skip_incident"}
    takes = SkipIn
    verb = engine.skip

    def is_an_edit(self, variables: dict[str, Any]) -> bool:
        """Say whether `variables` sets anything other than one of the node's outcomes.

        Choosing an outcome is a part of skipping, so it needs no permission to edit variables.
        """
        if variables.keys() != {"outcome"}:
            return bool(variables)
        incident = self.get_object()
        graph = versions.load_if_readable(alias(), incident.token._version_id)
        if graph is None:
            return True
        return variables["outcome"] not in list(outcomes_past(graph, incident.token))


class Drop(IncidentRoute, Action):
    """Cancel the incident's branch."""

    needs = {"POST": "cancel_branch_incident"}
    verb = engine.cancel_branch


class Fail(IncidentRoute, Action):
    """Fail the incident's instance."""

    needs = {"POST": "fail_incident"}
    verb = engine.fail
