"""Reading the text of one cell, in whichever language it is written."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Self
from xml.etree.ElementTree import Element

from orchestra.core.expressions import feel
from orchestra.core.expressions.feel import nodes
from orchestra.core.expressions.feel.calls import Functions, wrong_calls
from orchestra.core.expressions.feel.nodes import Node
from orchestra.core.expressions.feel.types import Type
from orchestra.core.values.mistakes import Mistake
from orchestra.formats.dmn import juel_cells
from orchestra.formats.dmn.itemtypes import find_type
from orchestra.formats.dmn.model import Part
from orchestra.formats.dmn.xml import Dialect, text_of

NULL = nodes.Literal(None)
MAX_WRONG_CALLS = 5  # How many are reported for one cell.


@dataclass(frozen=True)
class Cells:
    """Reads the cells of one part of a model, and notes problems and warnings on that part."""

    part: Part
    # FEEL's parser needs these names to tell where a name with a keyword or a symbol in it ends.
    members: frozenset[str]  # The names of every entry, column and component in the file.
    in_scope: frozenset[str] = frozenset()
    functions: Functions = field(default_factory=dict)  # What is known of the names in scope.

    @cached_property
    def names(self) -> frozenset[str]:
        return self.members | self.in_scope

    @property
    def dialect(self) -> Dialect:
        return self.part.model.dialect

    def knowing(self, names: Iterable[str]) -> Self:
        """Return a reader for which these names are in scope too."""
        return self.knowing_functions(dict.fromkeys(names))

    def knowing_functions(self, functions: Functions) -> Self:
        """As `knowing`, with the parameters of each name that is known to hold a function."""
        in_scope = self.in_scope.union(functions)
        return replace(self, in_scope=in_scope, functions={**self.functions, **functions})

    def defining(self, name: str) -> Self:
        """Return a reader that does not know `name`, for the cell that defines that name.

        An entry called "a - b" may be defined as `a - b`, which must then be read as a subtraction.
        """
        return self if name.isidentifier() else replace(self, members=self.members - {name})

    def refuse(self, problem: str) -> None:
        """Note a problem, which stops the part from being evaluated."""
        if problem not in self.part.own_problems:
            self.part.own_problems.append(problem)

    def warn(self, warning: str) -> None:
        if warning not in self.part.own_warnings:
            self.part.own_warnings.append(warning)

    def type_of(self, element: Element | None) -> Type:
        """Return the type that an element's `typeRef` names, or `ANY` if it names no known type."""
        reference = None if element is None else element.get("typeRef")
        return find_type(reference, self.part.model, self.warn)

    def expression(self, element: Element | None, where: str) -> Node:
        """Parse a cell that gives a value. `where` names the cell in any problem."""
        if element is None or not (text := text_of(element)):
            return NULL
        try:
            if self._is_juel(element):
                return juel_cells.parse(text)
            return self._feel_or_older_juel(element, where)
        except Mistake as mistake:
            self.refuse(f"{where}: {mistake}. {mistake.hint}")
            return NULL

    def tests(self, element: Element, where: str) -> feel.UnaryTests:
        """Parse a table's input cell. `where` names the cell in any problem."""
        text = text_of(element)
        try:
            if text not in ("", "-") and self._is_juel(element):
                test = juel_cells.parse_test(text, omits_input=self.dialect is Dialect.FLOWABLE)
                return feel.UnaryTests((test,))
            tests = feel.parse_tests(text, self.names)
        except Mistake as mistake:
            self.refuse(f"{where}: {mistake}. {mistake.hint}")
            # A placeholder. The problem stops the decision from being evaluated.
            return feel.parse_tests("-")
        self._check_names(tests.tests, where)
        return tests

    def listed_values(self, element: Element | None, where: str) -> feel.UnaryTests | None:
        """Read the values that a column allows, which are FEEL in every dialect."""
        try:
            listed = feel.parse_tests(text, self.names) if (text := text_of(element)) else None
        except Mistake as mistake:
            self.warn(f"{where} are ignored: {mistake}.")
            return None
        for wrong_call in self._wrong_calls(listed.tests if listed else ()):
            self.warn(f"{where}: {wrong_call}. {wrong_call.hint}")
        return listed

    def check_calls(self, trees: Sequence[Node], where: str) -> None:
        """Report each call that has a wrong name or wrong arguments."""
        for mistake in self._wrong_calls(trees):
            if self.dialect is Dialect.STANDARD:  # The standard says what such a call gives.
                self.warn(f"{where}: {mistake}, so the call gives null. {mistake.hint}")
            else:  # It is a slip or a plug-in of that engine, and not meant to give null.
                self.refuse(f"{where}: {mistake}. {mistake.hint}")

    def _wrong_calls(self, trees: Sequence[Node]) -> Iterator[Mistake]:
        camunda = self.dialect.is_camunda
        found = (
            each for tree in trees for each in wrong_calls(tree, self._callable, camunda=camunda)
        )
        return islice(found, MAX_WRONG_CALLS)

    @cached_property
    def _callable(self) -> Functions:
        """The names that may hold a function. A filter sees members, and so may a later table."""
        return {**dict.fromkeys(self.members), **self.functions}

    def _is_juel(self, element: Element) -> bool:
        """Whether a cell is in JUEL and not FEEL. Raise `Mistake` for any other language."""
        own = element.get("expressionLanguage")
        language = own or self.part.model.root.get("expressionLanguage") or "feel"
        if language.lower() == "juel" or juel_cells.is_wrapped(text_of(element)):
            return True
        if "feel" not in language.lower() or "b-feel" in language.lower():
            hint = "Write it in FEEL, or compute the value in an earlier step."
            raise Mistake(f"the language {language!r} cannot run here", hint)
        # Flowable's cells are JUEL, whatever language the file as a whole declares.
        return self.dialect is Dialect.FLOWABLE and not own

    def _feel_or_older_juel(self, element: Element, where: str) -> Node:
        """Parse a cell as FEEL, or in a Camunda 7 file as JUEL if only that makes sense.

        Older releases of Camunda 7 took an unmarked expression for JUEL, and a file does not say
        which release it is for.
        """
        text = text_of(element)
        may_be_juel = self.dialect is Dialect.CAMUNDA_7 and not element.get("expressionLanguage")
        try:
            expression = feel.parse(text, self.names)
        except Mistake:
            if may_be_juel:
                with suppress(Mistake):
                    return juel_cells.parse(text)
            raise
        # `name.trim()` parses as FEEL too, but is meant as a call of a Java method.
        if may_be_juel and any(map(_is_method_call, expression.tree.walk())):
            return juel_cells.parse(text)
        self._check_names([expression.tree], where)
        return expression.tree

    def _check_names(self, trees: Sequence[Node], where: str) -> None:
        """Report the functions and variables that a cell uses, but that do not exist here."""
        self.check_calls(trees, where)
        if self.dialect is Dialect.CAMUNDA_8 and any("camunda" in t.mentions for t in trees):
            self.warn(
                f"{where} reads 'camunda', which only Camunda's cluster provides."
                " It is null, unless the site supplies a variable of that name."
            )


def _is_method_call(node: Node) -> bool:
    return isinstance(node, nodes.Call) and isinstance(node.function, nodes.Path)
