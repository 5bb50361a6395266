"""What a panel has to say about a post, kept in the session while the browser returns to it."""

import json
import time
from dataclasses import asdict, dataclass

from django.db.models import QuerySet
from django.http import HttpRequest

from orchestra.inbox import unsent
from orchestra.models import Instance

SESSION_KEY = "orchestra_reply"
LIFETIME = 60  # Seconds. A reply that no page has shown by then would only confuse.


@dataclass(frozen=True)
class Reply:
    root: str
    task: str
    flashes: list[tuple[int, str]]  # Each is a level of Django's messages, and a text.
    card: str = ""  # The task's HTML with what was typed and what is wrong, unless all went well.


def keep(request: HttpRequest, reply: Reply) -> bool:
    """Keep a reply for a panel of its request. Say whether the session had room for it."""
    if (session := getattr(request, "session", None)) is None:
        return False
    kept = {"for": str(request.user.pk), "at": time.time(), "reply": asdict(reply)}
    if len(json.dumps(kept)) > unsent.room_in(session):
        return False
    session[SESSION_KEY] = kept
    return True


def take(request: HttpRequest, roots: QuerySet[Instance]) -> Reply | None:
    """Remove the user's reply from the session and return it, if it is about one of `roots`."""
    session = getattr(request, "session", {})
    kept = session.get(SESSION_KEY, {})
    if kept.get("for") != str(request.user.pk):
        return None
    reply = Reply(**kept["reply"]) if time.time() - kept["at"] < LIFETIME else None
    if reply and not roots.filter(pk=reply.root).exists():
        return None
    del session[SESSION_KEY]
    return reply
