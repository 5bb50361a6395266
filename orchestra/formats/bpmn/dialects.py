"""Which language a file's expressions are in."""

from dataclasses import dataclass

from orchestra.core import expressions
from orchestra.core.values.mistakes import Mistake
from orchestra.formats.bpmn.xml import OURS, File


@dataclass(frozen=True)
class Dialect:
    feel_after_a_sign: bool = False  # An expression that starts with "=" is FEEL.
    feel_throughout: bool = False
    juel: bool = False
    python: bool = False
    is_export: bool = False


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
