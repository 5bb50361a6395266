"""The console shows, and repairs, the values that a token reads."""

import json

import pytest

from orchestra import ForEach, Retry, engine
from orchestra.core.values.masking import MASK
from tests.admin.console import confirm, page_of, repair_url
from tests.factories import UserFactory
from tests.helpers import incident

pytestmark = pytest.mark.django_db


@pytest.fixture
def billed():
    return []


@pytest.fixture
def stopped(flow, workflows, billed):
    """The incident of a handler whose message has since been followed by another."""

    @flow.step(background=True, retry=Retry(1))
    def prorate(ctx):
        if ctx.variables["plan"] == "mistyped":
            raise ValueError("No such plan")
        billed.append(ctx.variables["plan"])

    flow.begin.then(flow.wait("w"))
    flow.during.on_message("change", interrupt=False).then(prorate)
    instance = engine.start(flow)
    engine.send("change", variables={"plan": "mistyped", "password": "hunter22"})
    engine.send("change", variables={"plan": "team", "password": "hunter33"})
    workflows.drain()
    return incident(instance)


def rows_around(found):
    return [found, found.token, found.instance]


def test_pages_show_what_a_handler_reads_with_its_secrets_masked(admin_client, stopped):
    for url in [*map(page_of, rows_around(stopped)), repair_url(stopped, "retry")]:
        page = admin_client.get(url).text
        assert "mistyped" in page, url
        assert "hunter" not in page, url


def test_only_those_who_may_view_instances_see_the_values(client, stopped):
    client.force_login(UserFactory(is_staff=True, permissions=["view_incident", "view_token"]))
    for row in (stopped, stopped.token):
        page = client.get(page_of(row))
        assert page.status_code == 200
        assert "mistyped" not in page.text


def test_a_retry_can_give_a_handler_the_instances_value(admin_client, workflows, stopped, billed):
    page = admin_client.get(repair_url(stopped, "retry"))
    confirm(admin_client, page, variables=json.dumps({"plan": "team", "password": MASK}))
    workflows.drain()
    assert billed == ["team", "team"]


@pytest.fixture
def stopped_item(flow):
    @flow.step(for_each=ForEach("api_tokens"), retry=Retry(1))
    def rotate(ctx):
        raise ValueError("Refused")

    flow.begin.then(rotate)
    return incident(engine.start(flow, variables={"api_tokens": ["hunter22"]}))


def test_the_item_of_a_secret_list_is_masked(admin_client, stopped_item):
    for url in [*map(page_of, rows_around(stopped_item)), repair_url(stopped_item, "retry")]:
        assert "hunter" not in admin_client.get(url).text, url


def test_removing_a_branch_variable_is_refused(admin_client, stopped_item):
    page = admin_client.get(repair_url(stopped_item, "retry"))
    assert "belongs to this branch" in confirm(admin_client, page, variables="{}")
