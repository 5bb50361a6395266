from datetime import timedelta

from django.contrib.auth import get_user_model

from orchestra import Context, Retry, Workflow
from orchestra.inbox import remind
from project.expenses import bank
from project.expenses.forms import ExpenseForm, ReviewForm
from project.expenses.models import Expense

flow = Workflow(
    "expense",
    subject=Expense,
    label="Expense claim",
    start_form=ExpenseForm,
    withdrawable=["review", "vote", "correct"],
)
checks = flow.scope("checks", label="Check the claim")


def owner(ctx: Context[Expense]) -> list[int]:
    return [ctx.subject.owner_id]


def directors(ctx: Context[Expense]) -> list[int]:
    board = get_user_model().objects.filter(groups__name="directors", is_active=True)
    return list(board.exclude(pk__in=owner(ctx)).order_by("pk").values_list("pk", flat=True))


@checks.step(stage="filed")
def price(ctx: Context[Expense]) -> dict[str, object]:
    return {"amount": ctx.subject.total}


@flow.step(
    background=True,
    retry=Retry(attempts=3, backoff=timedelta(seconds=30)),
    label="Pay",
    stage="approved",
)
def pay(ctx: Context[Expense]) -> dict[str, object]:
    # The claim may have been edited since it was approved, or if nobody was asked, priced.
    amount = ctx.seen.get("total", ctx.variables["amount"])
    payout = bank.transfer(ctx.subject, amount, key=ctx.idempotency_key)
    return {"payout": payout}


@flow.handler("reject")
def reject(ctx: Context[Expense]) -> None:
    """Claims on older versions pass this step. The end that follows it sets their state."""


review = checks.task(
    "review",
    label="Review the claim",
    groups=["managers"],
    exclude=owner,
    outcomes=["approve", "send_back", "reject"],
    form=ReviewForm,
    into="review",
    shared=True,
    due=timedelta(days=2),
    claim_timeout=timedelta(hours=4),
)
vote = checks.approval(
    "vote",
    directors,
    label="Vote on the claim",
    need=2,
    parallel=True,
    requester=lambda ctx: ctx.subject.owner_id,
    # No director is handed another's vote, or stands in for another.
    exclude=lambda ctx: set(directors(ctx)) - {ctx.locals["approver"]},
    remind=timedelta(days=1),
    form=ReviewForm,
    into="votes",
)
correct = checks.task(
    "correct",
    label="Correct the claim",
    stage="sent_back",
    users=owner,
    form=ExpenseForm,
    into="fix",
    shared=True,
)
size = checks.choice("size", label="How much?")
reminder = checks.step(remind, label="Remind")
passed = checks.end("passed")
refused = checks.end("refused", error="refused")

checks.begin.then(price).then(size)
size.when("amount > 5000").then(vote)
# A claim that was sent back returns to its reviewers, however small it has become.
size.when("amount > 500 or defined(review)").then(review)
size.otherwise().then(passed)
review.on("approve").then(passed)
review.on("send_back").then(correct).then(price)
review.on("reject").then(refused)
review.after(timedelta(days=5)).then(refused)
review.every(timedelta(days=1)).then(reminder)
vote.on("approve").then(passed)
vote.on("reject").then(refused)

flow.begin.then(checks).then(pay).then(flow.end("paid", label="Paid", stage="paid"))
checks.on_error("refused").then(flow.end("rejected", label="Rejected", stage="rejected"))
checks.on_change("total").then(checks)  # An edited claim is priced and routed again.
