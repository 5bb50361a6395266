"""The variables that a branch can read, for code that runs outside a turn."""

from collections.abc import Collection
from uuid import UUID

from orchestra.core.kernel import own_values
from orchestra.core.kernel.notes import InstanceNotes, TokenNotes
from orchestra.core.values import Variables
from orchestra.models import Instance, Token
from orchestra.store import rows
from orchestra.store.database import chunks
from orchestra.store.sql.table import table


def from_owners(using: str, instance: InstanceNotes, token: TokenNotes) -> Variables:
    """Return the variables set by the for-each items and handlers that enclose a token."""
    # `times_overruled` is empty until an item or a handler sets a variable, so the query is spared.
    ids = token.owner_ids if instance.times_overruled else []
    return _readable(instance, token, _load_owners(using, ids))


def variables_at(using: str, tokens: Collection[Token]) -> dict[UUID, Variables]:
    """Return, by token id, the instance's variables overlaid with the branch's own."""
    stored = Instance.objects.using(using).filter(pk__in={token.instance_id for token in tokens})
    instances = {id: rest for id, *rest in stored.values_list("pk", "variables", "memo")}
    owners = _load_owners(using, {id for token in tokens for id in token._notes.owner_ids})
    readable = {}
    for token in tokens:
        variables, memo = instances.get(token.instance_id, ({}, {}))
        own = _readable(InstanceNotes(memo), token._notes, owners)
        readable[token.pk] = variables | own | rows.with_shared_values(using, token.locals)
    return readable


def _readable(
    instance: InstanceNotes, token: TokenNotes, owners: dict[UUID, TokenNotes]
) -> Variables:
    """Return the variables that a token reads from its owners, given the owners' notes by id."""
    return own_values.readable(instance, [owners[id] for id in token.owner_ids if id in owners])


def _load_owners(using: str, ids: Collection[UUID]) -> dict[UUID, TokenNotes]:
    """Load the notes of owner tokens, whose rows hold what an item or a handler has set."""
    return {
        row["id"]: TokenNotes(row["memo"])
        for chunk in chunks(ids)
        for row in table(Token, using).select(["id", "memo"], {"pk__in": chunk})
    }
