"""A real worker wakes a waiter in another process."""

import threading

import pytest
from django.db import connection

from orchestra import engine
from orchestra.engine.verbs import results
from orchestra.engine.wake import endings, postgres, redis
from tests.helpers import status
from tests.races.tools import Racer
from tests.waiting import wait_until

pytestmark = pytest.mark.slow


def listeners():
    return [thread for thread in threading.enumerate() if thread.name == "orchestra-endings"]


@pytest.mark.parametrize("wake", ["postgres", "redis"])
def test_a_waiter_that_never_polls_is_woken(wake, world, worker, settings, monkeypatch, request):
    variables = {}
    if wake == "redis":
        variables = {"REDIS_URL": request.getfixturevalue("redis").url, "ORCHESTRA_WAKE": wake}
    elif connection.vendor != "postgresql":
        pytest.skip("About PostgreSQL alone.")
    settings.ORCHESTRA = {"WAKE": wake}
    monkeypatch.setattr(results, "FIRST_PAUSE", 600)
    monkeypatch.setattr(endings, "LINGER", 0)
    worker(settings={"WAKE": wake, "LEASE": 30}, **variables)
    unheard = world.start("return")
    wait_until(lambda: status(unheard) == "completed")
    instance = world.start("wait")
    waiter = Racer(lambda: engine.result(instance))
    wait_until(lambda: len(world.marks()) == 2 and endings._process.is_listening)
    wait_until(lambda: is_heard(wake))
    world.go()
    assert waiter.outcome().status == "completed"
    wait_until(lambda: not listeners())


def is_heard(wake):
    if wake == "postgres":
        return postgres.notify_endings("nobody")
    return redis.endings_publisher("nobody")()
