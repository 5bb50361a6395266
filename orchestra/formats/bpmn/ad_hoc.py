"""Ad hoc subprocesses, whose activities have no fixed order."""

import json
from xml.etree.ElementTree import Element

from orchestra.core.graph.document import begin_of
from orchestra.formats.bpmn import elements, formulas
from orchestra.formats.bpmn.elements import child, flag
from orchestra.formats.bpmn.formulas import Formula
from orchestra.formats.bpmn.reader import Reader


def wire(reader: Reader, container: Element, firsts: list[Element]) -> None:
    """Start each of `firsts` that is chosen, and end once the completion condition holds."""
    is_sequential = container.get("ordering") == "Sequential"
    has_flows = any(element.tag == "sequenceFlow" for element in container)
    if is_sequential and has_flows:
        what = "a sequential ad hoc subprocess with flows in it"
        reader.refuse(container, what, "Put each chain of activities into a subprocess.")
    if elements.extensions(container, "zeebe:taskDefinition"):
        what = "an ad hoc subprocess that a job worker directs"
        reader.refuse(container, what, "Choose its activities with activeElementsCollection.")
    chosen = formulas.expression(
        reader, elements.setting(container, "zeebe:adHoc", "activeElementsCollection")
    )
    if not chosen:
        what = "runs each of its activities once, since nothing in the file chooses among them"
        reader.warn(container, what, "To let someone choose, draw a task and an inclusive gateway.")
    wiring = _Wiring(reader, container, chosen)
    if is_sequential:
        wiring.one_after_another(firsts)
    else:
        wiring.side_by_side(firsts)


class _Wiring:
    def __init__(self, reader: Reader, container: Element, chosen: Formula) -> None:
        self._reader = reader
        self._container = container
        self._scope = reader.id(container)
        self._chosen = chosen
        self._is_complete = formulas.formal(reader, child(container, "completionCondition"))
        cancels = flag(container, "cancelRemainingInstances", True)
        self._done = (
            self._add({"kind": "end", "terminate": cancels}, "done") if self._is_complete else ""
        )

    def one_after_another(self, activities: list[Element]) -> None:
        last = self._begin(activities)
        for number, activity in enumerate(activities, 1):
            choice, after = self._gateway(f"may{number}"), self._gateway(f"past{number}")
            self._reader.chain(last, choice)
            self._start_if_chosen(choice, activity, otherwise=after)
            self._test_after(activity, otherwise=after)
            last = after

    def side_by_side(self, firsts: list[Element]) -> None:
        reader = self._reader
        begin = self._begin(firsts)
        idle = self._add({"kind": "end"}, "idle")
        for number, activity in enumerate(firsts, 1):
            choice = self._gateway(f"may{number}")
            reader.chain(begin, choice)
            self._start_if_chosen(choice, activity, otherwise=idle)
        sources = {reader.ends(flow)[0] for flow in self._container if flow.tag == "sequenceFlow"}
        for element in self._container:
            is_aside = flag(element, "triggeredByEvent") or flag(element, "isForCompensation")
            is_last = element in reader.hosts and element not in sources
            if is_last and not is_aside:
                self._test_after(element, otherwise=idle)

    def _begin(self, firsts: list[Element]) -> str:
        """Return the node from which the activities start, once all that are chosen are known."""
        if not self._chosen:
            return begin_of(self._scope)
        ids = json.dumps([activity.get("id", "") for activity in firsts], ensure_ascii=False)
        are_known = self._chosen.edited(
            lambda text: f"count(union({ids}, ({text}\n))) = {len(firsts)}"
        )
        are_known.flow = self._container.get("id", "")
        test, known = self._gateway("chosen"), self._add({"kind": "gateway"}, "known")
        self._reader.chain(begin_of(self._scope), test)
        self._reader.draft.add_flow(test, known, when=are_known)
        return known

    def _start_if_chosen(self, choice: str, activity: Element, otherwise: str) -> None:
        draft, entry = self._reader.draft, self._reader.entries[activity]
        if not self._chosen:
            draft.add_flow(choice, entry)
            return
        id = json.dumps(activity.get("id", ""))
        is_chosen = self._chosen.edited(lambda text: f"list contains(({text}\n), {id})")
        is_chosen.flow = activity.get("id", "")
        draft.add_flow(choice, entry, when=is_chosen)
        draft.add_flow(choice, otherwise, default=True)

    def _test_after(self, activity: Element, otherwise: str) -> None:
        reader = self._reader
        if not self._is_complete:
            reader.chain(reader.exits[activity], otherwise)
            return
        test = reader.add(activity, self._scope, {"kind": "gateway", "split": "first"}, "last")
        is_complete = self._is_complete.edited(str)
        is_complete.flow = self._container.get("id", "")
        reader.chain(reader.exits[activity], test)
        reader.draft.add_flow(test, self._done, when=is_complete)
        reader.draft.add_flow(test, otherwise, default=True)

    def _gateway(self, suffix: str) -> str:
        return self._add({"kind": "gateway", "split": "first"}, suffix)

    def _add(self, node: dict[str, object], suffix: str) -> str:
        return self._reader.add(self._container, self._scope, node, suffix)
