from datetime import date
from typing import Any

from django.conf import settings
from django.core.mail import send_mail
from django.template.loader import render_to_string

from orchestra import Calendar, Context, Workflow, engine
from project.purchasing.forms import DecisionForm, LineFormSet, PurchaseForm
from project.purchasing.models import ApprovalLevel, Employee, Purchase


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
    starters=["staff"],
    withdrawable=["items", "revise", "approval"],
)


def requester(ctx: Context[Purchase]) -> int:
    return ctx.subject.requester_id


def manager_of(user_id: Any) -> int | None:
    return Employee.objects.filter(user=user_id).values_list("manager", flat=True).first()


def approvers(ctx: Context[Purchase]) -> list[int | None]:
    """Where a level names nobody, or the requester, it is for the requester's manager."""
    levels = ApprovalLevel.objects.filter(from_total__lte=ctx.subject.total)
    own = requester(ctx)
    return [
        manager_of(own) if level.approver_id in (None, own) else level.approver_id
        for level in levels
    ]


def next_manager(ctx: Context[Purchase]) -> int | None:
    """Go up from the approver, past anyone who has a say of their own."""
    assert ctx.task
    passed_over = {requester(ctx), *approvers(ctx)}
    seen = set()
    manager = manager_of(ctx.task.item)
    while manager in passed_over and manager not in seen:
        seen.add(manager)
        manager = manager_of(manager)
    return manager


@flow.step
def add_up(ctx: Context[Purchase]) -> None:
    total = sum(line.amount for line in ctx.subject.lines.all())
    Purchase.objects.filter(pk=ctx.subject.pk).update(total=total)


@flow.step(background=True, label="Send the order")
def send_order(ctx: Context[Purchase]) -> None:
    if wait := ctx.instance.tokens.live().filter(node="confirm").first():
        link = settings.SITE_URL.rstrip("/") + engine.link(wait, expires="P30D")
        text = render_to_string("purchasing/order.txt", {"purchase": ctx.subject, "link": link})
        send_mail(f"Order {ctx.subject.pk}", text, None, [ctx.subject.supplier.email])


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
    form=DecisionForm,
    into="approvals",
)
confirm = flow.wait("confirm", label="Supplier's confirmation", outcomes=["accept", "decline"])

flow.begin.then(items).then(add_up).then(approval)
approval.on("approve").then(confirm)
approval.on("send_back").then(revise).then(items)
approval.on("reject").then(flow.end("rejected", label="Rejected"))
confirm.after("PT0S", interrupt=False, id="on arrival").then(send_order)
confirm.on("accept").then(flow.end("ordered", label="Ordered"))
confirm.on("decline").then(revise)
confirm.after(office.days(5), id="no answer").then(revise)
