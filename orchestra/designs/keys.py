"""The ids of nodes, and the keys of fields and outcomes. Each is made once, and then kept."""

import re
import secrets
from collections.abc import Collection
from itertools import count

from django.utils.text import slugify

ANSWERED_BY = "answered_by"  # The variable that says who answered each task.
ITEM = "item"
SUBJECT = "subject"
MAX_KEY = 40

# Names that the engine sets, and words of the expression languages.
RESERVED = {ANSWERED_BY, ITEM, SUBJECT, "approver", "facts", "outcome", "this", "parent", "i"}
RESERVED |= {"and", "or", "not", "in", "is", "eq", "ne", "lt", "le", "gt", "ge"}
RESERVED |= {"true", "false", "null", "if", "then", "else", "for", "some", "every", "return"}
RESERVED |= {"between", "function", "instance", "of", "satisfies", "external"}


def new_id(kind: str) -> str:
    """Make a node's id. It is random, so that no later release gives it to another node."""
    return f"{kind}_{secrets.token_hex(3)}"


def key_for(label: str, taken: Collection[str] = ()) -> str:
    """Turn a label into a name that an expression can read, and that is not `taken`."""
    key = slugify(label, allow_unicode=True).replace("-", "_")[:MAX_KEY].strip("_")
    if not re.fullmatch(r"[^\W\d]\w*", key) or not key.isidentifier() or key in RESERVED:
        key = "_".join(["the", *re.findall(r"[a-z0-9]+", key)])[:MAX_KEY] if key else "field"
    candidates = (key if number == 1 else f"{key}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)
