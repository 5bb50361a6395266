"""What the ledger and the history must say together, whatever was done to the instances."""

from collections import Counter

from orchestra.models import Event, Incident, Instance, Message, Token
from orchestra.reading.health import functions
from tests.database import ALIAS
from tests.model.ledger import ledger

STOPPED = ("cancelled", "failed", "timed_out", "terminated")


def nothing_is_undone_twice_or_in_vain(lost_claims):
    """`lost_claims` counts the jobs of lost workers, which may have run for all that is known."""
    entries = ledger()
    effects = {(e["in"], e["at"], e["key"]) for e in entries if e["do"] == "effect"}
    undos = [(e["in"], e["at"], e["key"]) for e in entries if e["do"] == "undo"]
    named = Counter(undo for undo in undos if undo[2])
    assert [undo for undo, count in named.items() if count > 1] == [], "Undone twice."
    assert named.keys() - effects == set(), "Undone, but never done."
    possible = Counter(effect[:2] for effect in effects) + lost_claims
    assert Counter(undo[:2] for undo in undos) - possible == {}, "More undone than done."


def no_inline_step_committed_twice():
    inline = Counter((e["in"], e["key"]) for e in ledger("effect") if e.get("is_inline"))
    assert [visit for visit, count in inline.items() if count > 1] == []


def every_effect_is_undone_or_the_outcome_says_not():
    entries = ledger()
    for instance in Instance.objects.filter(
        ended_at__isnull=False, cleanup_outcome__in=["", "completed"]
    ):
        own = [entry for entry in entries if entry["in"] == str(instance.pk)]
        nodes = {node["id"]: node for node in instance.version.document["nodes"]}
        if instance.status in STOPPED:
            owed = [entry for entry in own if entry["do"] == "effect"]
        else:
            owed = list(_asked_to_be_undone(instance, nodes, own))
        owed = [entry for entry in owed if not entry["cause"]]  # A cleanup is not itself undone.
        keys = {(e["at"], e["key"]) for e in owed if _can_be_undone(nodes, e["at"])}
        undone = Counter(entry["at"] for entry in own if entry["do"] == "undo")
        lost = Counter(name for name, _ in keys) - undone
        assert lost == {}, f"{instance.pk} is {instance.verdict}, and never undid {lost}."


def _can_be_undone(nodes, name):
    return name in nodes and ("compensate" in nodes[name] or f"undo {name}" in nodes)


def _asked_to_be_undone(instance, nodes, entries):
    """Yield the effects that had finished in the scope of a `compensate` node when it began."""
    entered = Counter(instance.events.filter(kind="node_entered").values_list("node", flat=True))
    for position, entry in enumerate(entries):
        undo = f"{entry['at']} undoes"
        if undo not in nodes or not entered[undo]:
            continue
        around = _scopes_around(nodes, undo)
        # The ledger does not tell one visit to a scope from another.
        if all(entered[scope] == 1 and "for_each" not in nodes[scope] for scope in around):
            running = (_overtaken(instance, undo) | _outrun(instance, nodes, undo)) - set(around)
            for earlier in entries[:position]:
                finished = earlier["do"] == "effect" and earlier["reported"]
                scopes = set(_scopes_around(nodes, earlier["at"]))
                finished = finished and not _may_be_in_a_running_function(instance, earlier, undo)
                finished = finished and not _may_be_in_a_running_for_each(instance, earlier, undo)
                if finished and set(around) <= scopes and not scopes & running:
                    yield earlier


def _may_be_in_a_running_function(instance, effect, undo):
    """A `compensate` node leaves alone the calls of a function that is still running."""
    function, is_a_call, _ = effect["at"].partition(".")
    if not is_a_call:
        return False
    began = instance.events.filter(kind="node_entered", node=undo).earliest("sequence").sequence
    kinds = list(instance.events.filter(node=function).values_list("kind", "sequence"))
    ends = [sequence for kind, sequence in kinds if kind == "step_completed"]
    is_one_visit = [kind for kind, _ in kinds].count("node_entered") == len(ends) == 1
    return not (is_one_visit and ends[0] < began)


def _may_be_in_a_running_for_each(instance, effect, undo):
    """It leaves alone the items of a step's for-each, too, until the step after that has begun."""
    if not any(
        "for_each" in n for n in instance.version.document["nodes"] if n["id"] == effect["at"]
    ):
        return False
    entries = instance.events.filter(kind="node_entered")
    began = entries.filter(node=undo).earliest("sequence").sequence
    gathered = entries.filter(node=f"gathers {effect['at']}", sequence__lt=began)
    return gathered.count() < entries.filter(node=effect["at"]).count()


def _overtaken(instance, undo):
    """Return the nodes that a moved token overtook: withdrawn only after it had reached `undo`.

    A `compensate` node leaves alone the steps of a scope that is still running.
    """
    began = instance.events.filter(kind="node_entered", node=undo).earliest("sequence").sequence
    if not instance.events.filter(kind="token_moved", sequence__lt=began).exists():
        return set()
    visits = instance.events.filter(kind__in=["node_entered", "node_withdrawn"])
    entered = Counter(event.node for event in visits if event.kind == "node_entered")
    before = {event.node for event in visits if event.sequence < began}
    # A node that was entered once, before `began`, and withdrawn after it, was running then.
    withdrawn = visits.filter(kind="node_withdrawn", sequence__gt=began)
    return {event.node for event in withdrawn if event.node in before and entered[event.node] == 1}


def _outrun(instance, nodes, undo):
    """Return the scopes that a quorum left running, and that went on after `undo` had begun."""
    entries = instance.events.filter(kind="node_entered")
    began = entries.filter(node=undo).earliest("sequence").sequence
    later = set(entries.filter(sequence__gt=began).values_list("node", flat=True))
    forward = {node for node in later if "undo " not in node and ":compensation:" not in node}
    return {scope for node in forward for scope in _scopes_around(nodes, node)} - later


def _scopes_around(nodes, id):
    scope = nodes.get(id, {}).get("scope")
    return [scope, *_scopes_around(nodes, scope)] if scope else []


def each_message_is_delivered_once_kept_or_expired(sent):
    received = Event.objects.filter(kind="message_received").values_list("data", flat=True)
    counts = Counter(data["message_id"] for data in received if "message_id" in data)
    assert [id for id, count in counts.items() if count > 1] == [], "Delivered twice."
    messages = Message.objects.filter(addressee=None)
    assert sent <= {message.pk for message in messages}, "Lost."
    for message in messages:
        if message.starts:
            assert (message.status == "delivered") == (message.instance is not None)
        else:
            assert counts[message.pk] == (message.status == "delivered")


def no_message_is_kept_beside_its_token():
    waiting = Token.objects.filter(status="parked", waits_for="message", paused=False)
    kept = Message.objects.filter(status="kept", addressee=None)
    assert not kept.filter(address__in=waiting.values("address")).exists()


def the_sweeps_found_no_damage():
    assert not Incident.objects.filter(kind="stalled").exists()
    assert not Event.objects.filter(kind="reconciled").exists()


def a_function_is_missing_only_if_it_was_removed(removed):
    for incident in Incident.objects.filter(kind="deployment", status="open"):
        if incident.token._notes.difference:
            continue
        events = incident.instance.events.filter(kind__in=["incident_opened", "migrated"])
        opened = next(event for event in events if event.data.get("incident") == incident.pk)
        if events.filter(kind="migrated", sequence__gt=opened.sequence).exists():
            continue  # It is about the version before, and a sweep will retry it.
        nodes = {node["id"] for node in incident.instance.version.document["nodes"]}
        assert nodes & removed, incident.message


def no_replay_differs():
    assert list(functions.differing(ALIAS)) == []
    assert not Event.objects.filter(data__message__icontains="differs from its record").exists()
