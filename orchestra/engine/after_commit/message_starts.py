"""Starting an instance for a message, in the commit that takes the message."""

from functools import partial

from orchestra import log
from orchestra.core.graph.specs import StartSpec
from orchestra.core.kernel.delta import Author
from orchestra.core.kernel.incidents import MAX_MESSAGE
from orchestra.core.kernel.vocabulary import LIVE_INSTANCE
from orchestra.core.values import storable_text
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.engine.steps import origins
from orchestra.engine.turn import first, new_instances
from orchestra.engine.turn.result import TurnResult
from orchestra.exceptions import AlreadyRunning, NotFound, OrchestraError
from orchestra.models import Instance, Message
from orchestra.models.fields import digest
from orchestra.store import locks, messages
from orchestra.store.database import owns_transaction, transact, transient_error
from orchestra.store.pauses import StartsPaused


def start_for(using: str, message: Message) -> TurnResult | None:
    """Start the instance that a message asks for, and return its first turn.

    Return None if none was started. After an error the message is kept, with the reason.
    """
    try:
        with log.hiding(message.variables):
            start = partial(_take_and_start, using, message, owns_transaction(using))
            return transact(using, start)
    except AlreadyRunning:  # The message is kept for the instance that has its key.
        return None
    except StartsPaused:  # The message is kept, and the sweep starts it after the pause.
        return None
    except Exception as error:
        # A deadlock or a lock timeout is no fault of the message's, so it is not stored as its
        # error.
        if transient_error(error):
            raise
        kind = "" if isinstance(error, OrchestraError) else f"{type(error).__name__}: "
        reason = storable_text(log.masked(f"{kind}{error}", error), MAX_MESSAGE)
        if reason != message.error:  # The sweep retries on every run, so log each reason only once.
            log.failure("start_failed", f"{message.starts} on the message {message.pk}")
            messages.note_error(using, message.pk, reason)
        return None


def has_its_instance(using: str, message: Message) -> bool:
    """Say whether a live instance has the unique key that this message would start one with."""
    definition = catalogue.current(message.starts, message.tenant)
    if not (definition and not definition.problems and (key := _unique_key(definition, message))):
        return False
    key_digest = digest(message.starts, message.tenant, key)
    # With the status in the query, stale statistics could have it read every live instance.
    holders = Instance.objects.using(using).filter(live_claim=key_digest)
    return any(status in LIVE_INSTANCE for status in holders.values_list("status", flat=True))


def _unique_key(definition: Definition, message: Message) -> str:
    """Return the unique key of the instance that a message starts, or "" if it needs none."""
    node = definition.graph.nodes.get(definition.graph.starts.get(message.name, ""))
    is_unique = isinstance(node, StartSpec) and node.unique
    return (message.key or message.name) if is_unique else ""


def _take_and_start(using: str, message: Message, owned: bool) -> TurnResult | None:
    """Mark a message as delivered, and start the workflow that its `starts` column names.

    Return the first turn, or None if another transaction took the message first. If the workflow
    has a subject, the message's key is the subject's primary key.
    """
    definition = catalogue.find(message.starts, message.tenant)
    log.hide(definition.initial_variables)
    if (entry := definition.graph.starts.get(message.name)) is None:
        raise NotFound(f"{definition.name!r} no longer begins on {message.name!r}.")
    locks.begin(using)
    if not messages.mark_delivered(using, message.pk):
        return None
    subject = definition.subject and new_instances.subject_by_key(using, definition, message.key)
    fields = new_instances.subject_fields(using, definition, subject)
    fields |= {"variables": message.variables, "tenant": message.tenant, "entry": entry}
    fields |= origins.start_fields(definition, (message.origins or "").split())
    fields["unique_key"] = _unique_key(definition, message)
    who = Author(key=message.sent_by_id, name=message.sender_name, reason=message.reason)
    start = first.StartArguments(who, new_instances.time_limits(definition), fields)
    started = first.begin(using, definition, start, owned=owned)
    messages.note_receiver(using, message.pk, started.instance.pk)
    return started.result
