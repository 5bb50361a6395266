"""Code that a process lacks: when to stop for it, and which `deployment` incidents to retry."""

from collections.abc import Iterator

from django.db.models import QuerySet

from orchestra.core.graph import functions
from orchestra.core.graph.document import begin_of
from orchestra.core.graph.fields import Function
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import CallSpec, EndSpec, RaceSpec
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.vocabulary import IncidentKind, Role, Wait
from orchestra.definition.bindings import binding, has_other_code
from orchestra.definition.catalogue import catalogue
from orchestra.models import Incident, Token
from orchestra.store import versions


def refuse_outdated(using: str, graph: Graph, call: Call) -> None:
    """Raise a `deployment` fault if a rolling deploy has newer code for this call.

    That keeps an old process from running its own function for an instance of the new version.
    """
    has_changed = has_other_code(graph, call.token.node, call.role)
    if has_changed and versions.is_rolling_out(using, graph.name, graph.version):
        message = "No process with the code of this instance's version has taken the turn."
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=message)


def fixed_by_deploy(incidents: QuerySet[Incident]) -> Iterator[Incident]:
    """Yield the open `deployment` incidents whose missing code this process now has."""
    found = incidents.filter(status=Incident.Status.OPEN, kind=Incident.Kind.DEPLOYMENT)
    for incident in found.select_related("token", "instance").defer("instance__variables"):
        token = incident.token
        if token._notes.stage_retried_after_deploy == token.waits_for:
            continue  # It has had its one retry.
        if token._notes.difference:
            continue  # Its function is here, and does not fit its record.
        version = token._notes.version or incident.instance.version_id
        graph = versions.load_if_readable(incidents.db, version)
        # A newer release stored the version, so this process still cannot run it.
        if graph is None:
            continue
        bound = (binding(graph, node, role) for node, role in _needed_functions(graph, token))
        if _has_workflows(graph, token, incident.instance.tenant) and None not in bound:
            yield incident


def _has_workflows(graph: Graph, token: Token, tenant: str) -> bool:
    """Say whether the workflow that a token would call, or continue as, is defined and sound."""
    node = graph.nodes[token.node]
    if isinstance(node, CallSpec) and token.waits_for == Wait.START:
        name = node.workflow
    elif isinstance(node, EndSpec) and node.continue_as_new:
        name = graph.name
    else:
        return True
    definition = catalogue.current(name, tenant)
    return definition is not None and not definition.problems


def _needed_functions(graph: Graph, token: Token) -> list[tuple[str, str]]:
    """List the functions that the token needs at the stage at which it stopped."""
    node = graph.nodes[token.node]
    if token._notes.compensates is not None:
        return [(node.id, "compensate")]
    if token.waits_for == Wait.WORKER:
        return [(node.id, "run")]
    if (token.waits_for == Wait.ROUTE and token.role != Role.ITEM) or isinstance(node, RaceSpec):
        conditions = (flow.when for flow in graph.outgoing[node.id])
        own = [(node.id, when.role) for when in conditions if isinstance(when, Function)]
    else:
        own = functions.needed_by(node.model_dump(mode="json"))
    if token.waits_for == Wait.ARMING:
        boundaries = graph.boundaries[begin_of(node.scope) if node.traits.is_beginning else node.id]
        own = [need for b in boundaries for need in functions.needed_by(b.model_dump(mode="json"))]
    return [(id, role) for id, role in own if role not in ("compensate", "form")]
