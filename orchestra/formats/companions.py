"""Completing what was read of a BPMN file with the decisions and forms that lie beside it.

The reader has recorded a gap, which is an error or a warning, for each node that lacks a function
or a form. Supplying one removes the gap.
"""

import re
from collections.abc import Iterable
from os import PathLike
from typing import Any

from orchestra.core.graph.document import BEGIN
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.problems import Gap, Problem, Urgency
from orchestra.core.values.mistakes import show, suggest
from orchestra.formats import dmn
from orchestra.formats.bpmn.elements import setting
from orchestra.formats.bpmn.forms import START
from orchestra.formats.bpmn.reader import DecisionUse, FormUse, Reader
from orchestra.formats.deciding import SHAPES, Decider
from orchestra.formats.forms.files import FormFile, read_inline, read_json
from orchestra.formats.forms.folders import FormFolder

Path = str | PathLike[str]
DecisionFiles = dmn.Decisions | Path | bytes | Iterable[Path | bytes] | None
FormFiles = bool | Path | Iterable[Path] | FormFolder | None

CORRECT_THE_DECISION = "Correct the decision."
_OF_AN_EXTERNAL_STEP = ("background", "topic", "all_inputs")
_WEB_PAGE = re.compile(r"^(embedded:|app:|https?:|/)|\.(x?html?|jsf)$")


class Companions:
    """The decisions and forms that are given with a BPMN file.

    With `external`, steps that name a job topic are left for external workers to fetch. Without
    `has_every_form`, a form that is not among those given is only a warning.
    """

    def __init__(
        self,
        decisions: DecisionFiles,
        forms: FormFiles,
        *,
        external: bool,
        has_every_form: bool = True,
    ) -> None:
        if not (decisions is None or isinstance(decisions, dmn.Decisions)):
            decisions = dmn.Decisions.from_dmn(decisions)
        self._decisions = decisions
        self._applies_forms = forms is not None and forms is not False
        if not isinstance(forms, FormFolder):
            forms = FormFolder([] if isinstance(forms, bool | None) else forms)
        self._forms = forms
        self._external = external
        self._has_every_form = has_every_form

    def apply(self, reader: Reader, options: dict[str, Any]) -> None:
        """Bind the decisions and forms that a process refers to.

        `options` are the workflow's. The file's start form is added to them, unless they have one.
        """
        for id, topic in reader.topics.items() if self._external else ():
            _make_external(reader.draft, id, topic)
        for warning in reader.unless_external if self._external else ():
            reader.draft.from_a_file.warnings.remove(warning)
        for decision in reader.decisions:
            self._decide(reader, decision)
        for use in reader.forms:
            is_replaced = use.node == START and options.get("start_form")
            if is_replaced or not self._applies_forms:
                continue
            # A start form from a file cannot make a subject, and so would not be offered anyway.
            is_of_no_use = use.node == START and options.get("subject")
            is_needed = self._has_every_form and not (is_of_no_use or _is_a_web_page(use))
            form = self._form(reader, use, is_needed=is_needed)
            if form and use.node == START:
                _offer_start_form(reader, use, form, options)
            elif form:
                reader.draft.supply(use.node, "form", form)
                reader.draft.from_a_file.gaps.pop((use.node, "form"), None)
        if options.get("start_form"):
            _confine_to_starters(reader, options)

    def _decide(self, reader: Reader, use: DecisionUse) -> None:
        """Bind a step to the decision that it calls, or record why that decision cannot run."""
        # With no decisions, or a shape of result that a `Decider` cannot give, the step keeps the
        # gap that asks the site for a function.
        if not self._decisions or use.shape not in SHAPES:
            return
        decision = dmn.find(self._decisions, use.reference)
        if decision is None:
            what = f"calls the decision {show(use.reference)}, which is none of those given"
            known = [each.id for each in dmn.every(self._decisions)]
            reader.fault(use.node, what, suggest(use.reference, known))
            return
        if decision.problems:
            what = f"cannot run the decision {decision.name!r}: {decision.problems[0]}"
            reader.fault(use.node, what, CORRECT_THE_DECISION)
            return
        file = reader.draft.from_a_file
        element = reader.picture.origins[use.node]
        for warning in decision.warnings:
            message = f"{element!r} runs the decision {decision.name!r}."
            file.warnings.append(Problem(element, message, warning))
        node = next(node for node in reader.draft.nodes if node["id"] == use.node)
        shape = use.shape
        # Each output becomes a variable, so the step has no `into`. `replaceable` has the options
        # to restore if a handler takes the decision's place, where None removes one.
        if shape == "outputs":
            file.replaceable[use.node] = {"into": node.pop("into", None)}
        elif "into" not in node:  # As Camunda 7 calls it, for an output mapping to read.
            node["into"] = "decisionResult"
            file.replaceable[use.node] = {"into": None}
            shape = shape and "resultList"  # The shape that a file asks for is its variable's.
        reader.draft.supply(use.node, "run", Decider(self._decisions, decision, shape))
        file.gaps.pop((use.node, "run"), None)  # It is gone already if two nodes have one id.

    def _form(self, reader: Reader, use: FormUse, *, is_needed: bool) -> type | None:
        """Return the form's class. If it is missing or faulty, record a gap and return None.

        The gap is an error, which also blocks the task, unless the form is missing and not needed.
        """
        missing = f"has the form {use.reference[:100]!r}, which is none of those given"
        if use.embedded:
            form_file: FormFile | None = read_json(use.embedded)
        else:
            form_file = self._forms.find(use.reference) if use.reference else None
            if form_file is None and (form_file := read_inline(use.element)) and use.reference:
                reader.warn(use.element, missing, "The fields in the diagram are asked instead.")
        gaps = reader.draft.from_a_file.gaps
        if form_file is None and not use.reference:  # Its `formData` has no fields.
            gaps.pop((use.node, "form"), None)
            return None
        if form_file is None or form_file.problems:
            what, remedy = missing, "Give its file too"
            if form_file:
                remedy = "Correct the form"
                what = f"has a form that cannot be shown: {form_file.problems[0].rstrip('.')}"
            own = f"flow.handler({use.node!r}, role='form')" if use.node else "start_form="
            problem = reader.problem(use.element, what, f"{remedy}, or bind your own with {own}.")
            urgency = Urgency.FAULTY if form_file or is_needed else Urgency.IGNORED
            gaps[use.node, "form"] = Gap(problem, urgency)
            return None
        for warning in form_file.warnings:
            reader.warn(use.element, "has a form of which a part is ignored", warning)
        return form_file.form_class


def _is_a_web_page(use: FormUse) -> bool:
    """Say whether a form is a page of another application, which its engine does not enforce."""
    external = setting(use.element, "zeebe:formDefinition", "externalReference")
    is_a_page = _WEB_PAGE.search(use.reference) or use.reference == external
    return bool(is_a_page) and not use.reference.endswith(".form")


def _make_external(draft: Draft, id: str, topic: str) -> None:
    """Make a step a job that external workers fetch by `topic`. Binding a handler undoes that."""
    node = next(node for node in draft.nodes if node["id"] == id)
    # Binding a handler removes each option that is None here, which undoes the next line.
    draft.from_a_file.replaceable[id] = dict.fromkeys(_OF_AN_EXTERNAL_STEP)
    node |= {"background": True, "topic": topic, "all_inputs": True}
    draft.from_a_file.gaps.pop((id, "run"), None)


def _offer_start_form(reader: Reader, use: FormUse, form: type, options: dict[str, Any]) -> None:
    """Make the file's form the workflow's start form, or record why it cannot be."""
    why_not = ""
    if options.get("subject"):
        why_not = "it cannot make the workflow's subject"
    # An empty list means that the file names starters who cannot be read as groups.
    elif reader.starters == [] and options.get("starters") is None:
        why_not = "who may start it is no list of groups"
    elif reader.entries.get(use.element) != BEGIN:
        why_not = "it is on a start that waits for a message"
    if not why_not:
        options["start_form"] = form
        return
    what = f"has a form that is not offered, since {why_not}"
    problem = reader.problem(use.element, what, "Pass start_form= and starters=.")
    reader.draft.from_a_file.gaps[START, "form"] = Gap(problem, Urgency.IGNORED)


def _confine_to_starters(reader: Reader, options: dict[str, Any]) -> None:
    """Limit the start form to the file's candidate starter groups, unless `starters` is given."""
    gaps = reader.draft.from_a_file.gaps
    # There is a start form now, so the warnings that `bpmn.forms` recorded no longer hold.
    gaps.pop((START, "form"), None)
    if gaps.pop((START, "starters"), None) and options.get("starters") is None:
        options["starters"] = reader.starters  # It is nobody, if they could not be read.
        if not reader.starters:
            what = "says who may start it in a way that cannot be read, so nobody may"
            reader.warn(reader.process, what, "Pass starters=.")
