"""A workflow that begins only on one of several messages never has one picked for it."""

import pytest

from orchestra import Lane, Schedule, Workflow, engine
from orchestra.exceptions import DefinitionError, InvalidInput
from orchestra.models import Instance
from tests.helpers import incident, signal, token_at

pytestmark = pytest.mark.django_db(transaction=True)


def define(*messages, **options):
    flow = Workflow("account", replace=True, **options)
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


def test_a_schedule_is_a_mistake_in_the_definition():
    define("open", "close", schedule=Schedule("0 9 * * *", zone="UTC"))
    with pytest.raises(DefinitionError, match="A schedule cannot say which message"):
        engine.start("account")


def define_with_a_plain_beginning(**options):
    flow = Workflow("account", replace=True, **options)
    flow.begin.then(flow.wait("after close")).then(flow.end("again", continue_as_new=True))
    return flow


@pytest.mark.parametrize("defer", [False, True])
def test_an_instance_that_has_not_begun_is_not_migrated_away_from_its_beginning(defer):
    flow = define_with_a_plain_beginning(lane=None if defer else Lane(1))
    engine.start(flow)
    waiting = engine.start(flow, defer=defer)
    define("open", "close", lane=None if defer else Lane(1))
    with pytest.raises(InvalidInput, match="has not begun"):
        engine.migrate(waiting)


def test_a_migration_picks_no_beginning_for_the_successor():
    define("shut", "close")
    engine.send("shut")
    define("open", "close")
    instance = Instance.objects.get()
    engine.migrate(instance, mapping={"after shut": "after close"})
    signal(instance, "after close")
    assert "only on the messages" in incident(instance).message
