"""A column of the site's own model, in which the engine keeps where the object's request stands."""

from functools import cache
from typing import Any

from django.core import checks
from django.db import models, router

from orchestra.core.graph.draft import MAX_STAGE
from orchestra.core.values.mistakes import suggest
from orchestra.definition.catalogue import catalogue
from orchestra.definition.toolbox import toolboxes
from orchestra.models.fields import _CharField
from orchestra.models.instance import Instance


class StageField(_CharField):
    """The stage of the object's newest root instance, of `workflow` or by default of any.

    Only the engine's turns and `QuerySet.update()` write the column.
    """

    def __init__(self, workflow: str | None = None, **options: Any) -> None:
        self.workflow = workflow
        options.setdefault("max_length", MAX_STAGE)
        options |= {"blank": True, "default": "", "editable": False}
        super().__init__(**options)

    def deconstruct(self) -> Any:
        name, _, arguments, options = super().deconstruct()
        for fixed in ("blank", "default", "editable"):
            del options[fixed]
        if self.workflow is not None:
            options["workflow"] = self.workflow
        return name, "orchestra.models.StageField", arguments, options

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        """Give a new row a blank, and have an existing row keep what the database holds."""
        if not add:
            return models.F(self.name)
        setattr(model_instance, self.attname, "")
        return ""

    def validate(self, value: Any, model_instance: models.Model | None) -> None:
        """Accept any stage, since `choices` need not list them all."""

    def check(self, **arguments: Any) -> list[checks.CheckMessage]:
        """Report whatever would keep a turn from writing the column."""
        problems = []
        if (self.max_length or MAX_STAGE) < MAX_STAGE:
            problems.append((f"A stage can have {MAX_STAGE} characters.", "Remove max_length."))
        if router.db_for_write(self.model) != router.db_for_write(Instance):
            hint = "Route the model there, or use orchestra.inbox.with_stage."
            problems.append(("A StageField must be in orchestra's database.", hint))
        names = catalogue.names_in_code()
        # A check reads no table, so any name may be that of a design for such a subject.
        is_designed = any(issubclass(self.model, t._facts.model or ()) for t in toolboxes.values())
        if self.workflow is not None and self.workflow not in names and not is_designed:
            hint = suggest(str(self.workflow), names) or "Give the name of a workflow."
            problems.append((f"There is no workflow {self.workflow!r}.", hint))
        errors = [checks.Error(text, hint, self, "orchestra.E020") for text, hint in problems]
        return [*super().check(**arguments), *errors]


@cache
def stage_fields(model: type[models.Model], workflow: str) -> tuple[StageField, ...]:
    """Return the fields of a subject's model that the instances of a workflow keep."""
    fields = [field for field in model._meta.concrete_fields if isinstance(field, StageField)]
    return tuple(field for field in fields if field.workflow in (None, workflow))
