"""Limits, bulk starts and traces, across real processes."""

import json
import re
import signal
from pathlib import Path

from orchestra.models import Instance, Token
from orchestra.models.limit import LimitUse
from tests.helpers import status
from tests.waiting import wait_until


def running():
    """Count in one statement, and so at one moment."""
    count = Token.objects.filter(status="running").count()
    assert count <= 3
    return count


def test_three_places_are_kept_full_and_never_exceeded_though_a_worker_dies(world, worker):
    def until_begun(count):
        wait_until(lambda: running() == 3 and len(world.marks()) >= count, 60)
        assert len(world.marks()) == count

    for _ in range(40):
        world.start("wait", "three at once")
    workers = [worker("--concurrency", 2, settings={"LEASE": 4}) for _ in range(3)]
    until_begun(3)
    for finished in range(5):
        Path(f"{world.path}.{world.marks()[finished].split(':')[1]}").touch()
        until_begun(4 + finished)
    holders = [int(mark.split(":")[0]) for mark in world.marks()[5:]]
    next(one for one in workers if one.popen.pid == holders[0]).kill()
    until_begun(8 + holders.count(holders[0]))
    world.go()
    wait_until(lambda: running() == 0 and not Instance.objects.live().exists(), 60)


def test_no_second_holds_more_claims_than_the_rate_even_after_an_outage(world, worker):
    claims = set()

    def watch_until(count):
        for listed in LimitUse.objects.values_list("claims", flat=True):
            claims.update(
                (moment, listed[:place].count(moment)) for place, moment in enumerate(listed)
            )
        return len(world.marks()) >= count and len(claims) >= count

    for _ in range(30):
        world.start("return", "five a second")
    workers = [worker("--concurrency", 4, settings={"LEASE": 30}) for _ in range(2)]
    wait_until(lambda: watch_until(10), 60)
    for one in workers:
        one.send(signal.SIGTERM)
    for one in workers:
        wait_until(lambda one=one: watch_until(0) and one.popen.poll() is not None)
    for _ in range(2):
        worker("--concurrency", 4, settings={"LEASE": 30})
    wait_until(lambda: watch_until(25), 60)
    moments = sorted(moment for moment, _ in claims)
    assert all(later - first >= 10**6 for first, later in zip(moments, moments[5:], strict=False))


def test_a_drain_waits_for_a_rate_that_will_soon_allow_more(world, worker):
    instances = [world.start("return", "five a second") for _ in range(12)]
    assert worker("--drain").popen.wait(60) == 0
    assert {status(instance) for instance in instances} == {"completed"}


def test_a_file_of_starts_can_be_killed_and_run_again(spawn, tmp_path):
    path = tmp_path / "starts.jsonl"
    path.write_text("".join(f'{{"idempotency_key": {n}}}\n' for n in range(3_000)))
    command = ("manage.py", "orchestra_start", "just a timer", "--skip-checks", "--file", path)
    first = spawn(*command)
    wait_until(Instance.objects.exists, 60)
    first.kill()
    assert spawn(*command).popen.wait(120) == 0
    assert Instance.objects.count() == 3_000


TRACED = """
import django, json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
django.setup()
from django.core.management import call_command
from orchestra import engine
{work}
spans = {{span.name: json.loads(span.to_json()) for span in exporter.get_finished_spans()}}
print("SPANS", json.dumps(spans))
"""


def test_a_request_and_its_background_steps_are_connected(world, spawn):
    def spans_of(work):
        process = spawn("-c", TRACED.format(work=work), settings={"LEASE": 30})
        assert process.popen.wait(60) == 0
        return json.loads(re.search("SPANS (.*)", process.output())[1])

    variables = {"log": str(world.path), "then": "return", "inline": "exit"}
    site = spans_of(
        "with trace.get_tracer('site').start_as_current_span('request'):"
        f" engine.start('after job', variables={variables})"
    )
    started = site["orchestra.start"]
    assert started["parent_id"] == site["request"]["context"]["span_id"]
    worker = spans_of("call_command('orchestra_worker', drain=True)")
    for step, outcome in (("act", "UNSET"), ("misbehave", "ERROR")):
        span = worker[f"step after job.{step}"]
        assert [link["context"] for link in span["links"]] == [started["context"]]
        assert span["status"]["status_code"] == outcome


def test_with_no_tracer_an_instance_stores_nothing_of_one(world):
    assert world.start("return").memo == {}
