"""Which language a file's expressions are in."""

from dataclasses import dataclass

from orchestra.core import expressions
from orchestra.core.values.mistakes import Mistake
from orchestra.formats.bpmn.xml import OURS, File


@dataclass(frozen=True)
class Dialect:
    feel_after_a_sign: bool = False  # An expression that starts with "=" is FEEL.
    feel_throughout: bool = False  # Every expression is FEEL, unless it names another language.
    juel: bool = False  # The file is for Camunda 7, Flowable or a relative, so `${…}` is JUEL.
    python: bool = False  # The file is for SpiffWorkflow, whose expressions are Python.
    is_export: bool = False  # orchestra wrote the file.

    @property
    def is_for_an_engine(self) -> bool:
        """Whether the file is read as Camunda or a relative would, and not by the standard."""
        return self.juel or self.feel_after_a_sign


def detect(file: File, language: str | None) -> Dialect:
    """Work out a file's dialect from its namespaces. `language` overrides the declared one."""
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
    """Return the error that parsing an expression raises, or None if it parses."""
    try:
        expressions.checked(text)
    except Mistake as mistake:
        return mistake
    return None
