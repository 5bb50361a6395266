"""Code that another engine runs around an element, such as a listener. Each becomes a step."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from orchestra.core.graph.problems import Urgency
from orchestra.formats.bpmn import elements, implementations, supplied
from orchestra.formats.bpmn.elements import child, extensions, text
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.unread import note_all_read

EXECUTION_LISTENERS = ("camunda:executionListener", "zeebe:executionListener")
TASK_LISTENERS = ("camunda:taskListener", "zeebe:taskListener")
_SCRIPTS = {
    "spiffworkflow:preScript": "before",
    "spiffworkflow:postScript": "after",
    "drools:onEntry-script": "before",
    "drools:onExit-script": "after",
}
# Zeebe's words for what happens to a task, and Camunda 7's.
_SYNONYMS = {"creating": "create", "completing": "complete", "assigning": "assignment"}
# The moments at which code can run, in their order.
_BEFORE = ("map_in", "start", "before", "create")
_AFTER = ("complete", "after", "end", "take", "map_out")


@dataclass(frozen=True)
class Hook:
    """A piece of foreign code at an element, for which the site is asked to bind a function."""

    moment: str
    what: str  # Describes the code, for the message that asks for a function.
    urgency: Urgency = Urgency.NEEDED
    topic: str = ""  # The job type, if Camunda 8 gives the listener to a worker.


def before_and_after(reader: Reader, element: Element) -> tuple[list[Hook], list[Hook]]:
    """Return the hooks to run before an element, and those to run after it, each in order."""
    hooks = [
        *_listeners(reader, element),
        *_scripts(reader, element),
        *_data_mappings(reader, element),
    ]
    before = [hook for moment in _BEFORE for hook in hooks if hook.moment == moment]
    return before, [hook for moment in _AFTER for hook in hooks if hook.moment == moment]


def moment_of(listener: Element) -> str:
    """Return the event on which a listener runs, in Camunda 7's words."""
    event = listener.get("event") or listener.get("eventType") or ""
    return _SYNONYMS.get(event, event)


def add_steps(
    reader: Reader, element: Element, scope: str | None, hooks: list[Hook], prefix: str = "on"
) -> list[str]:
    """Add a step for each hook, with an id such as `review:on_start`, and return the ids."""
    counts: Counter[str] = Counter()
    ids = []
    for hook in hooks:
        counts[hook.moment] += 1
        number = counts[hook.moment] if counts[hook.moment] > 1 else ""
        id = reader.add(element, scope, {"kind": "step"}, f"{prefix}_{hook.moment}{number}")
        # `add` gave the step the element's name, which belongs to the element's main node.
        reader.draft.labels.pop(id, None)
        # Lets the site bind a handler, whose options then become the step's.
        reader.draft.from_a_file.replaceable[id] = {}
        reader.need(id, "run", f"needs a function for {hook.what}", hook.urgency)
        # The workflow can run without such code, so the step does nothing until a handler comes.
        if hook.urgency is Urgency.EXPECTED:
            reader.draft.supply(id, "run", supplied.nothing)
        if hook.topic:
            reader.topics[id] = hook.topic
        ids.append(id)
    return ids


def _listeners(reader: Reader, element: Element) -> Iterator[Hook]:
    """Yield a hook for each listener that can run as a step, and warn of the other listeners."""
    for listener in extensions(element, *EXECUTION_LISTENERS, *TASK_LISTENERS):
        moment = "take" if element.tag == "sequenceFlow" else moment_of(listener) or "start"
        what = f"its {moment[:20]} listener{implementations.describe_code(listener)}"
        if moment in _BEFORE + _AFTER:
            is_a_job = listener.tag.startswith("zeebe:")
            yield Hook(moment, what, topic=listener.get("type", "") if is_a_job else "")
        else:
            hint = "Connect a receiver to the signal task_opened or task_closed."
            reader.warn(element, f"does not run {what}", hint)
        note_all_read(listener)


def _scripts(reader: Reader, element: Element) -> Iterator[Hook]:
    """Yield a hook for each script that runs before or after an element.

    The workflow can run without these. They are skipped, with a warning, until a function is bound.
    """
    for script in extensions(element, *_SCRIPTS):
        moment = _SCRIPTS[script.tag]
        if body := " ".join("".join(script.itertext()).split()):
            what = f"the script that runs {moment} it ({body[:60]!r}), and passes over it till then"
            yield Hook(moment, what, Urgency.EXPECTED)
        note_all_read(script)


def _data_mappings(reader: Reader, element: Element) -> Iterator[Hook]:
    """Yield a hook for the code or the data associations that transform inputs or outputs."""
    mapper = element.get("camunda:variableMappingClass")
    mapper = mapper or element.get("camunda:variableMappingDelegateExpression")
    for way, moment in (("Input", "map_in"), ("Output", "map_out")):
        links = elements.children(element, f"data{way}Association")
        if mapper:
            yield Hook(moment, f"its {way.lower()} mapping ({mapper[:80]})")
        elif any(map(_transforms, links)):
            yield Hook(moment, f"the data that it transforms on {way.lower()}")
        else:
            for link in links:
                _warn_of_renaming(reader, element, link)
        for link in links:
            # The hook or the warning covers the association, so it is not reported as ignored.
            note_all_read(link)


def _transforms(link: Element) -> bool:
    """Say whether a data association computes a value, and does not merely pass one on."""
    source = child(child(link, "assignment"), "from")
    return bool(text(child(link, "transformation")) or text(source))


def _warn_of_renaming(reader: Reader, element: Element, link: Element) -> None:
    """Warn of a data association whose two ends have different names.

    All nodes share one set of variables, so an association that keeps the name needs no copying.
    """
    ends = [reader.find(text(child(link, end))) for end in ("sourceRef", "targetRef")]
    names = [elements.name_of(end) for end in ends]
    # A loop's associations lead to its collection, and `loops` follows them whatever their names.
    is_repeated = any(part.tag.endswith("LoopCharacteristics") for part in element)
    is_passed = any(end is not None and end.tag in ("dataInput", "dataOutput") for end in ends)
    if is_passed and all(names) and names[0] != names[1] and not is_repeated:
        what = f"does not copy {names[0][:60]!r} to {names[1][:60]!r}"
        reader.warn(element, what, "Use one name for both, or copy it in a handler.")
