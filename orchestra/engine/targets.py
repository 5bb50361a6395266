"""Finding the stored row that a verb acts on, and the family whose lock covers it."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Model

from orchestra.exceptions import InvalidInput, NotFound
from orchestra.graph.problems import show
from orchestra.models import Instance, Token
from orchestra.store.database import alias, owns_transaction
from orchestra.store.locks import Family, begin


@dataclass(frozen=True, kw_only=True)
class Target:
    """Only what never changes about a row, since it is read before the lock is taken."""

    using: str
    id: UUID
    instance_id: UUID
    token_id: Any
    family: Family
    given: Model | None

    def refresh(self) -> None:
        if self.given is not None:
            self.given.refresh_from_db(using=self.using)


def locate(model: type[Model], given: object) -> Target:
    using, id = alias(), _id(model, given)
    if not owns_transaction(using):
        begin(using)
    path = "" if model is Instance else "instance__"
    token = "id" if model in (Instance, Token) else "token_id"
    family = [f"{path}root_id", f"{path}root__subject_type_id", f"{path}root__subject_id"]
    rows = model._base_manager.using(using).filter(pk=id).values_list(f"{path}id", token, *family)
    for instance_id, token_id, *root in rows:
        return Target(
            using=using,
            id=id,
            instance_id=instance_id,
            token_id=token_id,
            family=Family(*root),
            given=given if isinstance(given, model) else None,
        )
    raise NotFound(f"There is no {model._meta.model_name} with the id {id}.")


def _id(model: type[Model], given: object) -> UUID:
    name = model._meta.model_name
    if isinstance(given, model):
        given = given.pk
    if not isinstance(given, str | UUID | int):
        raise InvalidInput(f"Expected the {name} or its id, but got {show(given)}.")
    try:
        return UUID(str(given).strip())
    except ValueError:
        raise NotFound(f"There is no {name} with the id {show(given)}; ids are UUIDs.") from None
