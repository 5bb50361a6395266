"""What an instance remembers of its facts: as they last were, and as they were last answered."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from orchestra.core.kernel import record
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind
from orchestra.core.values.facts import (
    Difference,
    Fact,
    as_edits,
    differences,
    merged,
    side_by_side,
    values_of,
)

# What a task's page shows, by instance id: the facts of its root, and then of its own instance.
Shown = Mapping[UUID, list[Fact]]


class Answered(NamedTuple):
    """The facts of an answer, before and after whatever the answer's own form has edited."""

    before: Shown
    after: Shown


def shown_at(turn: Turn, token: TokenState) -> list[Fact]:
    """Read the facts that a task at this token would show now, or raise `Fault`."""
    instance = token.instance
    own = turn.host.facts(instance, turn.variables(token))
    if instance.id == instance.root_id:
        return own
    root = turn.tree.instance(instance.root_id)
    return side_by_side(turn.host.facts(root, root.variables), own)


def note_start(turn: Turn, instance: InstanceState) -> None:
    """Remember the facts with which a request begins, so that its story can tell of an edit."""
    with suppress(Fault):  # Whatever needs the facts later will report it.
        if facts := turn.host.facts(instance, instance.variables):
            instance.known_facts = facts


def record_change(
    turn: Turn, token: TokenState, instance: InstanceState, changed: list[Difference]
) -> None:
    """Add to the history that some of an instance's facts have changed, as `token` found."""
    turn.record(token, EventKind.FACTS_CHANGED, changes=as_edits(changed))
    instance.known_facts = merged(instance.known_facts, [pair.new for pair in changed])


def note_answer(turn: Turn, token: TokenState, facts: Answered, outcome: str | None) -> None:
    """Record any edit that came before an answer, and make its facts what `ctx.seen` gives."""
    for id, before in facts.before.items():
        instance = turn.tree.instance(id)
        # Where a branch has a value of its own, the instance's has not changed.
        own = token.locals.keys() | token.from_owners.keys()
        shared = [fact for fact in before if fact["name"] not in own]
        if changed := differences(instance.known_facts, shared):
            record_change(turn, token, instance, changed)
        after = [fact for fact in facts.after[id] if fact["name"] not in own]
        instance.known_facts = merged(instance.known_facts, after)
    for place in (token, *turn.tree.callers(token)):
        instance = place.instance
        # Another subject's facts may have the same names, so an ancestor takes none of those.
        ids = [
            id
            for id in facts.after
            if place is token or instance.has_the_subject_of(turn.tree.instance(id))
        ]
        if not ids:
            continue
        opened, answered = (
            values_of(merged(*(shown[id] for id in ids), shown.get(instance.id, ())))
            for shown in facts
        )
        if outcome is None and instance.seen_is_approved:
            # A plain "Done" decides nothing, so an edit since the yes must not pass for approved.
            instance.seen = {
                name: instance.seen.get(name, value) if opened.get(name) == value else value
                for name, value in answered.items()
            }
        else:
            instance.seen = answered
            instance.seen_at = _node_in_the_flow(turn, place)
            if outcome == "approve":
                instance.seen_is_approved = True
            else:
                del instance.seen_is_approved


def _node_in_the_flow(turn: Turn, token: TokenState) -> str:
    """Return the token's node, or for a call, which no flow leads to, that of its function."""
    call = record.call_around(turn, token)
    return (record.function_of(turn, call) if call else token).node


def void_the_answer(turn: Turn, watcher: TokenState, changed: list[Difference]) -> None:
    """Take changed facts out of `ctx.seen`, if `on_change` leads back to the latest answer's node.

    The new round may ask nobody, as for a smaller amount. A step must then not pay the old one.
    """
    instance = watcher.instance
    graph = turn.graph(instance)
    if instance.seen_at not in graph.nodes:
        return
    if graph.downstream([watcher.node]).isdisjoint(graph.around(instance.seen_at)):
        return
    # The answer has counted for the ancestors too, unless they have had another since.
    holders = [instance] + [
        caller.instance
        for caller in turn.tree.callers(watcher)
        if caller.instance.has_the_subject_of(instance)
        if caller.instance.seen_at == _node_in_the_flow(turn, caller)
    ]
    present = {pair.new["name"]: pair.new["value"] for pair in changed}
    for holder in holders:  # A fact that is not watched, such as a total, may have changed too.
        with suppress(Fault):
            present |= values_of(turn.host.facts(holder, None))
    for holder in holders:
        del holder.seen_is_approved
        holder.seen = {name: v for name, v in holder.seen.items() if present.get(name, v) == v}
