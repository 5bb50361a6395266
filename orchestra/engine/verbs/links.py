"""Signed links, with which someone who has no account answers one wait."""

from datetime import UTC, datetime, timedelta

from django.core import signing
from django.urls import NoReverseMatch, reverse
from django.utils import timezone

from orchestra import conf
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.kernel.delta import Author
from orchestra.core.kernel.triggers.waits import Signal
from orchestra.core.kernel.vocabulary import Wait
from orchestra.definition.options import Duration
from orchestra.engine.acting import act
from orchestra.engine.arguments import Id, period, text
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.models import Event, Token
from orchestra.store.database import alias

SALT = "orchestra.link"
LIFETIME = timedelta(days=7)


def link(token: Token | Id, *, expires: Duration | datetime | None = None) -> str:
    """Give the path of a page that answers this wait, for a duration or until a time."""
    stored = Token.objects.using(alias()).get(pk=locate(Token, token).id)
    if stored.status != Token.Status.PARKED:
        raise Conflict(f"The token at {stored.node!r} is not waiting.")
    if stored.waits_for != Wait.SIGNAL:
        raise InvalidInput(f"A link answers a wait, and {stored.node!r} is none.")
    if not isinstance(expires, datetime):
        expires = timezone.now() + (LIFETIME if expires is None else period("expires", expires))
    elif timezone.is_naive(expires):
        raise InvalidInput("expires needs a time zone.")
    key = signing.Signer(salt=SALT, sep=".").sign(f"{stored.pk.hex}.{int(expires.timestamp())}")
    # Outside a request, as in a worker, `reverse` would not know the site's path prefix.
    conf.use_script_prefix()
    try:
        return reverse("orchestra:link", args=[key])
    except NoReverseMatch:
        raise InvalidInput("Links need include('orchestra.inbox.urls') in the URLconf.") from None


def follow(key: str) -> Token:
    """Find a link's token. Raises `NotFound` if it was altered, and `Conflict` if it is spent."""
    token = _token_of(key)
    if token.status != Token.Status.PARKED or token.waits_for != Wait.SIGNAL:
        raise Conflict("The link has been used.")
    return token


def answer(token: Token, outcome: str | None) -> None:
    """Signal the wait that a link was made for."""
    target = locate(Token, token, for_a_turn=True)
    trigger = Signal(
        instance_id=target.instance_id,
        token_id=target.id,
        by=Author(reason="By a signed link."),
        outcome=None if outcome is None else text("outcome", outcome, MAX_NAME),
        variables={},
        by_link=True,
    )
    act(target, trigger)


def earlier_answer(key: str) -> Event | None:
    """Find the answer that was given through a link, until the link expires."""
    try:
        token = _token_of(key)
    except Conflict:
        return None
    answers = Event.objects.using(alias()).filter(instance=token.instance_id, kind="signalled")
    return answers.filter(data__link=token.pk).first()


def _token_of(key: str) -> Token:
    """Verify a link's signature and expiry, and return its token."""
    try:
        id, expires = signing.Signer(salt=SALT, sep=".").unsign(key).split(".")
    except signing.BadSignature:
        raise NotFound("The link is not valid.") from None
    token = Token.objects.using(alias()).select_related("instance").filter(pk=id).first()
    if token is None or datetime.fromtimestamp(int(expires), UTC) <= timezone.now():
        raise Conflict("The link has expired.")
    return token
