"""A form that was posted after its session had ended, kept until its sender has logged in again.

Nothing here carries a post out. It only fills the page in again, for the person to confirm.

Each of our forms posts a signed note of its sender. The note says whose the text is when no session
can, and which of the fields hold secrets, which are never kept or shown back.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from django.contrib.sessions.backends.signed_cookies import SessionStore as CookieSession
from django.core import signing
from django.http import HttpRequest

from orchestra.core.values.masking import MASK, is_secret, masked
from orchestra.engine.facts import revisions
from orchestra.engine.forms import building, masking
from orchestra.engine.forms.building import AnyForm
from orchestra.formats.forms.numbers import MARKS_SUFFIX
from orchestra.formats.forms.submissions import SHOWN
from orchestra.inbox import drafts

FIELD = "_sender"
SALT = "orchestra.sender"
SESSION_KEY = "orchestra_unsent"
EVERY_FIELD = "*"
MAX_KEPT = 5  # Forms, in one session.
MAX_LENGTH = 200_000  # Of all of them, as JSON.
MAX_LENGTH_IN_A_COOKIE = 2_000
_MIN_WORTH_SHOWING = 40  # Posted text with no space is shown back if it is longer.
# What a page posts for its own use.
_CONTROLS = ("_action", "_draft", "_once", "_then", "outcome", SHOWN, revisions.FIELD)


class Sender(NamedTuple):
    key: str  # Of the user for whom the page was made.
    secret_fields: list[str]


@dataclass(frozen=True)
class Unsent:
    user: str
    values: dict[str, list[str]]
    file_names: list[str]
    had_secrets: bool

    @property
    def texts(self) -> list[str]:
        """The longer things that were typed, for the user to copy."""
        return [
            text
            for name, values in self.values.items()
            if name not in _CONTROLS and not name.startswith("revision-")
            for text in values
            if " " in text.strip() or len(text) > _MIN_WORTH_SHOWING
        ]


def note_of_sender(user: Any, form: AnyForm | None, *, is_all_secret: bool = False) -> str:
    """Return the signed note that a form posts as `FIELD`."""
    rows = building.rows_of(form) if form is not None else []
    fields = [field for row in rows for field in row if masking.is_secret_field(field)]
    names = sorted({_last_part(field.html_name) for field in fields})
    note = Sender(str(user.pk), [EVERY_FIELD] if is_all_secret else names)
    return signing.Signer(salt=SALT).sign_object(note)


def sender_of(request: HttpRequest) -> Sender | None:
    """Return the note that was posted, or None if there is none or it is not ours."""
    try:
        return Sender(*signing.Signer(salt=SALT).unsign_object(request.POST.get(FIELD, "")))
    except signing.BadSignature:
        return None


def posted_to(request: HttpRequest) -> Unsent:
    """Return what was posted, without its secrets and files."""
    sender = sender_of(request) or Sender("", [])
    values = dict(request.POST.lists())
    values.pop("csrfmiddlewaretoken", None)
    values.pop(FIELD, None)
    kept = {
        name: typed
        for name, typed in values.items()
        if name in _CONTROLS or not _has_a_secret(name, typed, sender.secret_fields)
    }
    return Unsent(sender.key, kept, drafts.file_names(request.FILES), kept != values)


def _has_a_secret(name: str, values: list[str], secret_fields: Iterable[str]) -> bool:
    if all(value in ("", MASK) for value in values) or name.endswith("_FORMS"):
        return False  # A mask stands for a stored value, and a formset only counts its rows.
    if name.endswith(MARKS_SUFFIX):
        return False
    for field in secret_fields:
        if field == EVERY_FIELD and name != "_comment":
            return True
        # A widget with several inputs adds an ending to its field's name.
        if _last_part(name) == field or _last_part(name).startswith(f"{field}_"):
            return True
    return is_secret(name) or any(map(_is_json_with_a_secret, values))


def _last_part(name: str) -> str:
    """Return an input's name without the number of its row, since rows can be added."""
    return re.split(r"[-.]\d+[-.]", name)[-1]


def _is_json_with_a_secret(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        return bool(masked(parsed) != parsed)
    # It may be JSON with a mistake in it.
    return any(map(is_secret, re.findall(r'"(\w+)"\s*:', text)))


def keep(request: HttpRequest, unsent: Unsent) -> bool:
    """Keep a post in the session for the next visit to its page. Say whether there was room."""
    if (session := getattr(request, "session", None)) is None:
        return False
    others = {
        path: form for path, form in session.get(SESSION_KEY, {}).items() if path != request.path
    }
    kept = others | {request.path: asdict(unsent)}
    if len(kept) > MAX_KEPT or len(json.dumps(kept)) > room_in(session):
        return False
    session[SESSION_KEY] = kept
    return True


def room_in(session: Any) -> int:
    """Return how much JSON to keep at most. A browser drops a large cookie, and so the login."""
    return MAX_LENGTH_IN_A_COOKIE if isinstance(session, CookieSession) else MAX_LENGTH


def take(request: HttpRequest) -> Unsent | None:
    """Remove from the session what was kept for this page, and return it if it is this user's.

    All that another user has left in the session is dropped.
    """
    session = getattr(request, "session", {})
    if SESSION_KEY not in session:
        return None
    kept = session.pop(SESSION_KEY)
    own = {path: form for path, form in kept.items() if form["user"] == str(request.user.pk)}
    found = own.pop(request.path, None)
    if own:
        session[SESSION_KEY] = own
    return Unsent(**found) if found else None
