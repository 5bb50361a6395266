"""Warnings of a `${…}` that looks like JUEL, but is read as orchestra's own language."""

import re

from orchestra.core.expressions import FEEL, JUEL, PLACEHOLDER
from orchestra.core.graph.problems import Problem
from orchestra.core.values.mistakes import show
from orchestra.formats.bpmn import dialects
from orchestra.formats.bpmn.formulas import Formula, without_texts
from orchestra.formats.bpmn.reader import Reader

# Where both languages give a value, and not the same: a negative index, and `not a == b`.
_DIFFERS_IN_JUEL = re.compile(r"[\w\])]\[\s*-|(?<!is )\bnot\s+[\w.]+\s*([=!]=|eq\b|ne\b)")


def warn_of_an_expression(reader: Reader, element: str, formula: Formula) -> None:
    """Warn if a file that names no engine has a `${…}` to which JUEL would give another value."""
    looks_like_juel = formula.original.startswith(("${", "#{")) and not reader.dialect.is_export
    if looks_like_juel and not formula.startswith((FEEL, JUEL)) and _differs_in_juel(formula):
        what = f"has the expression {show(formula.original)}, which means something else in JUEL"
        hint = "If JUEL is meant, declare its engine's namespace. If not, remove the ${ and the }."
        _warn(reader, element, what, hint)


def warn_of_documentation(reader: Reader) -> None:
    """Warn of each `${…}` in a task's documentation that will not show what its author meant."""
    for node, text in () if reader.dialect.is_export else reader.draft.descriptions.items():
        element = reader.picture.origins.get(node, node)
        for placeholder in dict.fromkeys(PLACEHOLDER.findall(text)):
            what = f"has {show(placeholder)} in its documentation"
            if mistake := dialects.mistake_in(placeholder):
                _warn(reader, element, f"{what}, which cannot be shown: {mistake}", mistake.hint)
            elif reader.dialect.juel and _differs_in_juel(placeholder):
                hint = "Compute the value in an input mapping."
                _warn(reader, element, f"{what}, which is not read as JUEL there", hint)


def _differs_in_juel(text: str) -> bool:
    return bool(_DIFFERS_IN_JUEL.search(without_texts(text)))


def _warn(reader: Reader, element: str, what: str, hint: str) -> None:
    reader.draft.from_a_file.warnings.append(Problem(element, f"{element!r} {what}.", hint))
