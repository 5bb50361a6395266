"""Which language a file's expressions are in."""

import re
from dataclasses import dataclass

from orchestra.core import expressions
from orchestra.core.values.mistakes import Mistake
from orchestra.formats.bpmn.xml import OURS, File

_TEXT = re.compile(r"""("([^"\\]|\\.)*"|'([^'\\]|\\.)*')""", re.DOTALL)
# FEEL reads all of these too, as something else: a name with spaces, a comment, another item.
_READ_OTHERWISE = re.compile(
    r"\b(is|eq|ne|lt|le|gt|ge|True|False|None)\b|\bnot\b(?!\s*\()|//"
    r"""|[\w)\]]\s*\[\s*(0\s*\]|""\s*\]|[^\]]*\bloopCounter\b)"""
)
# These are good FEEL and good in our own language, and what they give depends on the variables.
_MAY_BE_READ_OTHERWISE = re.compile(r"\bin\s+[^\s\[(]|[\w)\]]\[\s*[^\W\d][^\]<>=]*+\]")


@dataclass(frozen=True)
class Dialect:
    feel_after_a_sign: bool = False  # An expression that starts with "=" is FEEL.
    feel_throughout: bool = False
    juel: bool = False
    python: bool = False
    is_export: bool = False
    # It keeps the meaning and the version that the first release gave it.
    is_as_first_released: bool = False


def of(file: File, language: str | None) -> Dialect:
    declared = language or file.root.get("expressionLanguage", "")
    return Dialect(
        feel_after_a_sign=file.declares("zeebe:") or is_feel(declared),
        feel_throughout=is_feel(declared),
        juel=file.declares("camunda:"),
        python=file.declares("spiffworkflow:"),
        is_export=file.root.get("targetNamespace") == OURS,
    )


def is_feel(language: str) -> bool:
    return "feel" in language.lower()


def mistake_in(text: str) -> Mistake | None:
    try:
        expressions.parse(text)
    except Mistake as mistake:
        return mistake
    return None


def means_something_else_in_feel(text: str) -> bool:
    """Say whether FEEL would refuse an expression in our own language, or misread it."""
    is_misread = _READ_OTHERWISE.search(_TEXT.sub('""', text))
    return bool(is_misread or mistake_in(expressions.FEEL + text))


def may_mean_something_else_in_feel(text: str) -> bool:
    return bool(_MAY_BE_READ_OTHERWISE.search(_TEXT.sub('""', text)))


def is_for_camunda_8(file: File) -> bool:
    """Say whether a file shows more of Camunda 8 than the declaration of its namespace."""
    made_by = " ".join(file.root.attrib.values())
    return bool(re.search("Zeebe|Camunda Cloud", made_by)) or any(
        part.tag.startswith("zeebe:") for part in file.root.iter()
    )
