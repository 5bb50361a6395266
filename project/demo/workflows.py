"""What the people who design workflows in the admin may use of this site."""

from typing import Any

from django import forms
from django.core.mail import send_mail

from orchestra import Context, Toolbox
from orchestra.exceptions import Fatal
from project.purchasing.forms import PurchaseForm
from project.purchasing.models import Payment, Purchase
from project.purchasing.workflows import manager_of, office


class PricedPurchaseForm(PurchaseForm):
    price = forms.DecimalField(label="Price in €", min_value=0, max_digits=9, decimal_places=2)


class OrderSettings(forms.Form):
    terms = forms.CharField(label="Terms of delivery", initial="Please deliver within two weeks.")


staff = Toolbox("staff", label="Anything else that staff ask for", calendar=office)
purchases = Toolbox(
    "purchases",
    label="A purchase",
    subject=Purchase,
    start_form=PricedPurchaseForm,
    facts=["title", "supplier", "supplier__email", "reason", "quote", "price"],
    calendar=office,
)


@staff.people(label="The requester’s manager")
@purchases.people(label="The requester’s manager")
def manager(ctx: Context[Any]) -> int | None:
    return manager_of(ctx.instance.started_by_id)


@purchases.step(label="Mail the order", background=True, settings=OrderSettings)
def mail_order(ctx: Context[Purchase], terms: str) -> None:
    approved = approved_facts(ctx)
    text = f"We order: {approved['title']}, for €{approved['price']}.\n\n{terms}"
    send_mail(f"Order {ctx.subject.pk}", text, None, [approved["supplier__email"]])


@purchases.step(label="Pay the supplier")
def pay(ctx: Context[Purchase]) -> None:
    approved = approved_facts(ctx)
    Payment.objects.create(
        purchase=ctx.subject, supplier_id=approved["supplier"], amount=approved["price"]
    )


def approved_facts(ctx: Context[Purchase]) -> Any:
    """An author can put a step anywhere, so the step checks that someone has seen the purchase."""
    if not ctx.seen:
        raise Fatal("Nobody has looked at this purchase. Put an approval before this step.")
    return ctx.seen
