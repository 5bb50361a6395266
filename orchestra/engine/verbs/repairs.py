"""What an operator can do to a row: the verb, and the rows to which it can be done."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Expression, Model, Q, Value
from django.utils import timezone

from orchestra.core.graph import outcomes
from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.vocabulary import (
    FINAL_TOKEN,
    LIVE_INSTANCE,
    LIVE_TASK,
    LIVE_TOKEN,
    STOPPABLE_INSTANCE,
    Role,
    Wait,
)
from orchestra.core.values.mistakes import show
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs import (
    bulk,
    incidents,
    instances,
    messages,
    resources,
    skipped_calls,
    tasks,
    tokens,
)
from orchestra.engine.verbs.versions import migrate
from orchestra.exceptions import InvalidInput
from orchestra.models import Incident, Instance, Message, Resource, Task, Token, WorkflowVersion
from orchestra.models.fields import digest
from orchestra.store.database import alias

# The permission without which no repair sets or removes a variable, apart from a skip's outcome.
EDIT_VARIABLES = "edit_variables_instance"


@dataclass(frozen=True)
class Action:
    """A repair that an operator can apply to the rows of `model` that match `possible`."""

    model: type[Model]
    verb: Callable[..., object]  # It takes an id, `by`, `reason`, and values that can be stored.
    possible: Q
    # After a conflict, a row that matches this counts as already handled, and any other as refused.
    # With None, every conflict counts as handled.
    already: Q | None = None
    # A token can move on or fire again under one id. These columns tell whether it has.
    stamped: tuple[str, ...] = ()
    # Runs once the verb has committed, and may raise `Recurred`.
    afterwards: Callable[[Any], None] | None = None


def stamp(values: Iterable[Any]) -> str:
    """Return a short digest of a row's `stamped` columns, to detect a change since it was shown."""
    texts = [str(value) for value in values]
    return digest(*texts)[:8] if texts else ""


def outcomes_past(graph: Graph | None, token: Token) -> Iterable[str]:
    """List the outcomes with which an operator may skip the node at which a token has stopped."""
    token = skipped_calls.token_to_skip(token)
    is_past = token.waits_for in (Wait.RESULT, Wait.ROUTE) or token._notes.compensates is not None
    if graph is None or is_past or token.role not in (Role.BRANCH, Role.CONTENDER, Role.CALL):
        return ()
    if not token._notes.has_a_node or token._notes.difference == "arguments":
        return ()
    tested = [flow.on for flow in graph.outgoing[token.node] if flow.on]
    node = graph.nodes[token.node]
    return (node.traits.is_answered and outcomes.declared(node)) or dict.fromkeys(tested)


def _edit_variables(id: Any, *, variables: Any, remove: list[str], **author: Any) -> None:
    if not (variables or remove):
        raise InvalidInput("No variable was changed.")
    if variables:
        instances.set_variables(id, variables, **author)
    if remove:
        _remove_variables(id, remove, **author)


def _remove_variables(id: Any, names: list[str], **author: Any) -> None:
    """Unset an instance's variables, and refuse a name that it lacks, which may be mistyped."""
    live = Instance.objects.using(alias()).live().filter(pk=id)
    for present in live.values_list("variables", flat=True):
        if missing := [name for name in names if name not in present]:
            raise InvalidInput(f"The instance has no variable {show(missing[0])} to remove.")
    instances.unset_variables(id, names, **author)


def _with_removals(verb: Callable[..., None]) -> Callable[..., None]:
    """Wrap an incident's verb so that it first unsets the variables named in `remove`."""

    def remove_and_repair(id: Any, *, variables: Any, remove: list[str], **author: Any) -> None:
        incident = Incident.objects.using(alias()).open().filter(pk=id).first()
        if remove and incident:
            _remove_variables(incident.instance_id, remove, **author)
        verb(id, variables=variables, **author)

    return remove_and_repair


def pin_key(workflow: str, tenant: str) -> str:
    """Return the key of an instance's current version: code has one, and a design one a tenant."""
    return workflow if catalogue.in_code(workflow) else digest(workflow, tenant)


def _migrate(id: Any, *, to: int | None, pinned: Mapping[str, str], **options: Any) -> None:
    """Migrate to version `to`, or else to the version that `pinned` has for the workflow.

    `pinned` has the versions that were current when the operator confirmed the action, under the
    keys that `pin_key` gives.
    """
    instance = Instance.objects.using(alias()).filter(pk=id).values_list("workflow", "tenant")
    current = pinned.get(pin_key(*instance.first() or ("", "")))
    version = to or WorkflowVersion.objects.using(alias()).filter(pk=current).first()
    migrate(id, to=version, **options)


def _reassign(id: Any, *, user: str, **author: Any) -> None:
    """Assign a task to the user whose primary key is `user`."""
    if (found := get_user_model()._base_manager.using(alias()).filter(pk=user).first()) is None:
        raise InvalidInput("The user has been deleted.")
    tasks.assign(id, found, **author)


class _Now(Expression):
    """Django's time when a query is built. The database's own clock and zone may differ."""

    def resolve_expression(self, *arguments: Any, **options: Any) -> Any:
        return Value(timezone.now()).resolve_expression(*arguments, **options)


_NONE = Q(pk__in=[])
_LIVE = Q(status__in=LIVE_INSTANCE)
_STOPPABLE = Q(status__in=STOPPABLE_INSTANCE)
_OPEN = Q(status="open")
_WAITING = Q(status="parked", paused=False)
_PUT_OFF = Q(status="ready", paused=False, due_at__gt=_Now())
_OVER = Q(status__in=FINAL_TOKEN)
_UNDELIVERED = Q(status__in=["kept", "expired"], discarded_by=None)

# By the action's name and that of the model on whose pages it is offered.
ACTIONS = {
    "retry_incident": Action(
        Incident, _with_removals(incidents.retry), _OPEN, afterwards=bulk.raise_if_it_recurred
    ),
    "skip_incident": Action(
        Incident, _with_removals(incidents.skip), _OPEN, afterwards=bulk.raise_if_it_stayed
    ),
    "cancel_branch_incident": Action(Incident, incidents.cancel_branch, _OPEN),
    "fail_incident": Action(Incident, incidents.fail, _OPEN),
    "edit_variables_instance": Action(Instance, _edit_variables, _LIVE, _NONE),
    "suspend_instance": Action(
        Instance, instances.suspend, Q(status="running"), Q(status="suspended")
    ),
    "resume_instance": Action(
        Instance, instances.resume, Q(status="suspended"), Q(status="running")
    ),
    "migrate_instance": Action(Instance, _migrate, _STOPPABLE, _LIVE),
    "redrive_instance": Action(
        Instance,
        instances.redrive,
        Q(status="failed", cleanup_outcome="", parent=None, successor=None),
    ),
    "cancel_instance": Action(Instance, instances.cancel, _STOPPABLE),
    "terminate_instance": Action(Instance, instances.terminate, _LIVE),
    "cancel_all_workflowversion": Action(Instance, instances.cancel, _STOPPABLE),
    "signal_token": Action(Token, tokens.signal, _WAITING & Q(waits_for="signal")),
    "send_token": Action(Token, messages.send_to_token, _WAITING & Q(waits_for="message")),
    "fire_token": Action(
        Token,
        tokens.fire,
        (_WAITING & Q(waits_for="timer")) | _PUT_OFF,
        stamped=("visits", "due_at"),
    ),
    "reschedule_token": Action(
        Token,
        tokens.reschedule,
        Q(status="parked", waits_for="timer"),
        _NONE,
        stamped=("visits", "due_at"),
    ),
    "move_token": Action(
        Token,
        tokens.move,
        Q(status__in=LIVE_TOKEN, role__in=["branch", "contender"]),
        _OVER,
        stamped=("visits",),
    ),
    "reassign_task": Action(Task, _reassign, Q(status__in=LIVE_TASK), _NONE),
    "reschedule_task": Action(Task, tokens.reschedule, Q(status__in=LIVE_TASK), _NONE),
    "release_resource": Action(
        Resource, resources.request_release, Q(status="releasing"), afterwards=resources.release_now
    ),
    "correct_message": Action(Message, messages.correct, _UNDELIVERED & Q(addressee=None), _NONE),
    "discard_message": Action(Message, messages.discard, _UNDELIVERED),
}
