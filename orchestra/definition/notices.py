"""What a notifier is given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import UUID

if TYPE_CHECKING:
    from orchestra.models import Instance, Task


@dataclass(frozen=True, kw_only=True)
class Notice:
    """One piece of news for one user, in that user's language."""

    id: UUID  # The same on every attempt and for every notifier, and different for each recipient.
    kind: str
    recipient: Any
    instance: "Instance | None"
    task: "Task | None"
    url: str  # Empty without `SITE_URL`, or if there is no page that the recipient may open.
    title: str
    body: str
