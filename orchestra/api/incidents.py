from rest_framework import serializers

from orchestra import engine
from orchestra.api.base import Action, Detail, Listing, Route
from orchestra.api.fields import WithVariables, text
from orchestra.models import Incident


class IncidentOut(serializers.ModelSerializer):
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


class Retry(IncidentRoute, Action):
    """Try what failed again."""

    needs = {"POST": "retry_incident"}
    takes = WithVariables
    verb = engine.retry


class Skip(IncidentRoute, Action):
    """Move past the node."""

    needs = {"POST": "skip_incident"}
    takes = WithVariables
    verb = engine.skip


class Drop(IncidentRoute, Action):
    """Cancel the incident's branch."""

    needs = {"POST": "cancel_branch_incident"}
    verb = engine.cancel_branch


class Fail(IncidentRoute, Action):
    """Fail the incident's instance."""

    needs = {"POST": "fail_incident"}
    verb = engine.fail
