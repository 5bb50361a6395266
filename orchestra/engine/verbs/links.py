"""Signed links, with which someone who has no account answers one wait."""

from datetime import UTC, datetime, timedelta

from django.core import signing
from django.urls import NoReverseMatch, reverse
from django.utils import timezone

from orchestra.definition.options import Duration
from orchestra.engine.arguments import Id, period
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.kernel.vocabulary import Wait
from orchestra.models import Token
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
    try:
        return reverse("orchestra:link", args=[key])
    except NoReverseMatch:
        raise InvalidInput("Links need include('orchestra.inbox.urls') in the URLconf.") from None


def follow(key: str) -> Token:
    """Find a link's token. Raises `NotFound` if it was altered, and `Conflict` if it is spent."""
    try:
        id, expires = signing.Signer(salt=SALT, sep=".").unsign(key).split(".")
    except signing.BadSignature:
        raise NotFound("The link is not valid.") from None
    waiting = Token.objects.using(alias()).filter(status=Token.Status.PARKED, waits_for=Wait.SIGNAL)
    token = waiting.select_related("instance").filter(pk=id).first()
    if token is None or datetime.fromtimestamp(int(expires), UTC) <= timezone.now():
        raise Conflict("The link has been used, or has expired.")
    return token
