"""Putting a new instance in its lane's queue, with no lane lock. Admission follows the commit."""

from django.utils import timezone

from orchestra.definition.options import Lane
from orchestra.engine import arguments
from orchestra.engine.context import StepContext
from orchestra.exceptions import InvalidInput
from orchestra.expressions import EvaluationError, Reading, parse
from orchestra.kernel.host import Call
from orchestra.kernel.state import Run, Token
from orchestra.kernel.vocabulary import RunStatus
from orchestra.store import lanes


def enqueue(using: str, run: Run, lane: Lane | None) -> None:
    if lane:
        key = arguments.key("The lane's key", _key(using, run, lane))
        run.put_in_lane(lanes.place(lane.name or run.workflow, key, lane.limit))
        run.status = RunStatus.QUEUED


def _key(using: str, run: Run, lane: Lane) -> object:
    if callable(lane.key):
        token = Token(id=run.id, run=run, node="", cluster=run.id)
        return lane.key(StepContext(using, Call(token=token, role="lane", variables=run.variables)))
    try:
        reading = Reading(run.variables, run.created_at, timezone.get_default_timezone())
        return lane.key and reading.evaluate(parse(lane.key))
    except EvaluationError as error:
        raise InvalidInput(
            f"{run.workflow}: the lane's key `{lane.key}` failed: {error}."
        ) from None
