"""Signed links, with which someone who has no account answers one wait.

A link is bound to the facts as they were when it was made. It holds a digest of each fact's name
and of its value, so that a deploy which adds or removes a fact spends no link.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from textwrap import wrap

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.datastructures import MultiValueDict

from orchestra import conf
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.kernel.delta import Author
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes.wait import check_outcome
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.kernel.triggers.waits import Signal
from orchestra.core.kernel.vocabulary import Wait
from orchestra.definition.options import Duration
from orchestra.engine.acting import act
from orchestra.engine.arguments import Id, period, text
from orchestra.engine.facts import revisions
from orchestra.engine.facts.showing import facts_of
from orchestra.engine.forms import wait_forms
from orchestra.engine.forms.uploads import Uploads
from orchestra.engine.forms.wait_forms import Posted
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Changed, Conflict, InvalidInput, NotFound
from orchestra.models import Event, Instance, Token
from orchestra.store import subjects
from orchestra.store.database import alias

SALT = "orchestra.link"
LIFETIME = timedelta(days=7)
_NAME_LENGTH = 5
_FACT_LENGTH = 14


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
    facts = "".join(_digests_of_facts(stored, settings.SECRET_KEY))
    parts = filter(None, [stored.pk.hex, str(int(expires.timestamp())), facts])
    key = signing.Signer(salt=SALT, sep=".").sign(".".join(parts))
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
    _check_facts(token, key)
    return token


def _digests_of_facts(token: Token, secret: str) -> Iterator[str]:
    """Yield a digest of the name and value of each fact of the token's instance and root."""
    instances = Instance.objects.using(alias()).select_related("started_by")
    instance = instances.get(pk=token.instance_id)
    for owner in [instance, *(instances.filter(pk=instance.root_id) if instance.parent_id else ())]:
        try:
            facts = facts_of(owner)
        except Fault as fault:
            raise Blocked(fault.message) from None
        for fact in facts:
            name = revisions.digest(secret, token.pk, owner.pk, fact["name"])[:_NAME_LENGTH]
            yield (name + revisions.digest(secret, name, fact["value"]))[:_FACT_LENGTH]


def _check_facts(token: Token, key: str) -> None:
    """Raise `Changed` if a fact is not as it was when the link, which is valid, was made."""
    _, _, *bound, _ = key.split(".")
    then = set(wrap("".join(bound), _FACT_LENGTH, break_on_hyphens=False))
    names = {digest[:_NAME_LENGTH] for digest in then}
    for secret in revisions.secrets() if then else ():
        if any(now[:_NAME_LENGTH] in names for now in set(_digests_of_facts(token, secret)) - then):
            raise Changed("What the link was about has changed.")


def answer(
    token: Token,
    key: str,
    outcome: str | None,
    data: Posted | None = None,
    files: Posted | None = None,
) -> None:
    """Answer the wait that a link was made for. The link and the form are checked under lock."""
    target = locate(Token, token, for_a_turn=True)
    outcome = None if outcome is None else text("outcome", outcome, MAX_NAME)

    def prepare() -> Signal:
        instance = token.instance
        if instance.parent_id:  # The family's lock covers only the root's subject.
            subjects.lock_or_read(target.using, instance.subject_type_id, instance.subject_id)
        parked = follow(key)
        chosen = outcome
        if outcomes := parked._notes.outcomes:
            chosen = check_outcome(f"{instance.workflow}: {parked.node!r}", outcome, outcomes)
        transaction.on_commit(uploads.keep, using=target.using)
        result, story = wait_forms.submit(parked, data or MultiValueDict(), chosen, uploads)
        return Signal(
            instance_id=target.instance_id,
            token_id=target.id,
            by=Author(reason="By a signed link."),
            outcome=chosen,
            variables=result,
            by_link=True,
            for_the_story=story,
        )

    with Uploads(target.id, files) as uploads:
        act(target, prepare)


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
        id, expires, *_ = signing.Signer(salt=SALT, sep=".").unsign(key).split(".")
    except signing.BadSignature:
        raise NotFound("The link is not valid.") from None
    token = Token.objects.using(alias()).select_related("instance").filter(pk=id).first()
    if token is None or datetime.fromtimestamp(int(expires), UTC) <= timezone.now():
        raise Conflict("The link has expired.")
    return token
