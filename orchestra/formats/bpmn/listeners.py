"""Placing the steps that stand for the listeners of events, gateways, flows and the process.

A listener is code that the other engine runs as a token enters or leaves an element.
"""

from xml.etree.ElementTree import Element

from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import hooks, supplied
from orchestra.formats.bpmn.reader import Reader


def surround_event(reader: Reader, event: Element) -> None:
    """Add steps for an event's listeners before and after the event's own nodes."""
    before, after = hooks.before_and_after(reader, event)
    # An event that became no node has no place for steps.
    if event not in reader.exits:
        return
    scope = reader.draft.scopes[reader.exits[event]]
    is_in_a_race = bool(reader.races_before(event))
    if event.tag == "endEvent":
        # No node can follow an end.
        before, after = before + after, []
    elif is_in_a_race or not reader.incoming[event] or event.tag == "boundaryEvent":
        before, after = [], before + after  # Nothing can come before it.
    _put_before(reader, event, hooks.add_steps(reader, event, scope, before))
    variables = supplied.add_event_variables(reader, event, scope)
    _put_after(reader, event, variables + hooks.add_steps(reader, event, scope, after))


def place_gateway(reader: Reader, gateway: Element, node: Raw) -> None:
    """Add a gateway, with steps for its listeners after its join and before its split."""
    scope = reader.scope(gateway)
    before, after = hooks.before_and_after(reader, gateway)
    steps = hooks.add_steps(reader, gateway, scope, before + after)
    own = reader.add(gateway, scope, node)
    if steps and "join" in node:
        reader.place(gateway, own, *steps, reader.add(gateway, scope, {"kind": "gateway"}, "split"))
    else:
        reader.place(gateway, *steps, own)


def add_to_flow(reader: Reader, flow: Element, source: Element, target: str) -> str:
    """Add steps for a flow's listeners before `target`, and return the flow's new first node."""
    _, taken = hooks.before_and_after(reader, flow)
    steps = hooks.add_steps(reader, flow, reader.draft.scopes[target], taken)
    # A flow has no shape, so its steps are shown at the shape that the flow leaves.
    reader.picture.origins |= dict.fromkeys(steps, source.get("id", ""))
    return reader.chain(*steps, target)[0]


def add_to_process(reader: Reader) -> None:
    """Add steps for the process's listeners after each start event and before each end event.

    A listener thus has a step at each such event. The site binds a function only to the first of
    those steps. The others, called its twins, run the same function.
    """
    process = reader.process
    at_the_start, at_the_end = hooks.before_and_after(reader, process)
    for tag, wanted, put in (
        ("startEvent", at_the_start, _put_after),
        ("endEvent", at_the_end, _put_before),
    ):
        events = [event for event in process if event.tag == tag and event in reader.exits]
        if wanted and not events:
            reader.complain(process, f"has a listener, and no {tag} to run it at", "Draw one.")
        rows = [hooks.add_steps(reader, event, None, wanted, "on_process") for event in events]
        for event, steps in zip(events, rows, strict=True):
            put(reader, event, steps)
        # `rows` has a list of steps for each event, so each column is one listener's steps.
        for first, *others in zip(*rows, strict=True):
            reader.draft.from_a_file.twins[first] = others
            for other in others:
                # `add_steps` asked for a function for each step, but a twin needs none.
                del reader.draft.from_a_file.gaps[other, "run"]
    if at_the_end:
        what = "runs its end listener at each end event that a branch reaches"
        reader.warn(process, what, "To run it once, join the branches before they end.")


def _put_before(reader: Reader, element: Element, steps: list[str]) -> None:
    """Chain steps in front of an element's nodes, so that its incoming flows lead to the steps."""
    if steps:
        reader.entries[element], _ = reader.chain(*steps, reader.entries[element])


def _put_after(reader: Reader, element: Element, steps: list[str]) -> None:
    """Chain steps behind an element's nodes, so that its outgoing flows leave the last step."""
    _, reader.exits[element] = reader.chain(reader.exits[element], *steps)
