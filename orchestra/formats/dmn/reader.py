"""Turns parsed DMN files into decisions, with their requirements and their logic.

A model is one file. Its parts are its decisions, input data, knowledge models (shared functions)
and decision services.
"""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from orchestra.core.expressions.feel.calls import Functions
from orchestra.core.expressions.feel.types import ANY, Type
from orchestra.exceptions import DefinitionError
from orchestra.formats.dmn import java
from orchestra.formats.dmn.boxes import BoxReader, Function, parameters_of
from orchestra.formats.dmn.cells import Cells
from orchestra.formats.dmn.declared import Typed
from orchestra.formats.dmn.fingerprints import set_fingerprints
from orchestra.formats.dmn.itemtypes import Defined, find_type, read_types
from orchestra.formats.dmn.leftovers import leftovers
from orchestra.formats.dmn.model import Decision, InputData, KnowledgeModel, Model, Part, Service
from orchestra.formats.dmn.xml import Dialect, type_name_of

MAX_PARTS = 2000

_PARTS: dict[str, type[Part]] = {
    "decision": Decision,
    "decisionService": Service,
    "businessKnowledgeModel": KnowledgeModel,
    "inputData": InputData,
}
_MEMBERS = ("itemComponent", "contextEntry/variable", "output", "column")


def read(models: list[Model]) -> list[Decision]:
    read_types(models)
    by_id = {model: _read_parts(model) for model in models}
    for model in models:
        for part in model.parts:
            _link(part, by_id)
    for model in models:
        names = _member_names(model)
        for part in model.parts:
            cells = Cells(part, names).knowing(_required_names(part))
            _read_logic(part, cells.knowing_functions(_required_functions(part)))
            # Only now that the logic has been read is it known what was left unread.
            part.own_warnings[:0] = leftovers(part.element)
        model.warnings += leftovers(model.root, skip=frozenset(_PARTS))
    decisions = [part for model in models for part in model.parts if isinstance(part, Decision)]
    _refuse_cycles(decisions)
    set_fingerprints(decisions)
    return decisions


def _read_parts(model: Model) -> dict[str, Part]:
    """Create a model's parts, still without requirements or logic, and return them by id."""
    by_id: dict[str, Part] = {}
    for element in model.root:
        if kind := _PARTS.get(element.tag):
            id_ = element.get("id") or element.get("name")
            if not id_:
                raise DefinitionError(f"A <{element.tag}> has neither an id nor a name.")
            if id_ in by_id:
                raise DefinitionError(f"Two elements of one file have the id {id_!r}.")
            name = element.get("name") or id_
            variable = element.find("variable")
            called = name if variable is None else variable.get("name") or name
            by_id[id_] = kind(id_, name, called, model, element)
    if len(by_id) > MAX_PARTS:
        raise DefinitionError(f"The file has more than the limit of {MAX_PARTS:,} elements.")
    model.parts = list(by_id.values())
    return by_id


def _link(part: Part, by_id: dict[Model, dict[str, Part]]) -> None:
    """Resolve the `href` of each of a part's requirements, and note any that is missing."""

    def targets(path: str) -> list[Part]:
        parts = []
        for element in part.element.findall(path):
            namespace, _, id_ = element.get("href", "").rpartition("#")
            models = [part.model, *(imported for _, imported in part.model.imports)]
            named = (model for model in models if model.namespace == namespace)
            owner = next(named, None if namespace else part.model)
            if owner and id_ in by_id[owner]:
                parts.append(by_id[owner][id_])
            else:
                part.own_problems.append(f"It requires {element.get('href')!r}, which is missing.")
        return list(dict.fromkeys(parts))

    if isinstance(part, Service):
        part.outputs = part.requires = targets("outputDecision")
        part.inputs = targets("inputData") + targets("inputDecision")
        if not part.outputs:
            part.own_problems.append("The service has no output decision.")
        return
    part.requires = targets("informationRequirement/requiredDecision")
    part.requires += targets("knowledgeRequirement/requiredKnowledge")
    if part.model.dialect is Dialect.STANDARD:  # The other engines only draw their input data.
        part.requires += targets("informationRequirement/requiredInput")


def _member_names(model: Model) -> frozenset[str]:
    """Return the names that may follow a dot or stand in a filter, and the names of types."""
    roots = [model.root, *(imported.root for _, imported in model.imports)]
    members = (each for root in roots for path in _MEMBERS for each in root.iterfind(f".//{path}"))
    outputs = (
        part.variable
        for service in model.root.iterfind("decisionService/outputDecision")
        for part in model.parts
        if service.get("href", "").endswith(f"#{part.id}")
    )
    return frozenset([*(member.get("name", "") for member in members), *outputs, *model.types])


def _required_names(part: Part) -> Iterable[str]:
    """Yield the names by which a part's expressions may refer to its requirements."""
    yield from (prefix for prefix, _ in part.model.imports)
    for required in part.requires:
        yield from (required.variable, required.name)
    if isinstance(part, KnowledgeModel):
        # A function may call itself.
        yield part.variable


def _required_functions(part: Part) -> Functions:
    """Return the parameters of each function of its own file that a part may call, by name."""
    functions: dict[str, tuple[str, ...] | None] = {}
    for each in (*part.requires, part):
        if each.model is part.model and isinstance(each, KnowledgeModel):
            functions[each.variable] = parameters_of(each.element.find("encapsulatedLogic"))
        elif each.model is part.model and isinstance(each, Service):
            functions[each.variable] = tuple(input_.variable for input_ in each.inputs)
        elif each is not part and each.model is part.model and isinstance(each, Decision):
            # Some engines read a decision by its id.
            parameters = parameters_of(each.element.find("functionDefinition"))
            functions |= {each.variable: parameters, each.id: parameters}
    return functions


def _read_logic(part: Part, cells: Cells) -> None:
    """Set a part's logic and its declared type, as its kind and the file's dialect require."""
    boxes = BoxReader(part.id)
    declared = cells.type_of(part.element.find("variable"))
    if isinstance(part, KnowledgeModel):
        if (logic := part.element.find("encapsulatedLogic")) is None:
            cells.refuse("It has no logic.")
        elif isinstance(function := boxes.function(logic, cells), Function):
            body = Typed(function.body, _result_type(declared, cells) or ANY, "a function's result")
            part.logic = Function(function.parameters, body)
    elif isinstance(part, Service):
        part.type = _result_type(declared, cells) or declared
    elif not boxes.boxes_in(part.element):
        part.type = declared
        if isinstance(part, Decision):
            cells.warn(f"It has no logic, so the variable {part.variable!r} must give its value.")
    # Here only a literal expression's result is converted, and by Java's rules.
    elif part.model.dialect.is_java:
        part.logic = boxes.inside(part.element, cells)
        if part.element.find("literalExpression") is not None:
            type_name = type_name_of(part.element.find("variable"))
            part.logic = java.converted(part.logic, type_name, "its result")
    else:
        part.type = declared
        part.logic = boxes.inside(part.element, cells)


def _result_type(declared: Type, cells: Cells) -> Type | None:
    """Give the type of the result, if the declared type is that of a function."""
    item = declared.element.find("functionItem") if isinstance(declared, Defined) else None
    if item is None:
        return None
    return find_type(item.get("outputTypeRef"), cells.part.model, cells.warn)


def _refuse_cycles(decisions: list[Decision]) -> None:
    """Note a problem on one decision in each cycle of requirements.

    Functions may call each other, but a decision cannot require its own value.
    """
    graph: dict[Part, list[Part]] = {
        decision: decision.requires for decision in decisions if not isinstance(decision, Service)
    }
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1]
            path = " requires ".join(repr(part.name) for part in reversed(cycle))
            cycle[0].own_problems.append(f"Its requirements go round in a circle: {path}.")
            del graph[cycle[0]]
        else:
            return
