"""Hiding values whose names look secret.

By default those are the names that Django hides in its settings, and their like in the languages
that orchestra ships. The rules are the same whichever language is active.
"""

import json
import re
import traceback
from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile
from typing import Any
from urllib.parse import quote, quote_plus

from orchestra.core.values import MAX_DEPTH, UNSTORABLE_TEXT, storable_text
from orchestra.exceptions import InvalidInput

MASK = "********************"
DJANGOS_NAMES = re.compile("API|AUTH|TOKEN|KEY|SECRET|PASS|SIGNATURE|HTTP_COOKIE", re.IGNORECASE)
# Whole words that hold one of those by chance.
ORDINARY_WORDS = re.compile(
    "((co)?author(ed|ing|ship)?|authorit(y|ies)|capita|capital|rapid|therapist|scraping|shaping"
    "|keyword|keyboard|keynote|monkey|turkey|hockey|whiskey|secretar(y|ies)"
    "|passenger|passage|passed|passing|passive|compass|bypass(ed)?|(un)?authori[sz]e[dr]"
    "|keystone|turnkey|jockey|donkey|landscaping|capitali[sz]ation|capitali[sz]ed)s?",
    re.IGNORECASE,
)
# German joins words and all three languages inflect them, so these are stems and not whole words.
# A stem excuses only the fragment that lies within it: `kapitalpasswort` is still a secret.
ORDINARY_STEMS = re.compile(
    r"""[ck]apit[aáäeu] | chapitre | papier | papill | th?[eé]rapi | authenti(sch|que)
    | secreta(r[ií][aot]|ire) | (?<![a-z])(rapid|lapi[zc]|tapi[sz])
    | pass(age(?!nt)|agi|ier|ion|ivi|ung|ation|able|erelle|ement|genau|foto|bild|é) | dépasse
    | pass(en|end(e[mnrs]?)?|t|te|er|ant|ifs?|iv(a|e[mnrs]?)?)(?![a-z])
    | (?<![a-z])(spass|engpass|kompass|impasse)(e|es|s)?(?![a-z])""",
    re.IGNORECASE | re.VERBOSE,
)
# German, Spanish and French. Their words for "key" alone are as often a formula or mean "main".
OTHER_LANGUAGES_NAMES = re.compile(
    r"""kennw(o|ö|oe)rt | geheim(?!halt) | zugangs(code|daten) | sicherheitscode
    | (zugangs|zugriffs|lizenz|produkt|sicherheits|ssh_?|privat(e[nr]?)?_?)schl(ü|ue|u)ssel
    | contrase(ñ|n|ny|ni)a | c[oó]digo_?(de_?)?(acceso|seguridad) | llave_?privada
    | (^|(?<![a-z])(la|su|tu|mi|una|nueva|de)_)claves?(?![a-z]) | claves?_?(de_?)?(acceso|privada)
    | secrète | (?<![a-z])(mdp|jeton)(?![a-z]) | code_?(confidentiel|de_?s[eé]curit[eé])
    | (code|cl[eé]f?)s?_?(d_?)?acc[eè]s(?![a-z])
    | (?<![a-z])cl[eé]f?s?_?(priv[eé]e|ssh|de_?(licence|chiffrement))""",
    re.IGNORECASE | re.VERBOSE,
)
# A name that ends in one of these words holds a fact about a secret, as `signature_date` does.
FACTS = re.compile(
    "date|time|timestamp|day|deadline|at|by|on|until|expiry|expires|expiration|count|limit|length"
    "|required|needed|enabled|status|type|kind|version|rate|mark|score|usage|owner|holder"
    "|method|place|reason|policy",
    re.IGNORECASE,
)
# Before one of these words, "key" means "main", as in `key_terms`.
MAIN_THINGS = re.compile(
    "(term|account|client|customer|contact|person|people|personnel|staff|stakeholder|supplier"
    "|point|finding|fact|figure|feature|result|risk|issue|metric|skill|date|milestone|objective"
    "|deliverable|takeaway|message|question|decision|assumption|benefit|change|clause|topic"
    "|requirement|responsibilit(y|ie)|activit(y|ie)|performance|indicator|insight|goal)s?",
    re.IGNORECASE,
)
WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # Of snake_case, camelCase or CAPITALS.
# Shorter values turn up in any text by chance, where a mask would give them away.
MIN_SECRET_LENGTH = 3
MIN_PREFIX_LENGTH = 12  # So many characters from the beginning of a value are taken for that value.


class Secrets(list[Any]):
    """Values that are secret though they have no names. It can be passed wherever variables are."""


_own_pattern: re.Pattern[str] | None = None


def use_pattern(pattern: str | re.Pattern[str] | None) -> None:
    """Set the pattern for secret names, from the site's `MASK`. None restores the default."""
    global _own_pattern
    _own_pattern = re.compile(pattern, re.IGNORECASE) if isinstance(pattern, str) else pattern


def is_secret(name: str) -> bool:
    """Say whether a name, or any name in an expression, is that of a secret."""
    if _own_pattern:
        return any(map(_own_pattern.search, [name, *re.findall(r"\w+", name)]))
    if not (DJANGOS_NAMES.search(name) or OTHER_LANGUAGES_NAMES.search(name)):
        return False
    return any(map(_is_secret_by_default, re.findall(r"\w+(?:-\w+)*", name)))


def _is_secret_by_default(name: str) -> bool:
    """Apply Django's pattern to one name, except where it matches an innocent word or phrase."""
    words = WORD.findall(name)
    if len(words) > 1 and FACTS.fullmatch(words[-1]) and "secret" not in name.lower():
        return False
    if [word.lower() for word in words] == ["tokens", "used"]:  # A count, unlike `token_used`.
        return False
    if OTHER_LANGUAGES_NAMES.search(name):
        return True
    if len(words) > 1 and words[0].lower() == "key" and MAIN_THINGS.fullmatch(words[1]):
        name = name.replace(words[0], "", 1)
    rest = WORD.sub(lambda word: " " if ORDINARY_WORDS.fullmatch(word[0]) else word[0], name)
    stems = [stem.span() for stem in ORDINARY_STEMS.finditer(rest) if _is_one_word(stem[0])]
    return any(
        not any(start <= found.start() and found.end() <= end for start, end in stems)
        for found in DJANGOS_NAMES.finditer(rest)
    )


def _is_one_word(text: str) -> bool:
    """Say whether text has no capital that begins a second word, as `passAge` has."""
    return text[1:].islower() or text.isupper()


def masked(value: Any, secret_names: Collection[str] = ()) -> Any:
    """Return a copy with a mask for each member whose name looks secret or is in `secret_names`."""
    if isinstance(value, dict):
        return {
            name: MASK
            if name in secret_names or is_secret(str(name))
            else masked(item, secret_names)
            for name, item in value.items()
        }
    return [masked(item, secret_names) for item in value] if isinstance(value, list) else value


def secrets_in(value: Any, *, secret: bool = False, depth: int = 0) -> Iterator[Any]:
    """Yield each plain value that `masked` would hide."""
    if depth > 2 * MAX_DEPTH:  # What a step has put in `ctx.locals` may even contain itself.
        return
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from secrets_in(item, secret=secret or is_secret(str(name)), depth=depth + 1)
    elif isinstance(value, list | tuple | set | frozenset):
        secret = secret or isinstance(value, Secrets)
        for item in value:
            yield from secrets_in(item, secret=secret, depth=depth + 1)
    elif secret and value is not None and not isinstance(value, bool):
        yield value


def quoted_in(text: str, *variables: object) -> Secrets:
    """Return the secrets in the variables that appear in the text."""
    secrets = sorted(set(map(_as_text, secrets_in(variables))))
    return Secrets(secret for secret in secrets if hide(text, Secrets([secret])) != text)


def reads_a_secret(expression: object, secret_names: Collection[str]) -> bool:
    """Say whether an expression's text has a name that looks secret or is in `secret_names`."""
    return isinstance(expression, str) and (
        is_secret(expression)
        or any(name in secret_names for name in re.findall(r"\w+", expression))
    )


def copies_among(items: list[Any], *variables: object) -> Iterator[int]:
    """Yield the position of each item that would show one of the variables' secrets."""
    secrets = {
        text for text in map(_as_text, secrets_in(variables)) if len(text) >= MIN_SECRET_LENGTH
    }
    for position, item in enumerate(items if secrets else ()):
        # Masking the item first leaves only the values that would be shown.
        if not secrets.isdisjoint(map(_as_text, secrets_in(masked(item), secret=True))):
            yield position


def _as_text(secret: Any) -> str:
    text = secret.decode(errors="replace") if isinstance(secret, bytes) else str(secret)
    return UNSTORABLE_TEXT.sub("\ufffd", text)


def _spellings(secret: str) -> set[str]:
    """Return a secret as it is, and as `repr`, JSON and URLs would escape it."""
    quoted = {repr(secret)[1:-1], repr(secret.encode())[2:-1], json.dumps(secret)[1:-1]}
    return {secret, *quoted, quote(secret), quote(secret, safe=""), quote_plus(secret)}


def hide(text: str, *variables: object) -> str:
    """Mask the variables' secrets in a message or a traceback."""
    spellings: set[str] = set()
    for secret in set(map(_as_text, secrets_in(variables) if text else ())):
        if len(secret) >= MIN_SECRET_LENGTH:
            spellings |= _spellings(secret)
    for spelling in sorted(spellings, key=len, reverse=True):
        if len(spelling) > MIN_SECRET_LENGTH:
            text = text.replace(spelling, MASK)
        else:  # So short a value is masked only where it is a whole word.
            text = re.sub(rf"(?<![\w*]){re.escape(spelling)}(?![\w*])", MASK, text)
    for spelling in spellings:  # A message may quote only the beginning of a long value.
        while (
            len(spelling) > MIN_PREFIX_LENGTH
            # A prefix with a star could match the mask that replaces it, and loop for ever.
            and "*" not in spelling[:MIN_PREFIX_LENGTH]
            and (at := text.find(spelling[:MIN_PREFIX_LENGTH])) >= 0
        ):
            pairs = zip(text[at:], spelling, strict=False)
            length = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            text = text[:at] + MASK + text[at + length :]
    return text


def hide_in_error(error: BaseException, *variables: object) -> BaseException:
    """Return an exception that is safe to log.

    If the error quotes a secret, or its text cannot be encoded, the result is a substitute with the
    same class name and traceback and a masked message.
    """
    text = "".join(traceback.format_exception(error, limit=0))
    if hide(text, *variables) == text and not UNSTORABLE_TEXT.search(text):
        return error
    kind = type(error)
    stand_in = type(kind.__name__, (Exception,), {"__module__": kind.__module__})
    message = "".join(traceback.format_exception_only(error)).partition(": ")[2].strip()
    hidden: Exception = stand_in(storable_text(hide(message, *variables), 2_000))
    return hidden.with_traceback(error.__traceback__)


def has_mask(value: Any, *, within_text: bool = False) -> bool:
    """Say whether a value, or any member of it, is a mask."""
    if isinstance(value, str):
        return MASK in value if within_text else value == MASK
    members = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list) and any(
        has_mask(member, within_text=within_text) for member in members
    )


def refuse_masks(variables: Mapping[str, Any]) -> None:
    """Raise `InvalidInput` if a variable holds a mask, as when it was copied from a page."""
    for name, value in variables.items():
        if has_mask(value):
            hint = "Give the real value, or leave the variable out."
            raise InvalidInput(f"{name[:80]!r} holds a mask in place of a secret. {hint}")


def unmasked(edited: Any, original: Any) -> Any:
    """Return an edited copy of a masked value, with each mask replaced by the original's secret."""
    if edited == MASK:
        return original
    if isinstance(edited, dict) and isinstance(original, dict):
        return {name: unmasked(item, original.get(name, item)) for name, item in edited.items()}
    if isinstance(edited, list) and isinstance(original, list):
        return [unmasked(item, _origin(edited, at, original)) for at, item in enumerate(edited)]
    return edited


def _origin(edited: list[Any], at: int, originals: list[Any]) -> Any:
    """Return the original of the item at position `at` in an edited list, to unmask it from.

    The list may have been cut or reordered. If the original is in doubt, raises `InvalidInput`.
    """
    item = edited[at]
    if MASK not in repr(item):
        return item
    shown = masked(originals)
    # An item keeps its position's secrets if it is unchanged, or is the only one edited and is no
    # copy of another. Otherwise it is matched by how it looks when masked.
    if len(edited) == len(originals):
        changed = [n for n, other in enumerate(edited) if other != shown[n]]
        if at not in changed or (changed == [at] and item not in shown):
            return originals[at]
    twins = [other for other, face in zip(originals, shown, strict=True) if face == item]
    if not twins or any(twin != twins[0] for twin in twins):
        hint = "Type it out, or change one item at a time."
        raise InvalidInput(f"It is not clear which masked value stays in the list. {hint}")
    return twins[0]


def masked_answers(answers: list[Any], into: str) -> list[Any]:
    """Return a form's answers, all masked if the task's `into=` names a secret variable.

    `into=` puts all the data in that one variable, so the names of the fields do not matter.
    """
    if not is_secret(into):
        return answers
    return [{"label": answer["label"], "value": MASK} for answer in answers]
