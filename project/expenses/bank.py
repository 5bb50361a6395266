"""A pretend bank. Like a real one, it pays once for each idempotency key."""

from decimal import Decimal

from project.expenses.models import Expense, Outage, Transfer


def transfer(expense: Expense, amount: Decimal, *, key: str) -> str:
    if Outage.objects.exists():
        raise ConnectionError("The bank did not answer.")
    paid, _ = Transfer.objects.get_or_create(
        key=key, defaults={"expense": expense, "amount": amount}
    )
    return str(paid)
