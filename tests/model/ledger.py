"""What the steps did. It is in the database, so an inline step's part rolls back with its turn."""

import json

from tests.testapp.models import LedgerEntry


def ledger(*kinds):
    entries = map(json.loads, LedgerEntry.objects.order_by("pk").values_list("text", flat=True))
    return [entry for entry in entries if not kinds or entry["do"] in kinds]


def write(ctx, what, name, **more):
    LedgerEntry.objects.create(
        text=json.dumps({"do": what, "in": str(ctx.instance.pk), "at": name, **more})
    )
