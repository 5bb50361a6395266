"""Whether two expressions are the same, though they may be tagged with different languages."""

import re

from orchestra.core.expressions.languages import FEEL, untagged

_TEXT = re.compile(r'"[^"\\]*"')
_INDEX = re.compile(r'[\w)\]"]\s*\[')
# Names, paths, numbers, lists and comparisons. Arithmetic converts its operands in JUEL.
_COMMON_CHARACTERS = re.compile(r'[\w\s.,"()\[\]<>=!]*')
_CALL = re.compile(r"(\w+)\s*\(")
_COMMON_FUNCTIONS = {"count", "len", "and", "or"}
_WORDS_THAT_FEEL_READS_OTHERWISE = re.compile(r"\b(in|is|not|eq|ne|lt|le|gt|ge|True|False|None)\b")
# In JUEL, `not a == b` is `(not a) == b`, and `a == b == c` is `(a == b) == c`.
_GROUPED_OTHERWISE_IN_JUEL = re.compile(
    r"(?<!is )\bnot\b(?! in\b)[^<>=]*([<>=]|\b(in|is|eq|ne|lt|le|gt|ge)\b)"
    r"|[<>=]\s*[\w.\"]+\s*[<>=!]"
)


def mean_the_same(first: object, second: object) -> bool:
    """Say whether two expressions are sure to give the same value, whatever their language tags.

    Either may also be a function, or None. Release 1.0 stored expressions without a tag such as
    "feel: ", so the versions of an unchanged file may differ in their tags alone.
    """
    if first == second:
        return True
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    if untagged(first) != untagged(second):
        return False
    code = _TEXT.sub('""', untagged(first))
    is_feel = first.startswith(FEEL) or second.startswith(FEEL)
    if is_feel and (_INDEX.search(code) or _WORDS_THAT_FEEL_READS_OTHERWISE.search(code)):
        return False  # FEEL counts a list's items from 1.
    if _GROUPED_OTHERWISE_IN_JUEL.search(code):
        return False
    return (
        bool(_COMMON_CHARACTERS.fullmatch(code)) and set(_CALL.findall(code)) <= _COMMON_FUNCTIONS
    )
