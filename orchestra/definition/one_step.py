"""Workflows of one background step, which the engine defines and no site declares."""

from collections.abc import Callable
from typing import Any

from orchestra.core.graph.draft import Draft
from orchestra.definition.builder import Builder
from orchestra.definition.declaration import Declaration
from orchestra.definition.definitions import Definition
from orchestra.definition.facts import FactOptions
from orchestra.definition.requests import RequestOptions

STEP = "run"


def define(name: str, label: str, function: Callable[[Any], Any]) -> Definition:
    """Return the definition of a workflow whose only step runs `function`. It is not registered."""
    draft = Draft(name)
    builder: Builder[Any] = Builder(draft, None)
    builder.begin.then(builder.step(function, id=STEP, background=True))
    return Declaration(
        draft=draft,
        label=label,
        subject=None,
        options={},
        lane=None,
        schedule=None,
        facts=FactOptions(None, None, None, None),
        requests=RequestOptions(None, None, False),
    ).definition
