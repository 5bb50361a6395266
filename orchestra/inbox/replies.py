"""What a panel has to say about a post, kept in the session while the browser returns to it."""

import json
import time
from dataclasses import asdict, dataclass

from django.http import HttpRequest

from orchestra.inbox import unsent

SESSION_KEY = "orchestra_reply"
LIFETIME = 60  # Seconds. A reply that no page has shown by then would only confuse.


@dataclass(frozen=True)
class Reply:
    root: str
    task: str
    notices: list[tuple[int, str]]  # Each is a level of Django's messages, and a text.
    card: str = ""  # The task's HTML with what was typed and what is wrong, unless all went well.


def keep(request: HttpRequest, reply: Reply, panel: int) -> bool:
    """Keep a reply for the panel with this number. Say whether the session had room for it."""
    if (session := getattr(request, "session", None)) is None:
        return False
    kept = {"for": [str(request.user.pk), panel], "at": time.time(), "reply": asdict(reply)}
    if len(json.dumps(kept)) > unsent.room_in(session):
        return False
    session[SESSION_KEY] = kept
    return True


def take(request: HttpRequest, panel: int) -> Reply | None:
    """Remove from the session the reply for the panel with this number, and return that reply."""
    session = getattr(request, "session", {})
    if session.get(SESSION_KEY, {}).get("for") != [str(request.user.pk), panel]:
        return None
    kept = session.pop(SESSION_KEY)
    return Reply(**kept["reply"]) if time.time() - kept["at"] < LIFETIME else None
