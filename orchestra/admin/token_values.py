"""The variables that a token reads, which may differ from its instance's, for the console."""

from collections.abc import Collection
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext as _

from orchestra.core.kernel.vocabulary import LIVE_TOKEN, Role
from orchestra.core.values import Variables
from orchestra.core.values.masking import MASK, masked
from orchestra.models import Instance, Token
from orchestra.models.secret_items import secret_items
from orchestra.reading.narration.summary import shown
from orchestra.store import branches
from orchestra.store.database import alias


def read_by(token: Token) -> Variables:
    """Return the variables that a token reads, without `outcome` while that is None."""
    readable = branches.variables_at(alias(), [token])[token.pk]
    return {name: v for name, v in readable.items() if name != "outcome" or v is not None}


def masked_for(token: Token, variables: Variables) -> Variables:
    """Return a token's `variables` with the secrets masked.

    The variable that holds a for-each item of a secret list is masked too, whatever its name.
    """
    hidden = dict.fromkeys(secret_items(token) & variables.keys(), MASK)
    return {**masked(variables), **hidden}


def panel(request: HttpRequest, token: Token) -> dict[str, Any]:
    """Return the context that lists a live token's values, for a user who may see variables."""
    if token.status not in LIVE_TOKEN or not request.user.has_perm("orchestra.view_instance"):
        return {}
    variables = shown(masked_for(token, read_by(token)))
    return {"variables": variables, "variables_title": _("Variables, as this branch reads them")}


def differences(instance: Instance, tokens: Collection[Token]) -> dict[Token, Any]:
    """Map each token, other than watchers, to its values that differ from the instance's."""
    working = [token for token in tokens if token.role != Role.WATCHER]
    readable = branches.variables_at(alias(), working)
    shared = masked(instance.variables)
    by_token = {}
    for token in working:
        own = {
            name: value
            for name, value in readable[token.pk].items()
            if value != instance.variables.get(name)
        }
        own = masked_for(token, own)
        # Compare again after masking, since two different secrets look the same once masked.
        by_token[token] = shown({k: v for k, v in own.items() if k not in shared or v != shared[k]})
    return by_token
