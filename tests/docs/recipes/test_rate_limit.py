from io import BytesIO

import pytest
from requests import Response

from orchestra import engine
from project.dunning.models import Invoice
from tests.helpers import fresh, incident

pytestmark = pytest.mark.django_db


def response(status, retry_after=None):
    made = Response()
    made.status_code, made.raw = status, BytesIO(b'{"id": "charge-1"}')
    if retry_after:
        made.headers["Retry-After"] = retry_after
    return made


@pytest.fixture
def post(page, workflows):
    post = page.stand_in("requests", "post").post
    post.return_value = response(200)
    page.run("dunning/workflows.py")
    return post


def start():
    return engine.start("charge", subject=Invoice.objects.create(customer="c", amount=5))


def test_eight_calls_begin_in_a_second(page, post, workflows):
    instances = [start() for _ in range(9)]
    workflows.advance(milliseconds=900)
    assert post.call_count == 8
    workflows.advance(milliseconds=200)
    assert {fresh(instance).end_node for instance in instances} == {"charged"}
    page.assert_every_block_ran()


def test_a_429_waits_as_asked_and_uses_no_attempt(post, workflows):
    post.side_effect = [*[response(429, "20")] * 5, response(429), response(200)]
    instance = start()
    workflows.advance(seconds=19)
    assert post.call_count == 1
    workflows.advance(seconds=141)
    assert fresh(instance).variables == {"charge": "charge-1"}
    assert len({call.kwargs["headers"]["Idempotency-Key"] for call in post.mock_calls}) == 1


def test_a_declined_card_is_not_tried_again(post, workflows):
    post.return_value = response(402)
    instance = start()
    workflows.drain()
    assert fresh(instance).end_node == "declined"
    assert post.call_count == 1


def test_an_outage_opens_an_incident_and_is_given_up_after_a_day(post, workflows):
    post.return_value = response(500)
    instance = start()
    workflows.advance(hours=1)
    assert post.call_count == 5
    assert incident(instance).kind == "step_failed"
    workflows.advance(hours=23)
    assert fresh(instance).end_node == "given_up"
