import pytest

from orchestra import engine
from orchestra.exceptions import Conflict
from tests.helpers import (
    DAY,
    failing,
    fresh,
    incident,
    signal,
    status,
    token_at,
    waiting,
    writes_nothing,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def broken(flow):
    step = flow.step(lambda ctx: {"ratio": 1 / ctx.variables["n"]}, id="divide")
    flow.begin.then(step, flow.wait("aside"))
    step.then(flow.wait("after"))
    step.after(DAY).then(flow.wait("late"))
    return engine.start(flow, variables={"n": 0})


def test_retry_sets_variables_and_records_who_and_why(broken, user):
    first = incident(broken)
    engine.retry(first, by=user, reason="Try again")
    assert first.status == "resolved"
    assert first.resolution == "retry"
    assert first.resolved_by == user
    assert incident(broken).fingerprint == first.fingerprint
    engine.retry(incident(broken), variables={"n": 2})
    assert waiting(broken) == ["after", "aside"]
    assert fresh(broken).variables["ratio"] == 0.5


def test_skip_moves_past_the_node(broken):
    engine.skip(incident(broken), variables={"ratio": 0})
    assert waiting(broken) == ["after", "aside"]
    assert broken.tokens.live().count() == 2


def test_cancel_branch_lets_the_others_finish(broken):
    engine.cancel_branch(incident(broken))
    signal(broken, "aside")
    assert status(broken) == "completed"


def test_an_instance_in_which_no_branch_ended_is_cancelled(flow):
    flow.begin.then(failing(flow, "s"))
    instance = engine.start(flow)
    engine.cancel_branch(incident(instance))
    assert status(instance) == "cancelled"


def test_a_timeout_still_fires_and_resolves_the_incident(broken, workflows):
    workflows.advance(days=2)
    assert waiting(broken) == ["aside", "late"]
    assert broken.incidents.get().resolution == "withdrawn"


@pytest.mark.parametrize("verb", [engine.retry, engine.skip, engine.cancel_branch, engine.fail])
def test_an_incident_is_resolved_once(broken, verb):
    stale = incident(broken)
    engine.retry(stale.pk)
    with writes_nothing(), pytest.raises(Conflict, match="resolved already"):
        verb(stale)


@pytest.mark.parametrize(
    ("ending", "end"),
    [
        ("cancelled", engine.cancel),
        ("terminated", engine.terminate),
        ("failed", lambda i: engine.fail(incident(i))),
    ],
)
def test_a_finished_instance_keeps_nothing_and_refuses_every_verb(broken, ending, end):
    token, open_incident = token_at(broken, "aside"), incident(broken)
    end(broken)
    assert status(broken) == ending
    assert waiting(broken) == []
    assert broken.incidents.open().count() == 0
    for verb in (
        lambda: engine.cancel(broken),
        lambda: engine.terminate(broken),
        lambda: engine.set_variables(broken, {"a": 1}),
        lambda: engine.signal(token),
        lambda: engine.retry(open_incident),
    ):
        with writes_nothing(), pytest.raises(Conflict, match=f"it is {ending}"):
            verb()
