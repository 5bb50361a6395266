"""Finding, in a finished draft, each gap: a place at which a function must or may be bound.

A gap is identified by a node's id and a role, such as "run" or "inputs:amount".
"""

from collections.abc import Iterator

from orchestra.core.graph import functions
from orchestra.core.graph.fields import Raw
from orchestra.core.graph.problems import Problem, Urgency
from orchestra.core.values.mistakes import show
from orchestra.formats.bpmn import dialects, look_alikes
from orchestra.formats.bpmn.formulas import Formula
from orchestra.formats.bpmn.reader import Reader

_MAPS = ("inputs", "outputs", "values")


def find(reader: Reader) -> None:
    """Finish each formula in the draft, and record each function that the site has yet to bind."""
    draft = reader.draft
    for node in draft.nodes:
        for role, holder, key in list(_formulas_in(node)):
            _finish_formula(reader, node["id"], role, holder, key)
        _offer_a_key(reader, node)
    for flow in draft.flows:
        if isinstance(when := flow.get("when"), Formula):
            _finish_formula(reader, flow["source"], f"condition:{when.flow}", flow, "when")
    _warn_of_signals_that_are_messages_too(reader)
    look_alikes.warn_of_documentation(reader)
    file = draft.from_a_file
    # A twin runs the function that is bound to another step, so it needs none of its own.
    twins = {twin for steps in file.twins.values() for twin in steps}
    for id, role in functions.needed({"nodes": draft.nodes, "flows": draft.flows}):
        if not ((id, role) in draft.bindings or (id, role) in file.gaps or id in twins):
            reader.need(id, role, "needs a function")


def _warn_of_signals_that_are_messages_too(reader: Reader) -> None:
    for name, element in reader.signals.items():
        # In an export, a broadcast is written as a signal, and the wait for it as a message.
        if name in reader.messages and not reader.dialect.is_export:
            what = f"has the signal {show(name)}, which is also the name of a message"
            reader.warn(element, what, "Each would be taken for the other here, so rename one.")


def _formulas_in(node: Raw) -> Iterator[tuple[str, Raw, str]]:
    """Yield the role of each formula in a node, with the dict and the key that hold it."""
    for option, value in node.items():
        if isinstance(value, Formula):
            yield option, node, option
        for key, inner in value.items() if isinstance(value, dict) else ():
            if isinstance(inner, Formula):
                # A role names the place for a handler: "inputs:amount" in a map of variables,
                # "over" in a for-each, and "users" for {"users": {"expression": …}}.
                role = f"{option}:{key}" if option in _MAPS else key
                yield option if role == "expression" else role, value, key


def _finish_formula(reader: Reader, node: str, role: str, holder: Raw, key: str) -> None:
    """Replace the `Formula` at `holder[key]` with what the document is to hold.

    That is its plain text, a reference to a function if it is code, or "null" and a problem if it
    does not parse. The place is recorded, so that a handler can replace the expression later.
    """
    formula: Formula = holder[key]
    element = formula.flow or reader.picture.origins.get(node, node)
    holder[key] = str(formula)
    reader.draft.from_a_file.places[node, role] = (holder, key)
    shown = show(" ".join(formula.original.split()), 120)
    if formula.is_code:
        holder[key] = {"role": role}
        # A gap that was recorded while the element was read keeps its own message.
        if (node, role) not in reader.draft.from_a_file.gaps:
            reader.need(node, role, f"needs a function that stands for {shown}", element=element)
    elif mistake := dialects.mistake_in(holder[key]):
        message = f"{element!r} has an expression that cannot be read: {mistake}."
        reader.draft.problems.append(Problem(element, message, mistake.hint))
        # A stand-in that parses, so that the one mistake is not reported a second time.
        holder[key] = "null"
    elif formula.doubt:
        what = f"has the expression {shown}, which {formula.doubt}"
        reader.need(node, role, what, Urgency.EXPECTED, element=element)
    else:
        look_alikes.warn_of_an_expression(reader, element, formula)


def _offer_a_key(reader: Reader, node: Raw) -> None:
    """Let a handler supply the correlation key of a message node that has none.

    Camunda 7's files have no keys, since the sender says which instance is meant. So a wait in such
    a file also gets a warning.
    """
    option = {"receive": "match", "message": "match", "send": "key"}.get(node["kind"])
    if option is None or option in node or node.get("message") not in reader.messages:
        return
    # Binding a handler for this role puts its function at `node[option]`.
    reader.draft.from_a_file.places[node["id"], option] = (node, option)
    if option == "match" and reader.dialect.juel and not reader.dialect.is_export:
        what = (
            f"waits for {show(node['message'])} with no key, so the instance that has waited"
            " longest gets it. Send it with to=, or match it to a key"
        )
        reader.need(node["id"], option, what, Urgency.OFFERED)
