"""Evaluating a decision, after those that it requires.

A part is a decision, an input, a knowledge model (a shared function) or a decision service (some
decisions, offered as one function). A remark records why a value is null.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from orchestra.core.expressions.feel import Stopped
from orchestra.core.expressions.feel.evaluation import Invalid, remark, spend
from orchestra.core.expressions.feel.members import member
from orchestra.core.expressions.feel.scopes import MISSING, DefinedFunction, Scope
from orchestra.core.expressions.feel.values import Value
from orchestra.exceptions import DecisionError
from orchestra.formats.dmn.declared import from_outside
from orchestra.formats.dmn.errors import Failure
from orchestra.formats.dmn.model import Decision, InputData, KnowledgeModel, Part, Service
from orchestra.formats.dmn.xml import Dialect


@contextmanager
def blaming(part: Part) -> Iterator[None]:
    """Turn a stopped evaluation within the block into a `DecisionError` that names `part`."""
    try:
        yield
    except Stopped as error:
        cause = f"{error}." if isinstance(error, Failure) else str(error)
        raise DecisionError(f"The decision {part.name!r} failed: {cause}") from None


class Run:
    """One evaluation, in which each part is computed once. A call to a service has its own.

    An input that does not fit its type raises `Invalid` through every decision that needs it, so
    that no rule is chosen as though the input were only unset.
    """

    def __init__(self, variables: Mapping[str, Value], given: Mapping[Part, Value]) -> None:
        self.variables = variables
        self.values = dict(given)

    def result(self, decision: Decision) -> Value:
        """Return the value of the decision or service that the caller asked for."""
        if isinstance(decision, Service):
            given = {part: self._input(part) for part in decision.inputs}
            return self._run_service(decision, given)
        return self.value(decision)

    def value(self, part: Part) -> Value:
        """Return a part's value, computed at first use. That of a service is a function."""
        if part not in self.values:
            spend(10)
            if isinstance(part, InputData):
                self.values[part] = self._input(part)
            elif isinstance(part, KnowledgeModel):
                self._define(part)
            elif isinstance(part, Service):
                parameters = {each.variable: each.type for each in part.inputs}
                self.values[part] = DefinedFunction(parameters, partial(self._call, part))
            else:
                with blaming(part):
                    self.values[part] = self._decide(part)
        return self.values[part]

    def _input(self, part: Part) -> Value:
        """Return the caller's variable for a part, converted to the part's type."""
        if (value := self._supplied_value(part)) is MISSING:
            remark(f"there is no variable {part.variable!r}")
            return None
        return part.type.convert(from_outside(value, part.type), f"the input {part.variable!r}")

    def _supplied_value(self, part: Part) -> Value:
        """Return the caller's variable for a part, or `MISSING`.

        An imported file's inputs may be in a context that has the name of the import.
        """
        for prefix in sorted(part.model.imported_as):
            context = self.variables.get(prefix)
            if isinstance(context, dict) and part.variable in context:
                return context[part.variable]
        value = self.variables.get(part.variable, MISSING)
        return self.variables.get(part.name, MISSING) if value is MISSING else value

    def _decide(self, decision: Part) -> Value:
        """Evaluate a decision's logic. A decision with no logic takes the caller's variable."""
        if decision.logic is None:
            if self._supplied_value(decision) is MISSING:
                raise Failure(f"it has no logic, and there is no variable {decision.variable!r}")
            return self._input(decision)
        names: dict[str, Value] = {}
        fallbacks: dict[str, Value] = {}
        self._bind_requirements(decision, names, fallbacks)
        scope = Scope(fallbacks, decision.model.types).inner(self.variables).inner(names)
        return _fit_result(decision.logic.evaluate(scope), decision)

    def _define(self, model: KnowledgeModel) -> None:
        """Create a knowledge model's function, and store it as the model's value.

        The function is stored before its requirements are bound, so functions may call each other.
        """
        assert model.logic is not None
        names: dict[str, Value] = {}
        scope = Scope(self.variables, model.model.types).inner(names)
        self.values[model] = names[model.variable] = model.logic.evaluate(scope)
        self._bind_requirements(model, names, {})

    def _bind_requirements(
        self, part: Part, names: dict[str, Value], fallbacks: dict[str, Value]
    ) -> None:
        """Evaluate a part's requirements, and add their values under the dialect's names.

        An entry in `names` hides a caller's variable of the same name. An entry in `fallbacks` is
        hidden by such a variable.
        """
        dialect = part.model.dialect
        prefixes = {imported: prefix for prefix, imported in part.model.imports}
        imports: dict[str, dict[str, Value]] = {}
        # In Camunda 7 and Flowable, a result is seen by all decisions after it.
        # The slice leaves out the part itself, and puts the nearest requirements last, to win.
        for required in part.with_requirements()[:0:-1] if dialect.is_java else part.requires:
            value = self.value(required)
            if prefix := prefixes.get(required.model):
                names[prefix] = imports.setdefault(prefix, {})
                imports[prefix][required.variable] = value
                continue
            # Camunda 7 and Flowable read a table's result by the names of its outputs. Camunda 8
            # reads a result by the decision's id, and standard DMN by the decision's variable.
            by_output = _by_output(required, value)
            if dialect.is_java and by_output is not None:
                names |= by_output
                fallbacks |= {required.id: value, required.variable: value}
            else:
                names[required.variable] = fallbacks[required.name] = value
                (names if dialect is Dialect.CAMUNDA_8 else fallbacks)[required.id] = value
                if required.element.find("variable") is None:
                    fallbacks |= by_output or {}

    def _call(self, service: Service, arguments: dict[str, Value]) -> Value:
        """Run a service that an expression calls as a function, with `arguments` as its inputs."""
        return self._run_service(
            service, {part: arguments[part.variable] for part in service.inputs}
        )

    def _run_service(self, service: Service, given: Mapping[Part, Value]) -> Value:
        """Evaluate a service's output decisions in a new run, with its inputs as `given`."""
        run = Run(self.variables, given)
        results = {output.variable: run.value(output) for output in service.outputs}
        return _fit_result(results if len(results) > 1 else results.popitem()[1], service)


def _fit_result(value: Value, part: Part) -> Value:
    """Convert a part's result to its declared type.

    A result that does not fit is null in standard DMN, and a failure in the other dialects.
    """
    try:
        return part.type.convert(value, f"the result of {part.name!r}")
    except Invalid as error:
        if part.model.dialect is not Dialect.STANDARD:
            raise Failure(str(error)) from None
        remark(str(error))
        return None


def _by_output(part: Part, value: Value) -> dict[str, Value] | None:
    """Give a table's result under the names of its outputs, or None if the part is no table."""
    if not isinstance(part, Decision) or part.table is None:
        return None
    names = [output.name for output in part.table.outputs]
    # With no result the outputs stay unset, so they hide no variable of the same name.
    if value is None or (value == [] and part.table.gives_a_list):
        return {}
    if len(names) == 1:
        return {names[0]: value}
    if isinstance(value, list):
        return {name: member(value, name) for name in names}
    return value if isinstance(value, dict) else {}
