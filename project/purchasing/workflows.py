from datetime import date
from typing import Any

from django.conf import settings
from django.core.mail import send_mail
from django.template.loader import render_to_string

from orchestra import Calendar, Context, Workflow, engine
from project.purchasing.forms import ConfirmationForm, DecisionForm, LineFormSet, PurchaseForm
from project.purchasing.models import ApprovalLevel, Employee, Payment, Purchase


class FixedHolidays:
    """The `holidays` package knows the movable ones too, and can take this class's place."""

    def __contains__(self, day: object) -> bool:
        return isinstance(day, date) and (day.month, day.day) in (
            (1, 1),
            (5, 1),
            (12, 25),
            (12, 26),
        )


office = Calendar(zone="Europe/Berlin", hours=("09:00", "17:00"), holidays=FixedHolidays())

flow = Workflow(
    "purchase",
    subject=Purchase,
    label="Purchase",
    start_form=PurchaseForm,
    facts=["title", "supplier", "supplier__email", "reason", "quote", "lines_text", "amount"],
    starters=["staff"],
    withdrawable=["items", "revise", "approval"],
)


def requester(ctx: Context[Purchase]) -> int:
    return ctx.subject.requester_id


def manager_of(user_id: Any) -> int | None:
    return Employee.objects.filter(user=user_id).values_list("manager", flat=True).first()


def approvers(ctx: Context[Purchase]) -> list[int]:
    """Where a level names nobody, or the requester, it is for the requester's manager."""
    own = requester(ctx)
    named = ApprovalLevel.objects.values_list("approver", flat=True)
    reached = named.filter(from_total__lte=ctx.subject.total)
    people = [manager_of(own) if person in (None, own) else person for person in reached]
    # Someone who has no manager asks the approver of the lowest level that names one.
    return list(filter(None, people)) or list(
        named.exclude(approver=None).exclude(approver=own)[:1]
    )


def next_manager(ctx: Context[Purchase]) -> int | None:
    """Go up from the approver, past anyone who has a say of their own."""
    assert ctx.task
    passed_over = {requester(ctx), *approvers(ctx)}
    seen = set()
    manager = manager_of(ctx.task.item)
    while manager in passed_over and manager not in seen:
        seen.add(manager)
        manager = manager_of(manager)
    return manager or ctx.task.assignee_id  # With nobody above, the task stays where it is.


@flow.step
def add_up(ctx: Context[Purchase]) -> None:
    Purchase.objects.filter(pk=ctx.subject.pk).update(total=ctx.subject.amount() or 0)


@flow.step(background=True, label="Send the order")
def send_order(ctx: Context[Purchase]) -> None:
    """Order what was approved, from the supplier that was approved."""
    if wait := ctx.instance.tokens.live().filter(node="confirm").first():
        link = settings.SITE_URL.rstrip("/") + engine.link(wait, expires="P30D")
        # The link is for the facts as they are now, so its recipient is checked after it is made.
        to = ctx.seen["supplier__email"]
        if Purchase.objects.filter(pk=ctx.subject.pk, supplier__email=to).exists():
            text = render_to_string("purchasing/order.txt", {"order": ctx.seen, "link": link})
            send_mail(f"Order {ctx.subject.pk}", text, None, [to])


@flow.step(label="Pay the supplier")
def pay(ctx: Context[Purchase]) -> None:
    approved = {"supplier_id": ctx.seen["supplier"], "amount": ctx.seen["amount"]}
    Payment.objects.create(purchase=ctx.subject, **approved)


items = flow.task(
    "items",
    label="List the items",
    description="Give a row to each thing that you want to order.",
    assignee=requester,
    form=LineFormSet,
    into="items",
    shared=True,
)
revise = flow.task(
    "revise",
    label="Revise the request",
    description="Change what needs changing. The items come next, and then the approvers again.",
    assignee=requester,
    form=PurchaseForm,
    into="revision",
    shared=True,
)
approval = flow.approval(
    "approval",
    approvers,
    label="Approve the purchase",
    requester=requester,
    due=office.days(2),
    remind=office.days(1),
    escalate_to=next_manager,
    send_back=True,
    add_approvers=True,
    form=DecisionForm,
    into="approvals",
)
confirm = flow.wait(
    "confirm",
    label="Supplier's confirmation",
    outcomes=["accept", "decline"],
    form=ConfirmationForm,
    into="confirmation",
)
edited = flow.choice("edited", label="Edited")

flow.begin.then(items).then(add_up).then(approval)
approval.on("approve").then(confirm)
approval.on("send_back").then(revise).then(items)
approval.on("reject").then(flow.end("rejected", label="Rejected"))
approval.on_change("lines_text").then(edited)  # Another total may need other approvers.
confirm.after("PT0S", interrupt=False, id="on arrival").then(send_order)
confirm.on("accept").then(pay).then(flow.end("ordered", label="Ordered"))
confirm.on("decline").then(revise)
confirm.after(office.days(5), id="no answer").then(revise)
confirm.on_change().then(edited)  # An edit spends the link, so it is approved and sent again.
edited.then(add_up)
