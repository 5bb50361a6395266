"""A publish, a rollback and a retirement hold at once in processes that are never restarted."""

import json
import runpy
from contextlib import suppress
from http.client import HTTPConnection

import pytest
from celery import Celery

from orchestra import engine
from orchestra.models import Instance
from tests.crashes.servers import free_port
from tests.designs.helpers import Sketch, ending
from tests.waiting import wait_until

pytestmark = pytest.mark.slow
CALLER = "tests.crashes.caller"


def follow_the_releases(start):
    """`start` has another process start the design, and gives that instance or the refusal."""
    first = Sketch().change("end_1", label="First").publish()
    assert ending(start()) == "First"
    Sketch().change("end_1", label="Second").publish()
    assert ending(start()) == "Second"
    engine.activate(first)
    assert ending(start()) == "First"
    engine.retire(first.design)
    assert "is retired" in start()


def called_by_a_worker(wake=lambda: None):
    caller = engine.start("caller", defer=True)
    wake()
    wait_until(lambda: caller.children.exists() or caller.incidents.exists(), 90)
    return caller.children.first() or caller.incidents.get().message


def test_in_a_web_process(spawn, admin_client):
    port, csrf = free_port(), "c" * 32
    spawn("manage.py", "runserver", f"127.0.0.1:{port}", "--noreload", "--skip-checks")
    headers = {"Content-Type": "application/json", "X-CSRFToken": csrf}
    headers["Cookie"] = f"csrftoken={csrf}; sessionid={admin_client.session.session_key}"
    server = HTTPConnection("127.0.0.1", port, timeout=60)

    def connects():
        with suppress(ConnectionRefusedError):
            server.connect()
            return True

    def start():
        server.request("POST", "/api/instances/", '{"workflow": "leave"}', headers)
        reply = server.getresponse()
        text = reply.read().decode()
        return Instance.objects.get(pk=json.loads(text)["id"]) if reply.status == 201 else text

    wait_until(connects, 90)
    follow_the_releases(start)
    server.close()


def test_in_a_worker(spawn):
    runpy.run_module(CALLER)
    command = "from django.core.management import call_command; call_command('orchestra_worker')"
    spawn("-c", f"import django; django.setup(); import {CALLER}; {command}")
    follow_the_releases(called_by_a_worker)


def test_in_celery(spawn, redis):
    runpy.run_module(CALLER)
    celery = ("-m", "celery", "-A", "project.celery", "worker", "-c", "1", "-I", CALLER)
    env = {"REDIS_URL": redis.url, "ORCHESTRA_WAKE": "celery", "CELERY_SKIP_CHECKS": "1"}
    spawn(*celery, "--without-mingle", "--without-gossip", **env)
    with Celery(broker=redis.url, fixups=[], set_as_current=False) as app:
        follow_the_releases(
            lambda: called_by_a_worker(lambda: app.send_task("orchestra.tasks.work"))
        )
