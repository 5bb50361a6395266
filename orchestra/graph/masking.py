"""Hiding values whose names look secret, by the names that Django hides in its settings."""

import re
from typing import Any

from orchestra.exceptions import InvalidInput

MASK = "********************"
SECRET = re.compile("API|AUTH|TOKEN|KEY|SECRET|PASS|SIGNATURE|HTTP_COOKIE", re.IGNORECASE)


def masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: MASK if SECRET.search(name) else masked(item) for name, item in value.items()}
    return [masked(item) for item in value] if isinstance(value, list) else value


def unmasked(edited: Any, original: Any) -> Any:
    """Put back, from the original, whatever was left masked in an edited copy."""
    if edited == MASK:
        return original
    if isinstance(edited, dict) and isinstance(original, dict):
        return {name: unmasked(item, original.get(name, item)) for name, item in edited.items()}
    if isinstance(edited, list) and isinstance(original, list):
        return [unmasked(item, _origin(edited, at, original)) for at, item in enumerate(edited)]
    return edited


def _origin(edited: list[Any], at: int, originals: list[Any]) -> Any:
    """Find the item that an edited one came from. The list may have been cut or reordered."""
    item = edited[at]
    if MASK not in repr(item):
        return item
    shown = masked(originals)
    if len(edited) == len(originals):
        changed = [n for n, other in enumerate(edited) if other != shown[n]]
        if at not in changed or (changed == [at] and item not in shown):
            return originals[at]
    twins = [other for other, face in zip(originals, shown, strict=True) if face == item]
    if not twins or any(twin != twins[0] for twin in twins):
        hint = "Type it out, or change one item at a time."
        raise InvalidInput(f"It is not clear which masked value stays in the list. {hint}")
    return twins[0]
