"""Reading a file's expressions. Each is tagged with its language, or marked as foreign code."""

import json
import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from orchestra.core.expressions import FEEL, JUEL, parser, untagged
from orchestra.formats.bpmn import dialects, elements
from orchestra.formats.bpmn.reader import Reader

_DATA_OBJECT = re.compile(r"""(?:\w{1,20}:)?getDataObject\(\s*["'](\w+)["']\s*\)""")
# A text that is never closed runs to the end, so that no later quote starts the search again.
_TEXT = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
_OPENING = re.compile(r"[$#]\{")
_PLACEHOLDER = re.compile(rf"""[$#]\{{((?:{_TEXT}|\{{[^{{}}]*+\}}|[^{{}}"'])*+)\}}""", re.DOTALL)
_CALL = re.compile(r"\w\s*\(|->")
_THE_ENGINE = re.compile(r"(?<![\w.])(execution|externalTask|connector)\s*\.|\bauthenticatedUserId")


class Formula(str):
    """An expression, with what the reader knows about it."""

    __slots__ = ("doubt", "flow", "is_code", "original")

    original: str  # As the file has it.
    is_code: bool  # It is code that orchestra cannot run, so a function must replace it.
    doubt: str  # Why it may not work as in the other engine. It is empty if there is no doubt.
    flow: str  # The id of the flow whose condition it is.

    def __new__(cls, text: str, original: str, *, is_code: bool = False) -> "Formula":
        formula = super().__new__(cls, text)
        formula.original = original
        formula.is_code = is_code
        formula.doubt = formula.flow = ""
        return formula

    def edited(self, change: Callable[[str], str]) -> "Formula":
        """Return a copy whose text has been passed through `change`, in the same language."""
        body = untagged(self)
        # What comes before the body is the language's tag, such as "feel: ".
        formula = Formula(self.removesuffix(body) + change(body), self.original)
        formula.is_code = self.is_code
        formula.doubt = self.doubt
        return formula


NOTHING = Formula("", "")


def code(original: str) -> Formula:
    """Return a placeholder for code that orchestra cannot run, which a function must replace."""
    # "null" is never run: `gaps.find` puts a reference to the function in its place.
    return Formula("null", original, is_code=True)


def is_expression(text: str) -> bool:
    return text.startswith("=") or "${" in text or "#{" in text


def formal(reader: Reader, element: Element | None) -> Formula:
    """Read an element that holds an expression, such as a flow's condition."""
    if element is None:
        return NOTHING
    language = element.get("language", "").strip()
    if resource := element.get("camunda:resource"):
        return code(f"the script {resource}")
    return expression(reader, elements.text(element), language)


def value(reader: Reader, text: str) -> Formula:
    """Return a formula for an attribute, which is literal text unless marked as an expression."""
    return expression(reader, text) if is_expression(text) else literal(text)


def wording(reader: Reader, element: Element, text: str) -> Formula | None:
    """Return the formula that fills in a text for people, or warn and return None if it cannot."""
    formula = Formula(JUEL + f"concat({', '.join(_parts(text))})", text)
    if mistake := dialects.mistake_in(formula):
        reader.warn(element, f"has a text that cannot be filled in: {mistake}", mistake.hint)
        return None
    return formula


def literal(text: str) -> Formula:
    """Return a formula that gives this text. A long one is JUEL, whose length limit is higher."""
    quoted = _quoted(text)
    return Formula(JUEL + quoted if len(quoted) > parser.MAX_LENGTH else quoted, text)


def constant(text: str) -> str | None:
    """Return plain text as it is, the value of a lone string literal, or else None."""
    if not is_expression(text):
        return text
    match = re.fullmatch(r"""=\s*"([^"\\]*)"\s*|[$#]\{\s*["']([^"'\\]*)["']\s*\}""", text)
    return match and (match[1] or match[2])


def expression(reader: Reader, text: str, language: str = "") -> Formula:
    """Read an expression in the language that its syntax, `language` and the dialect imply.

    It is tagged as FEEL or JUEL, or left untagged for orchestra's own language. One that does not
    parse is marked as code if it is in a foreign language or calls something. One that parses but
    may not mean what its author meant gets a `doubt`.
    """
    dialect = reader.dialect
    text = text.strip()
    plain = unwrapped(text)
    if not plain:
        return NOTHING
    is_wrapped = not text.startswith("=") and is_expression(text)
    is_feel = dialects.is_feel(language) or (dialect.feel_throughout and not language)
    is_feel = (is_feel and not is_wrapped) or (dialect.feel_after_a_sign and text.startswith("="))
    if is_feel:
        return Formula(FEEL + text.removeprefix("=").strip(), text)
    formula = Formula(plain, text)
    is_juel = plain != text and (dialect.juel or language.lower() == "juel")
    # In other files, `${…}` is JUEL only if orchestra's own language cannot parse it.
    if is_wrapped and (is_juel or dialects.mistake_in(plain)):
        formula = Formula(JUEL + _joined(text), text)
    is_foreign = not re.search(r"^$|juel|xpath", language, re.IGNORECASE)
    if dialects.mistake_in(formula):
        formula.is_code = bool(is_foreign or dialect.python or _CALL.search(without_texts(plain)))
    elif _THE_ENGINE.search(without_texts(plain)):
        formula.doubt = "reads the other engine's own objects, which are no variables here"
    elif is_foreign:
        formula.doubt = f"is in {language[:40]}, and is read as one of orchestra's own"
    return formula


def exported(reader: Reader, text: str) -> Formula | None:
    """Read a time or a key of an exported file, or return None if this is not such a value.

    An export puts "=" before these so that other tools take them for expressions, but they are in
    orchestra's own language.
    """
    is_ours = reader.dialect.is_export and text.startswith("=")
    return Formula(unwrapped(text), text) if is_ours else None


def as_feel(formula: Formula) -> str | None:
    """Return a formula as text to embed in a FEEL expression, or None if that is not possible."""
    if formula.startswith(FEEL):
        return f"({untagged(formula)}\n)"  # It may end with a comment.
    if formula == "null":
        return formula
    # Plain text becomes a string literal. An expression in another language cannot be embedded.
    return None if is_expression(formula.original) else json.dumps(formula.original)


def unwrapped(text: str) -> str:
    """Strip `${…}` or a leading "=" from an expression, and turn `getDataObject("x")` into `x`."""
    text = _DATA_OBJECT.sub(r"\1", text)
    if text.startswith(("${", "#{")) and text.endswith("}"):
        return text[2:-1].strip()
    return text.removeprefix("=").strip()


def _joined(text: str) -> str:
    """Turn text with placeholders, such as "${team}Legal", into one expression."""
    parts = list(_parts(_DATA_OBJECT.sub(r"\1", text)))
    return parts[0] if len(parts) == 1 else f"concat({', '.join(parts)})"


def _parts(text: str) -> Iterator[str]:
    """Yield an expression for each placeholder, and a string literal for the text in between."""
    done = 0
    while opening := _OPENING.search(text, done):
        placeholder = _PLACEHOLDER.match(text, opening.start())
        if placeholder is None:  # It is never closed, which parsing will report.
            yield text[done:] + "{"
            return
        if before := text[done : opening.start()]:
            yield _quoted(before)
        yield placeholder[1].strip()
        done = placeholder.end()
    if rest := text[done:]:
        yield _quoted(rest)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def without_texts(text: str) -> str:
    """Empty every string literal, so that a search of the expression sees only its code."""
    return re.sub(_TEXT, '""', text, flags=re.DOTALL)
