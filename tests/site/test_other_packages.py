"""Living beside Huey, Prometheus, psycopg 3.1 and the REST framework's schema generator."""

import json
import re
import subprocess
import sys
import threading
from urllib.request import urlopen

import pytest
from django.db import connection, connections
from prometheus_client import CollectorRegistry, start_http_server
from rest_framework.schemas.openapi import SchemaGenerator

from orchestra.engine.wake import postgres
from orchestra.metrics import OrchestraCollector
from tests.helpers import only_on
from tests.manual import blocks

WITHOUT_EXTRAS = """
import importlib, pkgutil, sys
import django
from django.conf import settings

for extra in "celery redis django_redis prometheus_client time_machine opentelemetry".split():
    sys.modules[extra] = None
sys.modules["rest_framework"] = sys.modules["drf_spectacular"] = None
apps = ["django.contrib.admin", "django.contrib.auth", "django.contrib.contenttypes", "orchestra"]
settings.configure(INSTALLED_APPS=apps)
django.setup()
import orchestra
for module in pkgutil.iter_modules(orchestra.__path__, "orchestra."):
    importlib.import_module(module.name)
try:
    orchestra.metrics.OrchestraCollector()
except Exception as error:
    print(error)
for name in ("api.urls", "engine.wake.celery", "engine.wake.redis", "workers.celery"):
    try:
        importlib.import_module(f"orchestra.{name}")
    except ModuleNotFoundError as error:
        print(name, error)
"""


def test_each_module_that_another_app_might_discover_imports_without_its_extra():
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "with its 'metrics' extra" in done.stdout
    assert re.findall(r"^(\S+) This needs .* its '(\w+)' extra", done.stdout, re.MULTILINE) == [
        ("api.urls", "api"),
        ("engine.wake.celery", "celery"),
        ("engine.wake.redis", "redis"),
        ("workers.celery", "celery"),
    ]


@only_on("postgresql")
@pytest.mark.django_db(transaction=True)
def test_a_scrape_gives_its_connection_back_to_the_pool(monkeypatch, request):
    pooled = {"CONN_MAX_AGE": 0, "OPTIONS": {"pool": {"min_size": 1, "max_size": 2, "timeout": 5}}}
    monkeypatch.setitem(connections.settings, "default", connection.settings_dict | pooled)
    request.addfinalizer(connections.create_connection("default").close_pool)
    registry = CollectorRegistry()
    registry.register(OrchestraCollector())
    server, _ = start_http_server(0, "127.0.0.1", registry)
    request.addfinalizer(server.server_close)
    request.addfinalizer(server.shutdown)
    for _ in range(6):
        with urlopen(f"http://127.0.0.1:{server.server_port}/") as response:
            assert b"orchestra_" in response.read()


@pytest.mark.filterwarnings("error:Schema component")
def test_the_rest_frameworks_own_generator_describes_the_routes():
    schema = SchemaGenerator().get_schema(public=True)
    json.dumps(schema, default=str)
    operations = [one for path in schema["paths"].values() for one in path.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    body = schema["paths"]["/api/instances/"]["post"]["requestBody"]["content"]["application/json"]
    name = body["schema"]["$ref"].rpartition("/")[2]
    assert "workflow" in schema["components"]["schemas"][name]["properties"]


def test_the_manuals_view_serves_the_gauges_among_many_processes(db, rf, monkeypatch, tmp_path):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    [code] = [code for _, code in blocks("docs/guides/monitoring.md") if "workflow_metrics" in code]
    exec(code, names := {})
    assert b"orchestra_workers 0.0" in names["workflow_metrics"](rf.get("/")).content


@only_on("postgresql")
@pytest.mark.django_db(transaction=True)
def test_a_listener_reports_an_error_and_hears_hints_with_psycopg_3_1(monkeypatch, caplog):
    monkeypatch.setattr("psycopg.Connection.notifies", lambda self: iter(()))  # With no timeout.
    stop, is_listening, heard = threading.Event(), threading.Event(), []
    monkeypatch.setattr(stop, "wait", lambda seconds: None)
    errors = [OSError("down")] * 3

    def on_connect():
        if errors:
            raise errors.pop()
        is_listening.set()

    def on_hint(queue):
        heard.append(queue)
        stop.set()

    arguments = (postgres.CHANNEL, on_hint, stop, on_connect)
    listener = threading.Thread(target=postgres._listen, args=arguments)
    listener.start()
    is_listening.wait(10)
    postgres.notify(["é"])
    listener.join(10)
    stop.set()
    assert heard == ["é"]
    assert [record.event for record in caplog.records] == ["listen_failed"]
