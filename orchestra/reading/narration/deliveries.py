"""Why a message has not been delivered."""

from django.utils.translation import gettext as _

from orchestra.models import Instance, Message, Token
from orchestra.store.database import alias


def obstacle(message: Message) -> str:
    """Say what keeps a kept message from its receiver, or return "" if nothing does."""
    if message.status != Message.Status.KEPT:
        return ""
    waiting = Token.objects.using(alias()).filter(
        address=message.address, status=Token.Status.PARKED
    )
    if message.addressee:
        waiting = waiting.filter(pk=message.addressee)
    token = waiting.select_related("instance").order_by("paused", "pk").first()
    if token is None and message.starts:
        return message.error or ""
    if token is None:
        return _("No token waits for it, so it is kept. Check its name and key.")
    if not token.paused:
        return ""
    if token.instance.status == Instance.Status.SUSPENDED:
        text = _("%s waits for it, but is suspended. It is delivered when that is resumed.")
    else:
        text = _("%s waits for it, but is held back. It is delivered when that goes on.")
    return text % token.instance
