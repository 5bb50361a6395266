"""A workflow that begins only on one of several messages never has one picked for it."""

import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import InvalidInput
from orchestra.models import Instance
from tests.helpers import incident, signal, token_at

pytestmark = pytest.mark.django_db(transaction=True)


def define(*messages):
    flow = Workflow("account", replace=True)
    again = flow.end("again", continue_as_new=True)
    for message in messages:
        flow.begin_on(message).then(flow.wait(f"after {message}")).then(again)
    return flow


def test_a_start_is_refused_and_names_the_messages():
    with pytest.raises(InvalidInput, match="only on the messages 'open' and 'close'"):
        engine.start(define("open", "close"))
    assert not Instance.objects.exists()


def test_a_start_takes_the_only_beginning_that_there_is():
    assert token_at(engine.start(define("open")), "after open")


def test_a_call_stops_on_an_incident():
    parent = Workflow("parent")
    parent.begin.then(parent.call("call", define("open", "close")))
    stopped = incident(engine.start(parent))
    assert stopped.kind == "deployment"
    assert "only on the messages" in stopped.message


def test_a_successor_begins_where_its_predecessor_did():
    define("open", "close")
    engine.send("close")
    signal(Instance.objects.get(), "after close")
    assert token_at(Instance.objects.live().get(), "after close")


def test_a_successor_whose_beginning_has_gone_stops_on_an_incident():
    define("open", "close")
    engine.send("close")
    define("open", "freeze")
    signal(instance := Instance.objects.get(), "after close")
    assert "only on the messages" in incident(instance).message
