"""The oracle for data: every value says who set it, and steps note what they read."""

from collections import Counter, defaultdict
from itertools import dropwhile

from orchestra.models import Event, Instance
from tests.model.ledger import ledger, write

FROM_A_NODE = "sent by a node"
# After this, a handler reads the instance's mail, which the next message may replace.
FOR_EVERYONE = {"mail": "set for everyone", "overruled": True}


def item_of(branch_variables):
    """Name the item that a branch is a part of, with all the items around that."""
    items = sorted(pair for pair in branch_variables.items() if pair[0].startswith("item_"))
    return " ".join(f"{name}={value}" for name, value in items)


def value(id, branch_variables):
    return {"id": str(id), "by": item_of(branch_variables)}


def witness(ctx, name, given):
    """Keep in a branch variable, which nobody else can change, what an item has just set."""
    if given and given["by"] and given["by"] == item_of(ctx.locals):
        ctx.locals[f"given_{name}"] = given


def note_reads(ctx, at):
    for name, given in ctx.locals.items():
        if name.startswith("given_"):
            read = ctx.variables.get(name.replace("given_", "result_"))
            write(ctx, "read", at, given=given, read=read)


def note_mail(ctx, at):
    if "overruled" not in ctx.variables:
        write(ctx, "read mail", at, key=ctx.idempotency_key, read=ctx.variables.get("mail"))


def each_item_read_back_what_it_set():
    """In a loop, the same item may have set the name again."""
    for entry in ledger("read"):
        assert entry["read"], f"Its value has gone: {entry}"
        assert entry["read"]["by"] == entry["given"]["by"], f"It read another item's: {entry}"


def each_for_each_has_its_own_results_in_order():
    for entry in ledger("gathered"):
        assert entry["read"] == sorted(set(entry["read"])), f"Crossed or doubled: {entry}"


def each_handler_read_its_own_message(deliveries):
    """`deliveries` remembers the events that a purge takes away. Each send gives its own reason."""
    for id, data in Event.objects.filter(kind="message_received").values_list("id", "data"):
        deliveries[id] = data.get("reason", FROM_A_NODE)
    visits = defaultdict(set)
    for entry in ledger("read mail"):
        visits[entry["key"]].add(entry["read"])
    assert [read for read in visits.values() if len(read) > 1] == [], "A retry read another's."
    readers = Counter(mail for read in visits.values() for mail in read)
    assert readers - Counter(deliveries.values()) == {}, "It read another handler's message."


def continuing_dropped_no_handlers_work():
    for instance in Instance.objects.filter(status="continued"):
        history = list(instance.events.order_by("sequence").values_list("kind", "node"))
        since_the_end = list(dropwhile(lambda event: event != ("node_entered", "as new"), history))
        for kind, node in since_the_end[1:]:
            if kind not in ("node_withdrawn", "incident_resolved"):
                break
            assert not node.startswith("reads mail"), f"{instance.pk} dropped {node!r}."
