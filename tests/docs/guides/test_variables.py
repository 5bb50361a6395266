from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from django.core.management import call_command

from orchestra import Workflow, engine
from orchestra.models import Instance
from tests.helpers import fresh

pytestmark = pytest.mark.django_db


def test_every_block(page, workflows):
    a_quote(page)
    two_handlers(page, workflows)
    tagged_values(page)
    page.assert_every_block_ran()


def a_quote(page):
    flow = Workflow("quote")
    page.run("import Decimal", flow=flow)
    instance = fresh(engine.start(flow))
    assert instance.end_node == "large"
    assert repr(instance.variables["quote"]["price"]) == "Decimal('740.00')"


def two_handlers(page, workflows):
    flow, plans = Workflow("subscription"), []
    flow.begin.then(flow.wait("renewal"))
    prorate = flow.step(lambda ctx: plans.append(ctx.variables["plan"]), id="p", background=True)
    instance = page.run("flow.during", flow=flow, prorate=prorate, engine=engine).instance
    workflows.drain()
    assert sorted(plans) == ["pro", "team"]
    assert fresh(instance).variables == {"plan": "team"}


def tagged_values(page):
    flow = Workflow("tagged")
    flow.begin.then(flow.end("end"))
    call_command("orchestra_start", "tagged", variables=page.read("{"))
    assert Instance.objects.latest("pk").variables == {
        "fee": Decimal("9.50"),
        "day": date(2030, 1, 31),
        "at": datetime(2030, 1, 31, 9, tzinfo=UTC),
        "pause": timedelta(seconds=1),
        "id": UUID("12345678" * 4),
    }
