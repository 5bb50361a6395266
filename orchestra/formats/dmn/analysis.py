"""Finds overlaps, which are inputs that two rules match, and gaps, which no rule matches.

The literals in a column cut its values into intervals that every cell treats alike, so one sample
from each interval stands for all of it. A set of samples is an integer with a bit for each sample.
An axis is one input of the table, with its samples and the set that each rule accepts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

from orchestra.core.expressions.feel import Stopped
from orchestra.core.expressions.feel.conversion import to_literal
from orchestra.core.expressions.feel.evaluation import evaluating
from orchestra.core.expressions.feel.scopes import Scope
from orchestra.core.expressions.feel.values import Value, same
from orchestra.formats.dmn import samples
from orchestra.formats.dmn.model import Decision
from orchestra.formats.dmn.samples import Axis, NotLiteral
from orchestra.formats.dmn.tables import SINGLE_HIT, DecisionTable

MAX_FINDINGS = 20  # Of each kind.
MAX_JOINED_GAPS = 3
MAX_COMPARISONS = 2_000_000
MAX_INPUTS = 100

Example = dict[str, Value]  # A value for each input's expression.


@dataclass(frozen=True)
class Overlap:
    rules: tuple[int, int]  # Counted from 1.
    example: Example
    breaks_hit_policy: bool
    hides_second: bool = False  # Under FIRST, the second rule can never be reached.


@dataclass(frozen=True)
class Flaw:
    """An overlap or a gap, in the words that every report uses."""

    kind: Literal["Problem", "Overlap", "Gap"]  # A "Problem" is an overlap that breaks the policy.
    clause: str  # What is wrong, with no capital or full stop, to fit into a sentence.
    remedy: str  # Empty if the flaw does no harm.


@dataclass
class Analysis:
    overlaps: list[Overlap] = field(default_factory=list)
    gaps: list[Example] = field(default_factory=list)
    incomplete: str = ""  # Why there may be more overlaps or gaps than were found.
    hit_policy: str = field(default="", compare=False)

    def flaws(self, *, joins_gaps: bool = False) -> Iterator[Flaw]:
        """Put the overlaps and gaps into words. With `joins_gaps`, all gaps make one flaw."""
        for overlap in self.overlaps:
            first, second = overlap.rules
            clause = f"rules {first} and {second} both match {_in_words(overlap.example)}"
            if overlap.breaks_hit_policy:
                effect = f"Under the hit policy {self.hit_policy}, that input opens an incident."
                yield Flaw("Problem", clause, f"{effect} Change one of the rules.")
            elif overlap.hides_second:
                cause = f"since rule {first} matches all that it does"
                clause = f"rule {second} is never reached, {cause}"
                yield Flaw("Overlap", clause, "Move it up, or remove it.")
            else:
                yield Flaw("Overlap", clause, "")
        inputs = list(map(_in_words, self.gaps))
        if joins_gaps and inputs:
            more = ["some other inputs"] if len(inputs) > MAX_JOINED_GAPS else []
            inputs = ["; or ".join(inputs[:MAX_JOINED_GAPS] + more)]
        remedy = "The decision then has no result. Add a rule, if such an input can occur."
        yield from (Flaw("Gap", f"no rule matches {words}", remedy) for words in inputs)


class _TooLarge(Exception):
    pass


def analyse(decision: Decision) -> Analysis:
    """Return the overlaps and gaps of a decision. Only a table without problems can have any."""
    analysis = Analysis()
    if isinstance(decision.logic, DecisionTable) and not decision.own_problems:
        analysis.hit_policy = decision.logic.table.hit_policy
        try:
            _Search(decision.logic, analysis).run()
        except NotLiteral as error:
            analysis.incomplete = f"It is not checked for overlaps and gaps: {error}."
        # `_Search` raises `_TooLarge` at its own limits, and FEEL raises `Stopped` at its limits.
        # What was found until then stays in `analysis`.
        except (_TooLarge, Stopped):
            analysis.incomplete = "It is too large to check fully for overlaps and gaps."
    return analysis


def _in_words(example: Example) -> str:
    values = (f"{expression} = {to_literal(value)}" for expression, value in example.items())
    return ", ".join(values) or "any input"


class _Search:
    """Searches one table, and adds what it finds to `analysis`."""

    def __init__(self, logic: DecisionTable, analysis: Analysis) -> None:
        if len(logic.inputs) > MAX_INPUTS:
            raise _TooLarge
        self.logic = logic
        self.analysis = analysis
        self.rules = range(len(logic.table.rules))
        self.axes: list[Axis] = samples.axes(logic)
        self.comparisons = 0
        # The (number of inputs chosen, rules still matching) pairs that are known to have no gap.
        self.covered: set[tuple[int, tuple[int, ...]]] = set()

    def run(self) -> None:
        """Look for overlaps and gaps, where the hit policy and the defaults make them matter."""
        # An input that allows no value leaves nothing to match.
        if not all(axis.allowed for axis in self.axes):
            return
        if self.logic.table.hit_policy in SINGLE_HIT:  # The others are meant to match many rules.
            self.find_overlaps()
        # A default output answers every input that no rule matches.
        if not any(column.default for column in self.logic.outputs):
            for gap in self.gaps(tuple(self.rules), []):
                if len(self.analysis.gaps) == MAX_FINDINGS:
                    self.note_more()
                    break
                self.analysis.gaps.append(gap)

    def find_overlaps(self) -> None:
        """Record the pairs of rules that overlap, first those that break the hit policy."""
        harmless: list[Overlap] = []
        policy = self.logic.table.hit_policy
        try:
            for first, second in combinations(self.rules, 2):
                self.count(1)
                if self.is_worth_reporting(first, second):
                    breaks = self.breaks_hit_policy(first, second)
                    overlaps = self.analysis.overlaps if breaks else harmless
                    if len(overlaps) < MAX_FINDINGS:
                        shared = [axis.cells[first] & axis.cells[second] for axis in self.axes]
                        rules = (first + 1, second + 1)
                        # Under FIRST, a pair gets here only if the second rule is never reached.
                        hides = policy == "FIRST"
                        overlaps.append(Overlap(rules, self.example(shared), breaks, hides))
                    else:
                        self.note_more()
                        # Under ANY, a later pair may still break the policy, so go on looking.
                        if breaks or policy != "ANY":
                            break
        finally:
            # The harmless overlaps are kept even if `count` gives up on the table.
            self.analysis.overlaps += harmless[: MAX_FINDINGS - len(self.analysis.overlaps)]

    def is_worth_reporting(self, first: int, second: int) -> bool:
        """Whether two rules overlap in a way that the author should hear of.

        Under FIRST, rules are meant to overlap. It matters only if the second can never be reached.
        """
        if not all(axis.cells[first] & axis.cells[second] for axis in self.axes):
            return False
        if self.logic.table.hit_policy != "FIRST":
            return True
        return not any(axis.cells[second] & ~axis.cells[first] for axis in self.axes)

    def breaks_hit_policy(self, first: int, second: int) -> bool:
        """Whether an input that matches both rules makes the table fail.

        Under UNIQUE it always does. Under ANY it does if the outputs differ, which is known only
        for constant outputs.
        """
        table = self.logic.table
        if table.hit_policy != "ANY" or table.rules[first].outputs == table.rules[second].outputs:
            return table.hit_policy == "UNIQUE"
        # Evaluating cells costs far more than comparing two sets of samples.
        self.count(50)
        with evaluating():
            for column in self.logic.outputs:
                cells = column.cells[first], column.cells[second]
                if all(map(samples.is_constant, cells)):
                    first_value, second_value = (cell.evaluate(Scope({}, {})) for cell in cells)
                    if not same(first_value, second_value):
                        return True
        return False

    def gaps(self, rules: tuple[int, ...], chosen: list[int]) -> Iterator[Example]:
        """Yield an example of each input that no rule matches.

        `chosen` holds a set of samples for each input so far, and `rules` are those that match
        them. Each level of recursion chooses samples for one more input.
        """
        depth = len(chosen)
        if not rules:
            yield self.example(chosen + [axis.allowed for axis in self.axes[depth:]])
        elif depth < len(self.axes) and (depth, rules) not in self.covered:
            axis, has_gap = self.axes[depth], False
            for group in self.groups(axis, rules):
                self.count(len(rules))
                matching = tuple(rule for rule in rules if axis.cells[rule] & group)
                for gap in self.gaps(matching, [*chosen, group]):
                    has_gap = True
                    yield gap
            if not has_gap:
                # These rules leave no gap in the remaining inputs, whichever samples led here, so
                # the search need not come this way again.
                self.covered.add((depth, rules))

    def groups(self, axis: Axis, rules: tuple[int, ...]) -> list[int]:
        """Split an input's samples into sets that these rules cannot tell apart."""
        groups = [axis.allowed]
        for cell in {axis.cells[rule] for rule in rules}:
            self.count(len(groups))
            groups = [part for group in groups for part in (group & cell, group & ~cell) if part]
        return sorted(groups, key=_lowest)

    def example(self, sets: list[int]) -> Example:
        """Return an example input, made of the first sample in each input's set."""
        pairs = zip(self.axes, sets, strict=True)
        return {axis.expression: axis.samples[_lowest(bits)] for axis, bits in pairs}

    def count(self, comparisons: int) -> None:
        """Count work, and give up on the table if there is too much."""
        self.comparisons += comparisons
        if self.comparisons > MAX_COMPARISONS:
            raise _TooLarge

    def note_more(self) -> None:
        """Mark the analysis as incomplete, because there are more findings than it may list."""
        self.analysis.incomplete = f"Only the first {MAX_FINDINGS} overlaps or gaps are shown."


def _lowest(bits: int) -> int:
    """Return the index of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1
