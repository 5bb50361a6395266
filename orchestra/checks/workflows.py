"""Checks on every workflow, and on every toolbox as if it were one."""

from collections.abc import Iterator
from typing import Any

from django.core import checks
from django.core.checks import CheckMessage, Error
from django.db.models import Model
from django.forms import BaseForm, BaseFormSet, BaseInlineFormSet, BaseModelForm, BaseModelFormSet

from orchestra.checks.lanes import check_lanes
from orchestra.checks.messages import check_unique_starts
from orchestra.checks.toolboxes import as_a_workflow, check_offers
from orchestra.core import soundness
from orchestra.core.graph import functions, validation
from orchestra.core.graph.document import CLEANUP
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.problems import Problem, Urgency, handler_line
from orchestra.core.graph.specs import CallSpec, StepSpec
from orchestra.core.graph.validation import unrouted_outcomes
from orchestra.core.values.masking import is_secret
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.definition.limits import allowance_fault
from orchestra.definition.toolbox import toolboxes
from orchestra.engine.forms import wait_forms

E013 = "orchestra.E013"


def check_workflows(**kwargs: Any) -> list[CheckMessage]:
    messages: list[CheckMessage] = []
    for definition in catalogue.all_in_code():
        messages += _check_workflow(definition)
    of_toolboxes = {toolbox: as_a_workflow(toolbox) for toolbox in toolboxes.values()}
    for toolbox, definition in of_toolboxes.items():
        for message in [*_check_workflow(definition), *check_offers(toolbox)]:
            message.obj = toolbox
            messages.append(message)
    definitions = [*catalogue.all_in_code(), *of_toolboxes.values()]
    return [*messages, *_check_shared_limits(definitions), *check_lanes()]


def _check_shared_limits(definitions: list[Definition]) -> Iterator[CheckMessage]:
    """Require all steps that share a named limit to give it the same numbers."""
    first_uses: dict[str, tuple[str, object]] = {}
    for definition in definitions:
        name = definition.name
        for node in () if definition.problems else definition.graph.nodes.values():
            if isinstance(node, StepSpec) and (limit := node.limit) and limit.name:
                numbers = (limit.concurrency, limit.rate, limit.per, limit.key is None)
                where, first = first_uses.setdefault(limit.name, (f"{name}.{node.id}", numbers))
                if numbers != first:
                    message = (
                        f"The limit {limit.name!r} of {node.id!r} differs from that of {where}."
                    )
                    yield Error(message, "Give both steps the same Limit.", name, "orchestra.E015")


def _check_workflow(definition: Definition) -> Iterator[CheckMessage]:
    name = definition.name
    subject = definition.subject
    for problem in definition.problems:
        yield Error(problem.message, hint=problem.hint, obj=name, id="orchestra.E010")
    # These checks need a graph that has compiled.
    if not definition.problems:
        yield from _check_handlers(definition)
        yield from _check_what_is_ignored(definition)
        yield from check_unique_starts(definition.graph)
        yield from _check_calls(name, definition.graph)
        yield from _check_clocks(name, definition.graph)
        yield from _check_soundness(name, definition.graph)
    yield from _check_forms(definition)
    yield from _check_masked_facts(definition)
    if subject is not None and not _is_a(subject, Model):
        message = f"Its subject, {show(subject)}, is not a model."
        yield Error(message, hint="Pass the model class.", obj=name, id="orchestra.E011")


def _check_handlers(definition: Definition) -> Iterator[CheckMessage]:
    """Yield an error for each function that the workflow needs and that nobody has bound.

    Two cases arise only in a workflow that was read from a BPMN file. A twin is a step that runs
    the function bound to another step, so only that other step is reported. A gap is the file
    reader's record of a place that needs Python, with a message in the file's own terms.
    """
    for node, role in functions.needed(definition.graph.document.dump()):
        if (node, role) in definition.bindings or node in definition.twin_steps:
            continue
        name = definition.labels.get(node)
        label = f" ({name})" if name else ""
        lack = "function" if role == "run" else f"Python for its {role}"
        message = f"{node!r}{label} has no {lack}."
        problem = Problem(node, message, "", handler=handler_line(node, role))
        gap = definition.gaps.get((node, role))
        # Prefer the gap's message if the file has a mistake there, if what is missing is not a
        # step's own function, or if the gap is about another element than this node.
        if gap and (gap.urgency is Urgency.FAULTY or role != "run" or gap.problem.node != node):
            problem = gap.problem
        yield Error(problem.message, problem.hint, definition.name, "orchestra.E014")


def _check_what_is_ignored(definition: Definition) -> Iterator[CheckMessage]:
    """Yield one warning that lists each part of a workflow's file that has no effect.

    There may be dozens. `definition.picture` is the diagram, which only a BPMN workflow has.
    """
    warnings = list(definition.warnings)
    if definition.picture:
        warnings += validation.of_a_drawing(definition.graph, warnings=True)
    if warnings:
        lines = "".join(f"\n\t  {line}" for line in dict.fromkeys(map(str, warnings)))
        hint = "Once none of this matters, add orchestra.W011 to SILENCED_SYSTEM_CHECKS."
        message = f"It does not do all that its file says:{lines}"
        yield checks.Warning(message, hint, definition.name, "orchestra.W011")


def _check_masked_facts(definition: Definition) -> Iterator[CheckMessage]:
    """Warn of each name in `facts=` that is masked, since people would decide without its value."""
    facts = definition.facts
    for name in facts.names:
        if is_secret(name) and name not in facts.private:
            message = f"The fact {name!r} has the name of a secret, so people see only a mask."
            hint = "Rename it, set ORCHESTRA['MASK'], or list it in private_facts=."
            yield checks.Warning(message, hint, definition.name, "orchestra.W017")


def _check_forms(definition: Definition) -> Iterator[CheckMessage]:
    """Yield an error for each form of a task, a wait or the start that cannot be used."""
    name = definition.name
    subject = definition.subject
    for fault in definition.faulty_forms.values():
        yield Error(fault.message, fault.hint, name, E013)
    for (node, role), form in definition.bindings.items():
        is_a_wait = node in definition.nodes and definition.nodes[node]["kind"] == "wait"
        problem_of = _wait_form_problem if is_a_wait else _task_form_problem
        if role == "form" and (problem := problem_of(form, subject)):
            yield Error(problem[0].format(f"of {node!r}", show(form)), problem[1], name, E013)
    form = definition.requests.start_form
    if form is not None and (problem := _start_form_problem(form, subject)):
        yield Error(problem[0].format("that starts it", show(form)), problem[1], name, E013)


def _task_form_problem(form: Any, subject: Any) -> tuple[str, str] | None:
    """Return a message and a hint if a task cannot use this form, or else None.

    The message has `{}` placeholders for where the form is used and for the form's name.
    """
    if not _is_a(form, BaseForm | BaseFormSet):
        return "The form {}, {}, is not a form class.", "Pass a Form, a ModelForm or a formset."
    if _is_a(form, BaseModelForm) and not _is_a(subject, form._meta.model or Model):
        hint = "Give the workflow its model as subject=."
        return "The ModelForm {} does not edit the workflow's subject.", hint
    if _is_a(form, BaseModelFormSet):
        # Nothing is a subclass of `()`, so a model formset that is not inline is always refused.
        parent = form.fk.related_model if _is_a(form, BaseInlineFormSet) else ()
        if not _is_a(subject, parent):
            hint = "Make it with inlineformset_factory, for the workflow's subject."
            return "The formset {} does not edit the subject's own rows.", hint
    return None


def _wait_form_problem(form: Any, subject: Any) -> tuple[str, str] | None:
    """Do as `_task_form_problem` does, for the form that a signed link shows."""
    if wait_forms.is_usable(form):
        return None
    hint = "Pass a Form, and no ModelForm or formset. Let a step save its answers."
    return "The form {}, {}, cannot be shown by a signed link.", hint


def _start_form_problem(form: Any, subject: Any) -> tuple[str, str] | None:
    """Do as `_task_form_problem` does, for the form that starts a workflow."""
    if not _is_a(form, BaseForm):
        return "The form {}, {}, is not a form class.", "Pass a Form or a ModelForm."
    makes_subject = _is_a(form, BaseModelForm) and _is_a(form._meta.model, subject or Model)
    if subject is not None and not makes_subject:
        return "The form {} does not create the subject.", "Pass a ModelForm of its model."
    return None


def _is_a(kind: Any, base: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _check_calls(name: str, graph: Graph) -> Iterator[CheckMessage]:
    """Yield an error for each call of a workflow that is not defined.

    A call with `chooses` computes the workflow's name as it runs, and so cannot be checked. On a
    site that has a toolbox, the name may be a design's, which only the doctor can tell.
    """
    for node in graph.nodes.values():
        if isinstance(node, CallSpec) and not node.chooses and not catalogue.in_code(node.workflow):
            message = f"{node.id!r} calls {node.workflow!r}, which is not defined in code."
            hint = suggest(node.workflow, catalogue.names_in_code())
            if toolboxes:
                yield checks.Info(message, f"It must be a design. {hint}", name, "orchestra.I002")
            else:
                yield Error(message, hint, name, "orchestra.E012")


def _check_clocks(name: str, graph: Graph) -> Iterator[CheckMessage]:
    """Warn if `cleanup_allowance` does not fit the timeouts, or is missing though needed.

    The allowance is the last part of a timeout, which is reserved for the workflow's `cleanup`
    branch and its compensations. Without an allowance, neither runs when the instance times out.
    """
    options = graph.document.options
    allowance = options.cleanup_allowance
    timeouts = (options.timeout, options.run_timeout)
    cleans = CLEANUP in graph.nodes or any(map(graph.compensable, graph.nodes))
    if fault := allowance_fault(allowance, *timeouts):
        # This is only a warning, since each start may give other timeouts or another allowance.
        yield checks.Warning(fault, "Fix it here, or in each start().", name, "orchestra.W004")
    elif cleans and any(timeouts) and not allowance:
        message = "Its cleanup and compensations will not run when it times out."
        yield checks.Warning(message, "Give it a cleanup_allowance.", name, "orchestra.W005")


def _check_soundness(name: str, graph: Graph) -> Iterator[CheckMessage]:
    """Warn of outcomes that no flow takes, joins that can get stuck, and loops with no exit."""
    for problem in unrouted_outcomes(graph):
        yield checks.Warning(problem.message, problem.hint, name, "orchestra.W003")
    report = soundness.explore(graph)
    for problem in report.stuck_joins.values():
        yield checks.Warning(problem.message, problem.hint, name, "orchestra.W001")
    if problem_loop := report.endless_loop:
        yield checks.Warning(problem_loop.message, problem_loop.hint, name, "orchestra.W002")
    if report.gave_up:
        message = "The deadlock check gave up: the workflow has too many states."
        hint = "It may be sound. A for-each or a called workflow counts as one wait."
        yield checks.Info(message, hint, name, "orchestra.I001")
