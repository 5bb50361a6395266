import json
import os
import sys

import pytest
from django.db import connection

from orchestra import engine
from orchestra.engine import wake
from tests.crashes.servers import ROOT, Process, Redis
from tests.helpers import missing


@pytest.fixture
def spawn(transactional_db):
    """Start `python ARGUMENTS` on this test's database."""
    started = []

    def spawn(*arguments, settings=None, cwd=ROOT, **variables):
        variables["ORCHESTRA_TEST_DATABASE"] = connection.settings_dict["NAME"]
        variables["ORCHESTRA_TEST_SETTINGS"] = json.dumps(settings or {})
        variables["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        started.append(Process(sys.executable, *arguments, cwd=cwd, env=os.environ | variables))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        print(process.output())


@pytest.fixture
def worker(spawn):
    return lambda *arguments, **options: spawn(
        "manage.py", "orchestra_worker", "--skip-checks", *arguments, **options
    )


@pytest.fixture
def redis(settings, monkeypatch):
    if not Redis.program:
        missing("redis-server on PATH")
    server = Redis()
    settings.CACHES = {
        "default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": server.url}
    }
    monkeypatch.setattr(wake.breaker, "resting_until", 0.0)
    yield server
    server.kill()


class World:
    """The file in which the test app's steps leave their marks."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def start(self, then, workflow="job", **options):
        return engine.start(workflow, variables={"log": str(self.path), "then": then}, **options)

    def marks(self, column=0):
        return [line.split()[column] for line in self.path.read_text().splitlines()]

    def go(self):
        self.path.with_suffix(".go").touch()


@pytest.fixture
def world(tmp_path, transactional_db):
    return World(tmp_path / "marks")
