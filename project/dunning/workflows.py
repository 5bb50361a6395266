"""Collect an unpaid invoice: charge the card, and if that is declined, write and try again."""

from collections.abc import Iterable
from datetime import timedelta

from orchestra import Context, Limit, Retry, Workflow, engine
from orchestra.exceptions import RetryLater, StepError
from project.dunning import payments
from project.dunning.models import Invoice

LARGE = 1_000

flow = Workflow("dunning", subject=Invoice, variables={"letters": 0})


@flow.step(
    background=True,
    limit=Limit(concurrency=3, rate=10, name="payments"),
    retry=Retry(5, jitter=0.2),
    label="Charge the card",
)
def charge(ctx: Context[Invoice]) -> dict[str, object]:
    invoice = ctx.subject
    try:
        number = payments.charge(invoice.customer, invoice.amount, key=ctx.idempotency_key)
    except payments.TooManyRequests as busy:
        raise RetryLater(busy.retry_after) from busy
    except payments.Declined as declined:
        raise StepError("declined", str(declined)) from declined
    return {"charge": number}


@flow.step(label="Mark it paid")
def settle(ctx: Context[Invoice]) -> None:
    Invoice.objects.filter(pk=ctx.subject.pk).update(paid=True)


# The print shop's worker is written in another language, and fetches these over HTTP.
letter = flow.external(
    "letter",
    "post-letter",
    inputs={
        "customer": lambda ctx: ctx.subject.customer,
        "amount": lambda ctx: ctx.subject.amount,
        "number": "letters + 1",
    },
    label="Post a reminder",
)
declined = flow.choice("declined")
new_card = flow.receive("new card", "card updated", label="Wait for a new card")

flow.begin.then(charge).then(settle).then(flow.end("paid"))
charge.on_error("declined").then(declined)
declined.when("letters < 3").then(letter)
declined.otherwise().then(flow.end("written off"))
letter.then(flow.assign("count", {"letters": "letters + 1"})).then(new_card).then(charge)
new_card.after(timedelta(days=7)).then(charge)


def collect(invoices: Iterable[Invoice]) -> int:
    """Start on each invoice that has not been started on, the large ones first."""
    starts = (
        {
            "subject": invoice,
            "idempotency_key": invoice.pk,
            "priority": 10 if invoice.amount >= LARGE else 0,
        }
        for invoice in invoices
    )
    return engine.start_many(flow, starts)
