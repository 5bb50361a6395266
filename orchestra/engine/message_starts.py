"""Starting an instance for a message, in the commit that claims the message."""

from orchestra.engine import runs, starting
from orchestra.graph.workflow import find
from orchestra.kernel.delta import Author
from orchestra.models import Message
from orchestra.store import locks
from orchestra.store.database import transact
from orchestra.store.transitions import StatusTransitions


def start_for(using: str, message: Message) -> bool:
    definition, move = find(message.starts), StatusTransitions(using).move
    workflow, status = definition.workflow, Message.Status
    who = Author(key=message.sent_by_id, name=message.sender_name, reason=message.reason)

    def claim_and_start() -> bool:
        locks.begin(using)
        if not move(Message, [message.pk], [status.KEPT], {"status": status.DELIVERED}):
            return False
        subject = workflow.subject and runs.subject_by_key(using, workflow, message.key)
        fields = runs.subject_fields(using, workflow, subject)
        fields |= {"variables": message.variables, "tenant": message.tenant}
        fields["memo"] = {"entry": definition.graph.starts[message.name]}
        instance = starting.begin(definition, who, runs.spans(definition), fields)
        move(Message, [message.pk], [status.DELIVERED], {"instance_id": instance.pk})
        return True

    return transact(using, claim_and_start)
