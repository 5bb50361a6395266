"""Starting an instance for a message, in the commit that takes the message."""

from functools import partial

from orchestra import log
from orchestra.definition.registry import find
from orchestra.engine.turn import first, new_instances
from orchestra.engine.turn.result import TurnResult
from orchestra.exceptions import NotFound, OrchestraError
from orchestra.kernel.delta import Author
from orchestra.kernel.incidents import MAX_MESSAGE
from orchestra.models import Message
from orchestra.store import locks, messages
from orchestra.store.database import owns_transaction, transact, transient_error
from orchestra.values import masking, storable_text


def start_for(using: str, message: Message) -> TurnResult | None:
    """Give the new instance's first turn. If it cannot start, keep the message with the reason."""
    try:
        return transact(using, partial(_take_and_start, using, message, owns_transaction(using)))
    except Exception as error:
        if transient_error(error):
            raise
        kind = "" if isinstance(error, OrchestraError) else f"{type(error).__name__}: "
        reason = storable_text(masking.hide(f"{kind}{error}", message.variables), MAX_MESSAGE)
        if reason != message.error:  # The sweep tries again each time, and says it once.
            log.failure("start_failed", f"{message.starts} on the message {message.pk}")
            messages.note_error(using, message.pk, reason)
        return None


def _take_and_start(using: str, message: Message, owned: bool) -> TurnResult | None:
    definition = find(message.starts)
    workflow = definition.workflow
    if (entry := definition.graph.starts.get(message.name)) is None:
        raise NotFound(f"{workflow.name!r} no longer begins on {message.name!r}.")
    locks.begin(using)
    if not messages.mark_delivered(using, message.pk):
        return None
    subject = workflow.subject and new_instances.subject_by_key(using, workflow, message.key)
    fields = new_instances.subject_fields(using, workflow, subject)
    fields |= {"variables": message.variables, "tenant": message.tenant, "entry": entry}
    who = Author(key=message.sent_by_id, name=message.sender_name, reason=message.reason)
    time_limits = new_instances.time_limits(definition)
    started = first.begin(using, definition, who, time_limits, fields, owned=owned)
    messages.note_receiver(using, message.pk, started.instance.pk)
    return started.result
