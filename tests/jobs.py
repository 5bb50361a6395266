"""A worker's loop in two halves, so that a test can do something between a lease and its step."""

from orchestra.store.database import alias
from orchestra.store.fetching import FetchOptions
from orchestra.workers.loop import Loop
from orchestra.workers.rounds import Round


def fetch_one(queue=None):
    """Lease the next due job of a queue, or of any queue. Return None if there is none."""
    round = Round({}, FetchOptions(queue))
    round.make(alias(), may_offload=False)
    return next(iter(round.jobs), None)


def perform(job, heartbeat):
    """Run a leased job and commit its result, in this thread."""
    loop = Loop([], heartbeat)
    loop.start(job)
    loop.commit_what_is_left()
