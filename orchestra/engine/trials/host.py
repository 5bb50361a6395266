"""The kernel's host in a trial, and the triggers by which an author stands in for the site."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db import router
from django.utils.translation import gettext as _

from orchestra.core.graph.specs import StepSpec
from orchestra.core.kernel import closing, compensation
from orchestra.core.kernel.delta import Listener
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.nodes import step
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.triggers.base import TokenTrigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import IncidentKind, TokenStatus, Wait
from orchestra.core.values import Variables
from orchestra.core.values.facts import Fact
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.engine.facts import reading
from orchestra.engine.facts.showing import options_of
from orchestra.engine.turn import new_instances
from orchestra.engine.turn.host import LockedHost
from orchestra.exceptions import InvalidInput, OrchestraError
from orchestra.store import locks

NEVER = datetime(9000, 1, 1, tzinfo=UTC)  # An inline step that waits for the author is due then.


class Stage(Protocol):
    """What outlasts the turns of one trial."""

    using: str
    clock: datetime
    called: dict[UUID, Definition]  # By the id of each stand-in, the workflow that it stands for.

    @property
    def stand_in(self) -> Definition: ...

    def is_a_table(self, node: str) -> bool: ...

    def does_nothing(self, node: str) -> bool: ...


class TrialHost(LockedHost):
    """Runs tables and the functions that find people, but no step. It locks no subject."""

    def __init__(self, stage: Stage, root: InstanceState) -> None:
        super().__init__(stage.using, root, None, owned=False)
        self._stage = stage

    def now(self) -> datetime:
        return self._stage.clock

    def call(self, call: Call) -> Success:
        is_empty = call.role == "run" and self._stage.does_nothing(call.token.node)
        if call.role == "compensate" or is_empty:
            return Success()
        if call.role == "run" and not self._stage.is_a_table(call.token.node):
            raise Fault(kind=IncidentKind.STEP_FAILED, message="It is a trial.", again_at=NEVER)
        return super().call(call)

    def child(
        self, parent: InstanceState, workflow: str, subject: Any, inputs: Variables, now: datetime
    ) -> InstanceState:
        """Build a stand-in for the called workflow, which waits until the author ends it."""
        try:
            called = catalogue.find(workflow, parent.tenant)
        except OrchestraError as error:
            raise Fault(kind=IncidentKind.DEPLOYMENT, message=str(error)) from None
        self._check_room_for_a_child()
        family: dict[str, Any] = {
            "root_id": parent.root_id,
            "parent_id": parent.id,
            "tenant": parent.tenant,
        }
        child = new_instances.new_instance(self._stage.stand_in, now, **family, variables=inputs)
        self._stage.called[child.id] = called
        self.insert_when_needed(child)
        return child

    def successor(self, instance: InstanceState, now: datetime) -> InstanceState:
        """Refuse, since a successor would run on the active release and not on the draft."""
        raise InvalidInput(_("A trial cannot follow a request that begins anew."))

    def listeners(self, tenant: str, message: str) -> list[Listener]:
        return [one for one in super().listeners(tenant, message) if one.root_id == self.root.id]

    def facts(self, instance: InstanceState, variables: Mapping[str, Any] | None) -> list[Fact]:
        if (options := options_of(instance)) is None:
            return []
        subject = None
        if model := locks.subject_model(self.using, instance.subject_type_id):
            rows = model._base_manager.using(router.db_for_write(model))
            subject = rows.filter(pk=instance.subject_id).first()
        users = get_user_model()._base_manager.using(self.using)
        starter = users.filter(pk=instance.started_by_id).first()
        return reading.read(options, subject, variables, starter, instance.tenant)


@dataclass(frozen=True, kw_only=True)
class AnswerStep(TokenTrigger):
    """Go on from a step, inline or in the background, as if it had had this outcome."""

    outcome: Success | Fault

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        token.wait(TokenStatus.READY, token.waits_for)
        token.attempts += 1
        if token.compensates is not None:
            compensation.succeed(turn, token)
            return
        node = turn.node(token)
        assert isinstance(node, StepSpec)
        try:
            if isinstance(self.outcome, Fault):
                raise self.outcome
            step.succeed(turn, token, step.storable(turn, token, node, self.outcome))
        except Fault as fault:
            step.fail(turn, token, node, fault)


@dataclass(frozen=True, kw_only=True)
class EndCall(TokenTrigger):
    """End a stand-in, as if the called workflow had reached `end`, or with None had failed."""

    end: str | None

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        assert token.waits_for is Wait.MESSAGE
        if self.end is None:
            closing.fail(turn, instance)
            return
        instance.end_node = self.end
        instance.branch_ended = True
        turn.tree.remove(token, TokenStatus.CONSUMED)
        turn.settle_later(instance)
