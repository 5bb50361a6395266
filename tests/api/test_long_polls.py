"""A long poll ends when its client closes the connection. Each server is a real one."""

import json
import socket
import threading
import time
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection

import pytest
import uvicorn
from django.core.asgi import get_asgi_application
from django.db import connections

from orchestra.api import disconnects
from orchestra.api.external import POLL_INTERVAL, FetchAndLock
from orchestra.models import Token
from orchestra.workers import external
from tests.api.external import define, fetch_fixture, post_fixture, start  # noqa: F401
from tests.crashes.conftest import spawn  # noqa: F401
from tests.database import ALIAS
from tests.factories import login

pytestmark = pytest.mark.django_db(transaction=True)


def synchronous(get_response):
    """A middleware that makes Django leave the event loop before it reaches the view."""
    return lambda request: get_response(request)


def poll(port):
    """Send a long poll, and return its open connection."""
    topics = [{"topicName": "print", "lockDuration": 60_000}]
    body = {"workerId": "w", "maxTasks": 1, "asyncResponseTimeout": 20_000, "topics": topics}
    password = b64encode(f"{login('admin')}:password".encode()).decode()
    headers = {"Content-Type": "application/json", "Authorization": f"Basic {password}"}
    client = HTTPConnection("127.0.0.1", port, timeout=30)
    client.request("POST", "/api/external-task/fetchAndLock", json.dumps(body), headers)
    return client


def tasks_from(client):
    with closing(client):
        return json.load(client.getresponse())


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture(params=["runserver", "uvicorn", "uvicorn with synchronous middleware"])
def port(request, listener, settings, admin_user, monkeypatch):
    settings.ALLOWED_HOSTS = ["127.0.0.1"]
    if request.param == "runserver":
        yield request.getfixturevalue("live_server").thread.port
        return
    if "middleware" in request.param:
        settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.synchronous"]
    # Each request has a thread of its own, whose connection must not outlive it.
    for entry in connections.settings.values():
        monkeypatch.setitem(entry, "CONN_MAX_AGE", 0)
    config = uvicorn.Config(get_asgi_application(), lifespan="off", log_config=None, ws="none")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],))
    port = listener.getsockname()[1]
    thread.start()
    yield port
    server.should_exit = True
    thread.join()


@pytest.fixture
def progress(monkeypatch):
    """Two events: a poll has looked for a job, and a poll has ended."""
    looked, ended = threading.Event(), threading.Event()

    def then_set(event, function):
        def call(*arguments):
            try:
                return function(*arguments)
            finally:
                event.set()

        return call

    monkeypatch.setattr(external, "fetch", then_set(looked, external.fetch))
    monkeypatch.setattr(FetchAndLock, "_poll", then_set(ended, FetchAndLock._poll))
    return looked, ended


def test_a_poll_ends_with_its_connection_and_the_next_gets_the_job(flow, port, progress):
    looked, ended = progress
    define(flow)
    with closing(poll(port)):
        assert looked.wait(10)
    assert ended.wait(10)
    looked.clear()
    staying = poll(port)
    assert looked.wait(10)
    start(flow)
    assert len(tasks_from(staying)) == 1
    assert Token.objects.live().get(node="s").attempts == 1


def test_a_client_may_go_while_it_is_authenticated(flow, port, progress, monkeypatch):
    def slowly(*arguments):
        began.set()
        time.sleep(0.3)
        authenticate(*arguments)

    began, (_, ended) = threading.Event(), progress
    authenticate = FetchAndLock.perform_authentication
    monkeypatch.setattr(FetchAndLock, "perform_authentication", slowly)
    define(flow)
    with closing(poll(port)):
        assert began.wait(10)
    assert ended.wait(10)


def test_a_job_that_is_locked_as_the_client_goes_is_given_back(flow, fetch, monkeypatch):
    def is_gone():
        return Token.objects.filter(status="running").exists()

    monkeypatch.setattr(disconnects, "watching", lambda request, work: work(is_gone))
    define(flow)
    start(flow)
    assert fetch(wait=20_000) == []
    job = Token.objects.live().get(node="s")
    assert (job.status, job.attempts, job.fence) == ("ready", 0, 1)


@pytest.mark.skipif(ALIAS != "default", reason="A process of its own has the usual settings.")
def test_gunicorn_leaves_the_job_for_a_client_that_is_there(flow, listener, spawn, admin_user):  # noqa: F811
    define(flow)
    start(flow)  # The server has no such workflow, and knows the topic by this job.
    port = listener.getsockname()[1]
    listener.close()
    application = "django.core.wsgi:get_wsgi_application()"
    spawn("-m", "gunicorn", "--bind", f"127.0.0.1:{port}", application)
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.1)
    assert len(tasks_from(poll(port))) == 1
    with closing(poll(port)):
        time.sleep(2 * POLL_INTERVAL)
    instance = start(flow)
    # Its one worker takes this request only when the last has ended.
    assert [task["processInstanceId"] for task in tasks_from(poll(port))] == [str(instance.pk)]
