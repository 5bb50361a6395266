"""What must hold of the kernel for any workflow."""

from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from django.db import transaction
from hypothesis import assume, given
from hypothesis import strategies as st

from orchestra import engine
from orchestra.core import soundness
from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.memory import MemoryHost
from orchestra.core.kernel.triggers.instances import Start
from orchestra.core.kernel.triggers.waits import FireNow, Signal
from orchestra.definition.catalogue import catalogue
from orchestra.models import Instance, Token
from orchestra.store import invariants
from tests.core.kernel.blocks import blocks, build
from tests.core.kernel.reference import Reference
from tests.generating import examples

NOW = datetime(2030, 1, 1, tzinfo=UTC)
choices = st.lists(st.integers(0, 11), min_size=1, max_size=20)


def run_code(call):
    function = catalogue.find(call.token.instance.workflow).bindings[call.token.node, call.role]
    return function(SimpleNamespace(variables=call.variables))


@examples(400)
@given(blocks, choices)
def test_the_kernel_does_what_the_reference_does_and_ends(block, picks):
    trace, reference = [], Reference(block)
    build(block, trace=trace)
    host = MemoryHost({found.name: found.graph for found in catalogue.all_in_code()}, run_code)
    instance = host.new_instance("w", NOW)
    host.instances[instance.id] = instance
    trigger = Start(instance_id=instance.id)
    for turn in range(5_000):
        host.commit(delta := decide(host, trigger, NOW))
        parked = [t for t in host.rows.values() if t.status == "parked" and t.waits_for != "slot"]
        parked.sort(key=lambda token: (token.node, token.id))
        # Within one event, parallel branches may run in any order.
        assert Counter(trace) == Counter(reference.trace)
        assert delta.incidents == {}
        assert [token.node for token in parked] == [wait[0] for wait in reference.waiting()]
        if not parked:
            break
        index = picks[turn % len(picks)] % len(parked)
        reference.answer(index)
        names = {"instance_id": parked[index].instance.id, "token_id": parked[index].id}
        timer = parked[index].waits_for == "timer"
        trigger = FireNow(**names) if timer else Signal(**names, outcome=None, variables={})
    assert host.instances[instance.id].status == "completed"
    assert reference.finished is True
    assert not any(other.live for other in host.instances.values())


@examples(60)
@given(blocks)
def test_the_deadlock_check_raises_no_false_alarm(block):
    report = soundness.explore(catalogue.find(build(block)).graph)
    assert report.stuck_joins == {}
    assert report.endless_loop is None


def play(flow, picks, disturbed):
    def turn(verb, *arguments):
        if disturbed:
            with transaction.atomic():
                verb(*arguments)
                transaction.set_rollback(True)
        return verb(*arguments)

    root = turn(engine.start, flow)
    parked = Token.objects.filter(status="parked").exclude(waits_for="slot").order_by("node", "pk")
    for pick in picks * 3:
        if tokens := list(parked.all()):
            token = tokens[pick % len(tokens)]
            turn(engine.fire if token.waits_for == "timer" else engine.signal, token.pk)
    assert invariants.violations("default") == []
    return [
        (
            i.status,
            i.variables,
            list(i.events.values_list("sequence", "kind", "node")),
            list(i.tokens.order_by("pk").values_list("node", "status")),
        )
        for i in Instance.objects.filter(root=root).order_by("pk")
    ]


@pytest.mark.django_db
@examples(20)
@given(blocks, choices)
def test_a_run_that_is_rolled_back_and_repeated_at_every_turn_ends_the_same(block, picks):
    assume(block[2])
    flow, endings = build(block), []
    for disturbed in (False, True):
        with transaction.atomic():
            endings.append(play(flow, picks, disturbed))
            transaction.set_rollback(True)
    assert endings[0] == endings[1]
