"""Starting an instance for a message, in the commit that claims the message."""

from orchestra import log
from orchestra.definition.registry import find
from orchestra.engine.turn import first, new_instances
from orchestra.exceptions import NotFound, OrchestraError
from orchestra.kernel.delta import Author
from orchestra.kernel.incidents import MAX_MESSAGE
from orchestra.models import Message
from orchestra.store import locks
from orchestra.store.database import passing_error, transact
from orchestra.store.transitions import StatusTransitions
from orchestra.values import masking, scrub

Status = Message.Status


def start_for(using: str, message: Message) -> bool:
    """Say whether it started one. If it cannot, the message is kept with the reason."""
    try:
        return transact(using, lambda: _claim_and_start(using, message))
    except Exception as error:
        if passing_error(error):
            raise
        kind = "" if isinstance(error, OrchestraError) else f"{type(error).__name__}: "
        reason = scrub(masking.hide(f"{kind}{error}", message.variables), MAX_MESSAGE)
        if reason != message.error:  # The sweep tries again each time, and says it once.
            log.failure("start_failed", f"{message.starts} on the message {message.pk}")
            move = StatusTransitions(using).move
            transact(using, lambda: move(Message, [message.pk], [Status.KEPT], {"error": reason}))
        return False


def _claim_and_start(using: str, message: Message) -> bool:
    definition, move = find(message.starts), StatusTransitions(using).move
    workflow, entry = definition.workflow, definition.graph.starts.get(message.name)
    if entry is None:
        raise NotFound(f"{workflow.name!r} no longer begins on {message.name!r}.")
    locks.begin(using)
    if not move(Message, [message.pk], [Status.KEPT], {"status": Status.DELIVERED, "error": None}):
        return False
    subject = workflow.subject and new_instances.subject_by_key(using, workflow, message.key)
    fields = new_instances.subject_fields(using, workflow, subject)
    fields |= {"variables": message.variables, "tenant": message.tenant, "entry": entry}
    who = Author(key=message.sent_by_id, name=message.sender_name, reason=message.reason)
    instance = first.begin(definition, who, new_instances.spans(definition), fields)
    move(Message, [message.pk], [Status.DELIVERED], {"instance_id": instance.pk})
    return True
