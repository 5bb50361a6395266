"""Hiding values whose names look secret, by the names that Django hides in its settings."""

import re
from typing import Any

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
        return [*map(unmasked, edited, original), *edited[len(original) :]]
    return edited
