"""A datetime keeps its zone in storage, and nowhere else."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from orchestra import ForEach, Workflow, engine
from orchestra.core.expressions import Reading, parse
from orchestra.core.values import codec
from orchestra.definition.catalogue import catalogue
from orchestra.workers.worker import Worker
from tests.helpers import fresh, signal

NEW_YORK = ZoneInfo("America/New_York")
MIDNIGHT = datetime(2030, 7, 1, tzinfo=NEW_YORK)
TWICE = datetime(2030, 11, 3, 1, 30, tzinfo=NEW_YORK)
SKIPPED = datetime(2030, 3, 10, 2, 30, tzinfo=NEW_YORK)


@pytest.mark.django_db
@pytest.mark.parametrize(
    "moment",
    [MIDNIGHT, TWICE, TWICE.replace(fold=1), SKIPPED, datetime.max.replace(tzinfo=NEW_YORK)],
)
def test_a_time_comes_back_as_it_was(flow, moment):
    flow.begin.then(flow.wait("w")).then(flow.wait("after"))
    instance = engine.start(flow, variables={"first": moment})
    signal(instance, "w", later=[moment])
    assert repr(fresh(instance).variables["first"]) == repr(moment)
    assert repr(fresh(instance).variables["later"]) == repr([moment])


@pytest.mark.django_db(transaction=True)
def test_a_worker_reads_the_zone_of_a_default_and_of_an_item():
    zones = []
    flow = Workflow("w", variables={"days": [MIDNIGHT] * 3})
    note = flow.step(
        lambda ctx: zones.append(ctx.variables["item"].tzinfo),
        id="note",
        background=True,
        for_each=ForEach("days"),
    )
    flow.begin.then(note)
    engine.start(flow)
    Worker().drain()
    assert zones == [NEW_YORK] * 3


@pytest.mark.django_db
def test_the_api_gives_only_the_offset(flow, admin_client):
    flow.begin.then(flow.wait("w"))
    instance = engine.start(flow, variables={"at": MIDNIGHT})
    shown = admin_client.get(f"/api/instances/{instance.pk}/").json()["variables"]
    assert shown == {"at": {"$datetime": "2030-07-01T00:00:00-04:00"}}


def test_a_zone_is_no_part_of_a_workflows_hash():
    def version(moment):
        flow = Workflow("w", variables={"at": moment}, replace=True)
        flow.begin.then(flow.end("e"))
        return catalogue.find("w").version

    assert version(MIDNIGHT) == version(datetime.fromisoformat(MIDNIGHT.isoformat()))


@pytest.mark.parametrize("zone", ["", "[Nowhere/Known]", "[America]", "[Asia/Tokyo]"])
def test_the_instant_stays_if_the_zone_is_unknown_or_its_rules_have_changed(zone):
    assert codec.decode({"$datetime": f"2030-07-01T00:00:00-04:00{zone}"}) == MIDNIGHT


@pytest.mark.parametrize(
    "expression",
    ["late - early == duration('PT1H')", "early + duration('PT1H') == late", "early < late"],
)
def test_an_expression_counts_elapsed_time_when_the_clocks_change(expression):
    reading = Reading({"early": TWICE, "late": TWICE.replace(fold=1)}, datetime.now(UTC))
    assert reading.evaluate(parse(expression)) is True


def test_a_sum_keeps_the_zone():
    reading = Reading({"at": MIDNIGHT, "span": timedelta(days=200)}, datetime.now(UTC))
    assert reading.evaluate(parse("span + at")).tzinfo is NEW_YORK
