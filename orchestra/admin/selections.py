"""The rows that a confirmation page has shown. They travel in its form, signed.

A row's stamp is a short digest of the columns that the repair depends on. It tells whether the row
has changed since it was shown.
"""

import secrets
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from django.core import signing
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest

from orchestra import tenancy
from orchestra.engine.verbs.repairs import Action, stamp

FIELD = "_shown"
MAX_ROWS = 50_000  # As many as fit in a request of one megabyte.


@dataclass(frozen=True)
class Selection:
    nonce: str  # Differs for each rendering of the page, so that each acts only once.
    targets: list[tuple[UUID, str]]  # Each row's id and its stamp.
    has_more: bool = False  # More than `MAX_ROWS` were chosen.

    @property
    def ids(self) -> list[UUID]:
        return [id for id, _ in self.targets]

    @classmethod
    def of(cls, rows: QuerySet[Any], action: Action) -> Self:
        """Select these rows, each with a stamp of the columns that the action depends on."""
        values = list(rows.values_list("pk", *action.stamped)[: MAX_ROWS + 1])
        targets = [(id, stamp(columns)) for id, *columns in values[:MAX_ROWS]]
        return cls(secrets.token_hex(16), targets, has_more=len(values) > MAX_ROWS)

    @classmethod
    def posted(cls, request: HttpRequest, action: str) -> Self | None:
        """Read the selection that `signed` put in the form, or return None if there is none."""
        if FIELD not in request.POST:
            return None
        try:
            nonce, text, has_more = signing.loads(request.POST[FIELD], salt=_salt(request, action))
        except signing.BadSignature:
            raise BadRequest("This confirmation was made for another user or action.") from None
        return cls(nonce, [(UUID(word[:32]), word[32:]) for word in text.split()], has_more)

    def signed(self, request: HttpRequest, action: str) -> str:
        """Serialise the selection, signed for this user, tenant and action."""
        text = " ".join(id.hex + stamp for id, stamp in self.targets)
        parts = [self.nonce, text, self.has_more]
        return signing.dumps(parts, salt=_salt(request, action), compress=True)


def _salt(request: HttpRequest, action: str) -> str:
    return f"orchestra.selection:{action}:{request.user.pk}:{tenancy.tenant_of(request)}"
