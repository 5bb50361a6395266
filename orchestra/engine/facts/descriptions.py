"""Filling in the `${…}` placeholders of a description."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

from django.utils import timezone

from orchestra.core.expressions import PLACEHOLDER, EvaluationError, Reading, parse
from orchestra.core.values.masking import masked
from orchestra.core.values.mistakes import Mistake
from orchestra.definition.definitions import Definition
from orchestra.words import in_words

MAX_VALUE_LENGTH = 10_000
GAP = "…"  # Stands for a placeholder that has no value.


class Filled(NamedTuple):
    text: str
    read: dict[str, Any]  # The values that its placeholders have read, by path.


def fill_in(
    text: str, variables: Mapping[str, Any], definition: Definition | None = None
) -> Filled:
    """Replace each `${…}` in a text with its value, or with "…" if it cannot be evaluated.

    With a design's `definition`, a placeholder that only names a choice gives the option's label,
    and one that only names a date gives that date as the reader writes it.
    """
    labels = (definition.facts.option_labels if definition else None) or {}
    date_paths = definition.facts.date_paths if definition else ()
    reading = Reading(masked(dict(variables)), timezone.now(), timezone.get_current_timezone())

    def value(placeholder: re.Match[str]) -> str:
        try:
            found = reading.evaluate(parse(placeholder[0]))
            if (path := placeholder[0][2:-1].strip()) in date_paths:
                with suppress(TypeError, ValueError):
                    found = date.fromisoformat(found)
            words = in_words(found, labels.get(path))
            return words if len(words) <= MAX_VALUE_LENGTH else words[:MAX_VALUE_LENGTH] + "…"
        except (EvaluationError, Mistake):
            return GAP

    return Filled(PLACEHOLDER.sub(value, text), reading.read)
