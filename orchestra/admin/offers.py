"""How the console offers each repair, and to whom."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from django.contrib.admin import AdminSite
from django.db.models import Case, When
from django.http import HttpRequest

from orchestra.admin.base import admin_url
from orchestra.admin.forms import RepairForm
from orchestra.engine.verbs.repairs import ACTIONS, Action
from orchestra.store.database import alias

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

Buttons = list[tuple["Repair", str]]  # Each with its URL.


@dataclass(frozen=True)
class Repair:
    """An operator's action, as the console offers it: its label, its form and its permission."""

    name: str
    model_name: str  # The model whose admin pages offer it.
    label: "StrOrPromise"
    explanation: "StrOrPromise"
    form: type[RepairForm] = RepairForm
    drastic: bool = False  # Its button is styled as a warning.
    previews: bool = False  # The verb takes `dry_run`.
    replaces: bool = False  # A new row replaces this one, so the user is sent to the list.
    permission: str = ""  # By default, the permission that is named like `key`.
    # What else must hold for a row to have its button, where a query cannot tell.
    applies: Callable[[Any], bool] = lambda row: True
    # What will happen to one row, in place of `explanation`, or "".
    foresees: Callable[[Any], str] = lambda row: ""

    @property
    def key(self) -> str:
        """The name of this repair in `ACTIONS` and in a batch, such as "retry_incident"."""
        return f"{self.name}_{self.model_name}"

    @property
    def action(self) -> Action:
        """The engine's side of this repair: its verb, and the rows to which the verb applies."""
        return ACTIONS[self.key]

    @property
    def chooses_rows(self) -> bool:
        """Whether the repair acts on the selected rows, and not on rows of another model.

        It is false for a repair that is offered on a version and acts on instances.
        """
        return self.action.model._meta.model_name == self.model_name

    def allowed(self, request: HttpRequest) -> bool:
        return request.user.has_perm(f"orchestra.{self.permission or self.key}")

    def url(self, site: AdminSite, row: Any) -> str:
        return admin_url(site, f"{self.model_name}_repair", row.pk, self.name)


def buttons(
    request: HttpRequest, site: AdminSite, repairs: Iterable[Repair], rows: Sequence[Any]
) -> dict[Any, Buttons]:
    """Map each row to the repairs that this user can make to it now, with their URLs.

    One query tests every repair's condition on all the rows.
    """
    by_row: dict[Any, Buttons] = {row: [] for row in rows}
    allowed = [repair for repair in repairs if repair.allowed(request)]
    if not allowed or not rows:
        return by_row
    by_id = {row.pk: row for row in rows}
    conditions = [Case(When(repair.action.possible, then=1), default=0) for repair in allowed]
    stored = allowed[0].action.model._base_manager.using(alias()).filter(pk__in=by_id)
    for id, *answers in stored.values_list("pk", *conditions):
        row = by_id[id]
        by_row[row] = [
            (repair, repair.url(site, row))
            for repair, is_possible in zip(allowed, answers, strict=True)
            if is_possible and repair.applies(row)
        ]
    return by_row
