from datetime import timedelta

from orchestra import Context, Retry, Workflow
from project.expenses import bank
from project.expenses.models import Expense

flow = Workflow("expense", subject=Expense, label="Expense claim")


@flow.step(label="Read the amount")
def price(ctx: Context[Expense]) -> dict[str, object]:
    return {"amount": ctx.subject.total}


@flow.step(background=True, retry=Retry(attempts=3, backoff=timedelta(seconds=30)), label="Pay")
def pay(ctx: Context[Expense]) -> dict[str, object]:
    return {"payout": bank.transfer(ctx.subject, key=ctx.idempotency_key)}


@flow.step(label="Mark as paid")
def mark_paid(ctx: Context[Expense]) -> None:
    Expense.objects.filter(pk=ctx.subject.pk).update(state=Expense.State.PAID)


@flow.step(label="Mark as rejected")
def mark_rejected(ctx: Context[Expense]) -> None:
    Expense.objects.filter(pk=ctx.subject.pk).update(state=Expense.State.REJECTED)


size = flow.choice("size", label="Over 500?")
review = flow.task(
    "review",
    label="Review the claim",
    groups=["managers"],
    exclude=lambda ctx: [ctx.subject.owner_id],
    outcomes=["approve", "reject"],
)

flow.begin.then(price).then(size)
size.when("amount > 500").then(review)
size.otherwise().then(pay)
review.on("approve").then(pay)
review.on("reject").then(mark_rejected)
review.after(timedelta(days=5)).then(mark_rejected)
pay.then(mark_paid).then(flow.end("paid", label="Paid"))
mark_rejected.then(flow.end("rejected", label="Rejected"))
