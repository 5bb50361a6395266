"""Which turns a worker may commit in one batch."""

import pytest

from orchestra import engine
from orchestra.engine.turn import together
from orchestra.workers import rounds
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.rounds import Result
from orchestra.workers.steps import Attempt
from tests import jobs
from tests.database import ALIAS
from tests.helpers import noting

pytestmark = pytest.mark.usefixtures("workflows")


@pytest.mark.parametrize("withdraws_a_job", [False, True])
def test_one_that_must_lock_a_job_with_an_effect_to_undo_goes_alone(flow, withdraws_a_job):
    first = flow.begin.then(noting(flow, "first", background=True, queue="first"))
    first.then(flow.end("done", terminate=withdraws_a_job))
    flow.begin.then(noting(flow, "other", background=True, compensate=lambda ctx: None))
    root = engine.start(flow).pk
    job = jobs.fetch_one("first")
    pending = rounds.turn_for(root, [Result(job, Attempt(job, Heartbeat()).run())])
    taken = together.commit_batch(ALIAS, {root: pending}, may_offload=False)
    assert list(taken) == ([] if withdraws_a_job else [root])
