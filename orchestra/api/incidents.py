from rest_framework import serializers

from orchestra import engine
from orchestra.api.base import Action, Detail, Listing, Route
from orchestra.api.fields import WithVariables, text
from orchestra.models import Incident


class IncidentOut(serializers.ModelSerializer):
    class Meta:
        model, ref_name = Incident, "OrchestraIncident"
        fields = ["id", "instance", "node", "kind", "message", "status", "resolution", "created_at"]


class IncidentFilter(serializers.Serializer):
    workflow, node = text(source="instance__workflow"), text()
    instance = serializers.UUIDField(required=False)
    status = serializers.ChoiceField(Incident.Status.values, required=False)


class IncidentRoute(Route):
    model, serializer_class, needs = Incident, IncidentOut, {"GET": "view_incident"}


class Incidents(IncidentRoute, Listing):
    """List incidents."""

    filters = IncidentFilter


class OneIncident(IncidentRoute, Detail):
    """Read an incident."""


class Retry(IncidentRoute, Action):
    """Try what failed again."""

    needs, takes, verb = {"POST": "retry_incident"}, WithVariables, engine.retry


class Skip(IncidentRoute, Action):
    """Move past the node."""

    needs, takes, verb = {"POST": "skip_incident"}, WithVariables, engine.skip


class Drop(IncidentRoute, Action):
    """Cancel the incident's branch."""

    needs, verb = {"POST": "cancel_branch_incident"}, engine.cancel_branch


class Fail(IncidentRoute, Action):
    """Fail the incident's instance."""

    needs, verb = {"POST": "fail_incident"}, engine.fail
