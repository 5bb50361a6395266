"""A pretend bank. Like a real one, it pays once for each idempotency key."""

from project.expenses.models import Expense, Outage, Transfer


def transfer(expense: Expense, *, key: str) -> str:
    if Outage.objects.exists():
        raise ConnectionError("The bank did not answer.")
    return str(Transfer.objects.get_or_create(key=key, defaults={"expense": expense})[0])
