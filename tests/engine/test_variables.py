from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from uuid import uuid4

import pytest

from orchestra import engine
from orchestra.exceptions import InvalidInput
from orchestra.models import Instance
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.helpers import (
    complete,
    events,
    fresh,
    incident,
    noting,
    signal,
    token_at,
    writes_nothing,
)

pytestmark = pytest.mark.django_db


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), Decimal(1))


@pytest.fixture
def instance(flow):
    flow.begin.then(flow.wait("w"))
    return engine.start(flow)


def test_values_come_back_equal_and_of_the_same_type(instance):
    values = [
        *(None, True, 1, 1.0, 1e16, 1e-7, 10**40, "é😀", Decimal("1.10"), uuid4(), nested(19)),
        *(date(2030, 1, 1), datetime(2030, 1, 1, 0, 0, 0, 1, UTC), timedelta(-1, 0, 1)),
        *({"$decimal": "1"}, {"$$": 1}),
    ]
    engine.set_variables(instance, {"values": values, "plain": 5})
    assert repr(fresh(instance).variables["values"]) == repr(values)
    assert Instance.objects.filter(variables__plain=5).exists()


def test_a_change_of_type_alone_is_written(instance):
    engine.set_variables(instance, {"a": 1})
    engine.set_variables(instance.pk, {"a": True})
    assert fresh(instance).variables["a"] is True


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("a\0", "NUL"),
        ("\ud800", "surrogate"),
        ({"\0": 1}, "NUL"),
        ({1: 1}, "keys are text"),
        (float("nan"), "nan"),
        (Decimal("Infinity"), "Infinity"),
        ((1, 2), "tuple"),
        (nested(21), "20 deep"),
        ("x" * 5_000_000, "4 MiB"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_unstorable_value_is_refused(instance, value, words):
    with writes_nothing(), pytest.raises(InvalidInput, match=words):
        engine.set_variables(instance, {"v": value})


def test_the_size_limit_is_on_all_variables_together(instance):
    engine.set_variables(instance, {"a": "x" * 3_000_000})
    with pytest.raises(InvalidInput, match="4 MiB"):
        engine.signal(token_at(instance, "w"), variables={"b": "x" * 2_000_000})
    engine.set_variables(instance, {"a": "", "b": "x" * 2_000_000})


def test_history_has_the_actor_and_the_reason(instance, user):
    engine.set_variables(instance, {"a": 1}, by=user, reason="A typo")
    [event] = events(instance, "variables_set")
    assert event.actor == user
    assert event.data == {"variables": {"a": 1}, "reason": "A typo"}
    assert instance.variables == {"a": 1}


def test_into_stores_a_result_that_would_otherwise_be_merged(flow):
    flow.begin.then(flow.step(lambda ctx: [1], id="s", into="s")).then(
        flow.wait("w", into="w")
    ).then(flow.task("t", outcomes=["ok"], into="t")).then(flow.task("merged"))
    instance = engine.start(flow)
    signal(instance, "w", a=1)
    complete(instance, "t", b=2)
    complete(instance, "merged", c=3)
    at = instance.tasks.get(node="t").completed_at
    task = {"outcome": "ok", "by": None, "at": at, "data": {"b": 2}}
    assert fresh(instance).variables == {"s": [1], "w": {"a": 1}, "t": task, "c": 3}


def test_a_step_cannot_change_variables_in_place(flow):
    def meddle(ctx):
        ctx.variables["list"].append(2)
        ctx.instance.variables["list"].append(3)
        return {"other": 1}

    def assign(ctx):
        ctx.variables["list"] = []

    flow.begin.then(flow.step(meddle)).then(flow.step(assign))
    instance = engine.start(flow, variables={"list": [1]})
    assert fresh(instance).variables == {"list": [1], "other": 1}
    assert "TypeError" in incident(instance).message


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_steps_that_set_one_variable_the_later_to_commit_wins(flow, order):
    flow.begin.then(*(noting(flow, id, {"last": id, id: 1}, background=True) for id in "ab"))
    instance = engine.start(flow)
    claimed = [jobs.fetch_one(), jobs.fetch_one()][::order]
    for job in claimed:
        jobs.perform(job, Heartbeat())
    assert fresh(instance).variables == {"a": 1, "b": 1, "last": claimed[-1].token.node}


def test_unset_variables_removes_them_and_has_conditions_read_again(flow):
    flow.begin.then(flow.condition("c", "not defined(hold)")).then(flow.wait("w"))
    instance = engine.start(flow, variables={"hold": True, "kept": 1})
    engine.unset_variables(instance, ["hold", "never set"])
    assert instance.variables == {"kept": 1}
    assert instance.tokens.live().get().node == "w"
    with pytest.raises(InvalidInput, match="is a list"):
        engine.unset_variables(instance, "kept")
