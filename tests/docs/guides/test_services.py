from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.models import Instance
from project.dunning.models import Invoice
from tests.helpers import events, signal, status

pytestmark = pytest.mark.django_db


class TooManyRequestsError(Exception):
    retry_after = 30


def test_every_block(page, workflows):
    many_charges_at_a_busy_service(page, workflows)
    starts_from_a_file(page)
    a_lane(page, workflows)
    page.assert_every_block_ran()


def many_charges_at_a_busy_service(page, workflows):
    calls = []

    def charge(amount, key):
        calls.append((timezone.now(), key))
        if len(calls) == 1:
            raise TooManyRequestsError
        return "c1"

    flow = Workflow("dunning", subject=Invoice)
    payments = SimpleNamespace(charge=charge, TooManyRequests=TooManyRequestsError)
    flow.begin.then(page.run("import Limit", flow=flow, payments=payments).charge)
    Invoice.objects.bulk_create(Invoice(pk=pk, customer="c", amount=5) for pk in range(6, 18))
    for _ in range(2):
        page.run("starts =", engine=engine, Invoice=Invoice)
    workflows.advance(seconds=30)

    assert [one.variables for one in Instance.objects.all()] == [{"charge": "c1"}] * 12
    assert list(Counter(at for at, _ in calls).values()) == [10, 2, 1]
    assert calls[0][1] == calls[-1][1]
    assert not any(events(one, "step_failed") for one in Instance.objects.all())


def starts_from_a_file(page):
    (page.folder / "starts.jsonl").write_text(page.read('idempotency_key": "2030'))
    for _ in range(2):
        page.shell("orchestra_start")
    instance = Instance.objects.live().get()
    assert (instance.subject.pk, instance.variables) == (17, {"fee": Decimal("2.50")})
    engine.terminate(instance)


def a_lane(page, workflows):
    flow = page.run("import Lane").flow
    flow.begin.then(flow.wait("build"))
    builds = [engine.start(flow) for _ in range(3)]
    workflows.drain()
    assert list(map(status, builds)) == ["running", "running", "queued"]
    signal(builds[0], "build")
    workflows.drain()
    assert list(map(status, builds)) == ["completed", "running", "running"]
