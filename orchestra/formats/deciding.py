"""The step that evaluates a decision.

Like a step's Python function, the decision is not part of a stored version. Every instance uses the
decision that is deployed now.
"""

from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from orchestra.core.expressions import feel
from orchestra.core.graph.draft import Draft
from orchestra.core.values.decided import Decided
from orchestra.core.values.mistakes import Mistake, show, suggest
from orchestra.exceptions import DefinitionError, Fatal
from orchestra.formats import dmn

# The values of Camunda 7's `mapDecisionResult`, and "outputs", which makes each output a variable.
SHAPES = ("", "singleEntry", "singleResult", "collectEntries", "resultList", "outputs")
MAX_RECORDED_RULES = 100  # The matching rules of one table that the history keeps.


@dataclass(frozen=True, eq=False)
class Decider:
    """The function of a decision step. It returns the result, with details for the history."""

    decisions: dmn.Decisions
    decision: dmn.Decision
    shape: str = ""

    def __call__(self, ctx: Any) -> Decided:
        """Evaluate the decision on the step's variables. Raise `Fatal` if it cannot be made."""
        clock: dict[str, Any] = {"now": timezone.now(), "zone": timezone.get_default_timezone()}
        try:
            trace = dmn.trace(self.decisions, self.decision.id, ctx.variables, **clock)
            # An error in FEEL only makes a value null. Camunda goes on with that null, so its files
            # do too. For any other file the step fails, so that no result rests on the error.
            if trace.errors and not self.decision.model.dialect.goes_on_with_null:
                causes = "; ".join(trace.errors[:3])
                raise Fatal(f"The decision {self.decision.name!r} cannot be made: {causes}.")
            value = self._shaped(feel.to_variable(trace.value), trace)
        except (dmn.DecisionError, Mistake) as error:
            # `Fatal` skips the retries, which would decide on the same variables again.
            raise Fatal(str(error)) from None
        return Decided(value, self._history(trace))

    def _history(self, trace: dmn.Trace) -> dict[str, Any]:
        """Return what the step's event says of the decision."""
        tables = [
            {
                "id": part.id,
                "name": part.name,
                # A page draws the deployed table only if it still has this fingerprint.
                "fingerprint": part.fingerprint,
                "rules": trace.matches[part.id][:MAX_RECORDED_RULES],
                # The columns that a cell could not test, with the type of the input.
                "untested": [
                    {"input": place, "was": kind}
                    for place, kind in trace.untested.get(part.id, {}).items()
                ],
            }
            for part in self.decision.with_requirements()
            if isinstance(part, dmn.Decision) and part.id in trace.matches
        ]
        return {"decision": self.decision.name, "tables": tables, "remarks": trace.remarks[:3]}

    def _shaped(self, value: Any, trace: dmn.Trace) -> Any:
        """Return the decision's value in the form that `shape` asks for."""
        if not self.shape:
            return value
        rows = self._rows(value, trace)
        table = self.decision.table
        if self.shape == "outputs":
            is_a_list = table is not None and table.gives_a_list
            return {self.decision.id: rows} if is_a_list else next(iter(rows), {})
        if self.shape == "resultList":
            return rows
        if self.shape != "collectEntries" and len(rows) > 1:
            raise Fatal(f"{self.decision.name!r} gave {len(rows)} results, and one is expected.")
        if self.shape == "singleResult":
            return next(iter(rows), None)
        if any(len(row) > 1 for row in rows):
            raise Fatal(f"{self.decision.name!r} gave several outputs, and one is expected.")
        entries = [entry for row in rows for entry in row.values()]
        return entries if self.shape == "collectEntries" else next(iter(entries), None)

    def _rows(self, value: Any, trace: dmn.Trace) -> list[dict[str, Any]]:
        """Give a result as Camunda 7 has it: a dict of outputs for each rule that matched."""
        if (table := self.decision.table) is None:
            return [{self.decision.variable: value}]
        # No rule matched, as opposed to a rule whose output is null.
        if value is None and not trace.matches.get(self.decision.id):
            return []
        results = (value or []) if table.gives_a_list else [value]
        name = table.outputs[0].name or self.decision.variable
        return [result if len(table.outputs) > 1 else {name: result} for result in results]


def decider(draft: Draft, id: str, decisions: object, name: str, shape: str = "") -> Decider | None:
    """Return a `Decider` that evaluates the decision called `name` for the step `id`.

    If there is no single such decision, add a problem to the draft and return None.
    """
    if not isinstance(decisions, dmn.Decisions):
        hint = "Pass Decisions.from_dmn(path)."
        draft.complain(id, f"{id!r} is given {show(decisions)} to decide by.", hint)
        return None
    try:
        decision = dmn.find(decisions, name)
    except DefinitionError as error:
        draft.complain(id, f"{id!r} cannot tell which decision is meant.", str(error))
        return None
    if decision is None:
        known = {word for each in dmn.every(decisions) for word in (each.id, each.name)}
        draft.complain(id, f"{id!r} has no decision {show(name)}.", suggest(name, known))
        return None
    return Decider(decisions, decision, shape)
